"""A statistic's value under a known law, or under each replicate's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

import attrs
import numpy as np

from simstudy.interfaces import Batch, FloatArray, Streams, Value
from simstudy_plugins.causal.estimands import Population
from simstudy_plugins.causal.known_law import KnownLaw
from simstudy_plugins.causal.potential_outcomes import PotentialOutcomes
from simstudy_plugins.numerics.averages import Averager
from simstudy_plugins.numerics.integration import Integrator, without_rounding_error
from simstudy_plugins.numerics.noise import PopulationNoise

#: From the points of a law, and a way to average over them, to `(scramblings, 1)`.
Statistic = Callable[[PotentialOutcomes, Averager], FloatArray]
#: From a replicate's fixed values to a truth that is known by reasoning, or else to None.
Exact = Callable[[Mapping[str, FloatArray]], float | None]


@attrs.frozen(slots=False)
class Expectation:
    """A `statistic` of a `law`, in a `population`. It is integrated, unless `exact` gives it."""

    law: KnownLaw
    statistic: Statistic
    exact: Exact
    population: Population

    def for_the_law(self, tolerance: float) -> Value:
        """Its one value, where no replicate's own values have a part in it."""
        fixed = self.law.fixed_values(Streams())
        value = self.exact(fixed)
        if value is not None:
            return without_rounding_error(value)
        integrator = self.law.integrator_for(self.population)
        return integrator.integrate(partial(self._on_noise, fixed), tolerance)

    @np.errstate(all="ignore")
    def for_each_replicate(self, batch: Batch) -> Value:
        """Its value in each replicate, with its standard error: both `(replicates,)`."""
        fixed = self.law.fixed_values(batch.streams)
        truths: dict[int, Value] = {}
        # A proof takes longer than an integral, so it comes first only if it is likely to succeed.
        if self._is_typically_exact:
            for position in range(len(batch)):
                if (value := self.exact(_of_replicates(fixed, [position]))) is not None:
                    truths[position] = without_rounding_error(value)

        unknown = [position for position in range(len(batch)) if position not in truths]
        if unknown:
            laws = _ReplicateLaws(self, _of_replicates(fixed, unknown), len(unknown))
            integrator = self.law.integrator_for(self.population)
            integrated = integrator.integrate_each(laws, first_try=self._typical_integrator)
            truths |= dict(zip(unknown, integrated))
        values, standard_errors = np.array([truths[position] for position in sorted(truths)]).T
        return Value(values, standard_errors)

    @cached_property
    def _is_typically_exact(self) -> bool:
        return self.exact(self.law.fixed_values(Streams())) is not None

    @cached_property
    def _typical_integrator(self) -> Integrator:
        """The one that suits a typical replicate's law."""
        typical = partial(self._on_noise, self.law.fixed_values(Streams()))
        return self.law.integrator_for(self.population).suited_to(typical)

    def of_units(self, units: PotentialOutcomes, average: Averager) -> FloatArray:
        """The statistic, with each point weighted by the units that it stands for."""
        return self.statistic(units, average.weighted_by(units.weights))

    def _on_noise(
        self, fixed: Mapping[str, FloatArray], noise: PopulationNoise
    ) -> Callable[[Averager], FloatArray]:
        return partial(self.of_units, self.law.potential_outcomes(noise, fixed))


@attrs.frozen
class _ReplicateLaws:
    """The `Laws` of `count` replicates, whose `fixed` values broadcast to `(count, 1)`."""

    expectation: Expectation
    fixed: Mapping[str, FloatArray]
    count: int
    _first_units: dict[PopulationNoise, PotentialOutcomes] = attrs.field(factory=dict)

    @property
    def may_stack(self) -> bool:
        return self.expectation.law.stacks_replicates(self.expectation.population)

    def exact(self, position: int) -> float | None:
        return self.expectation.exact(_of_replicates(self.fixed, [position]))

    def on_noise(
        self, positions: Sequence[int], noise: PopulationNoise
    ) -> Callable[[Averager], FloatArray]:
        law = self.expectation.law
        if len(positions) == 1:
            units = law.potential_outcomes(noise, _of_replicates(self.fixed, positions))
        else:
            by_row = _of_replicates(self.fixed, np.repeat(positions, len(noise.seeds)).tolist())
            if noise in self._first_units:
                units = law.under_other_values(self._first_units[noise], by_row)
            else:
                units = self._first_units[noise] = law.potential_outcomes(noise, by_row)
        return partial(self.expectation.of_units, units)


def _of_replicates(
    fixed: Mapping[str, FloatArray], positions: Sequence[int]
) -> dict[str, FloatArray]:
    """A block's fixed values at some positions. One that all share stays as it is."""
    return {
        name: value if value.ndim == 0 or value.shape[-2] == 1 else value.take(positions, axis=-2)
        for name, value in fixed.items()
    }
