"""A source whose law is known: its draws and its truths, both from its units."""

from __future__ import annotations

import copy
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import attrs
import numpy as np

from simstudy.expressions import Expression, Scope, column_value
from simstudy.interfaces import (
    Array,
    Batch,
    InputError,
    LawTruth,
    ReplicateTruth,
    Sampler,
    Streams,
    Truth,
    Value,
)
from simstudy_plugins.causal.contrasts import CONTRASTS
from simstudy_plugins.causal.potential_outcomes import PotentialOutcomes
from simstudy_plugins.numerics.integration import Averager, Population
from simstudy_plugins.numerics.noise import Noise, SobolNoise

COUNTERFACTUALS = frozenset({"y0", "y1", "mean0", "mean1", "propensity"})
Statistic = Callable[[PotentialOutcomes, Averager], Array]


@attrs.frozen
class Support:
    """The values that an outcome can take."""

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False


BINARY = Support(0, 1, whole=True)


class LawSampler(Sampler):
    """The names of `COUNTERFACTUALS` in `schema.latent` say how much of a causal law it offers."""

    support = Support()
    #: The rows of a table that it resamples, and the work for a point: see `Population`.
    period, cost = 1, 1
    #: The correlation of the two potential outcomes' noise, and whether it also drives treatment.
    noise_correlation, is_confounded = 1.0, False
    has_copula = False
    notes: Sequence[str] = ()

    @abstractmethod
    def potential_outcomes(self, noise: Noise, fixed: Mapping[str, Array]) -> PotentialOutcomes: ...

    def fixed(self, streams: Streams) -> Mapping[str, Array]:
        """The values that are drawn once a replicate, each `(replicates, 1)`."""
        return {}

    def varies(self, names: Sequence[str]) -> bool:
        """Whether the law of these variables depends on those values."""
        return False

    @property
    def is_ragged(self) -> bool:
        """Whether replicates differ in length."""
        return False

    def coupled(self, correlation: float) -> LawSampler:
        """The same law, with another correlation between the potential outcomes' noise."""
        if not self.has_copula:
            raise InputError("this generator's potential outcomes have no copula to set")
        source = copy.copy(self)
        source.noise_correlation = correlation
        source.__dict__.pop("_correlations", None)
        return source

    @cached_property
    def _correlations(self) -> dict[str, tuple[float | str | None, float]]:
        if not self.has_copula:
            return {}
        pieces = []
        with np.errstate(all="ignore"):
            for noise in self.population.noise(0):
                units = self.potential_outcomes(noise, {})
                pieces.append(
                    [x.ravel() for x in (*units.outcome_scores(), *map(units.outcome, (0, 1)))]
                )
            found = np.corrcoef(np.concatenate(pieces, axis=1))
        return {
            "residual_correlation": (self.noise_correlation, float(found[0, 1])),
            "marginal_correlation": (None, float(found[2, 3])),
        }

    def achieved(self) -> Mapping[str, tuple[float | str | None, float]]:
        return self._correlations

    def describe(self) -> list[str]:
        facts = [
            f"{name}: {got:.3g}" if asked is None else f"{name}: asked {asked}, achieved {got:.4g}"
            for name, (asked, got) in self.achieved().items()
            if asked is not None or name in self._correlations
        ]
        return [*self.notes, *facts]

    def hidden_names(self) -> Sequence[str]:
        """The variables beyond its columns that an estimand may name."""
        return ()

    def draw(self, n: int, streams: Streams, purpose: str = "data") -> Sequence[Batch]:
        if self.is_ragged and len(streams) > 1:
            return [self.draw(n, streams.take([i]), purpose)[0] for i in range(len(streams))]
        units = self.potential_outcomes(
            Noise(streams.child(purpose).generators(), n), self.fixed(streams)
        )
        return [self.batch(units, streams)]

    def batch(self, units: PotentialOutcomes, streams: Streams) -> Batch:
        def spread(values: Array) -> Array:
            shape = (*np.shape(values)[:-2], *units.noise.shape)
            return values if np.shape(values) == shape else np.broadcast_to(values, shape).copy()

        def latent(name: str) -> Array:
            with np.errstate(all="ignore"):
                is_own = name not in COUNTERFACTUALS
                return spread(units.observed[name] if is_own else units.counterfactual(name))

        columns = {name: spread(units.observed[name]) for name in self.schema.columns}
        return Batch(self.schema, columns, streams, latent)

    @cached_property
    def population(self) -> Population:
        trial = SobolNoise(range(1), 16, None)
        with np.errstate(all="ignore"):
            _ = self.potential_outcomes(trial, self.fixed(Streams())).observed
        return Population(max(trial.used, 1), self.period, self.cost)

    def expectation(self, statistic: Statistic, names: Sequence[str]) -> Truth:
        """The truth that `statistic` computes from a population. It reads `names`."""

        def integrate(fixed: Mapping[str, Array], tolerance: float, levels: int = 9) -> Value:
            def on(noise: SobolNoise) -> tuple[Array, float]:
                units = self.potential_outcomes(noise, fixed)
                averager = Averager(units.cluster_size)
                return statistic(units, averager), averager.spread

            return self.population.integrate(on, tolerance, levels)

        def by_replicate(batch: Batch) -> Value:
            ones = (batch.streams.take([position]) for position in range(len(batch)))
            return Value(*np.array([integrate(self.fixed(x), math.inf, 1) for x in ones]).T)

        if self.varies(names):
            return ReplicateTruth(by_replicate)
        return LawTruth(lambda tolerance: integrate(self.fixed(Streams()), tolerance))

    def truths(self) -> Mapping[str, Truth]:
        schema = self.schema
        if "y0" not in schema.latent:
            return {}
        names = ["ate", "sample_ate"]
        if schema.columns[schema.role("treatment")].is_binary:
            names += ["att", *CONTRASTS] + ["ato"] * ("propensity" in schema.latent)
        names += ["conditional_ate"] * ("mean0" in schema.latent)
        names += ["cluster_ate"] * ("cluster" in schema.roles)
        return {name: self.causal_truth(name) for name in names}

    def causal_truth(self, name: str) -> Truth:
        if name in ("sample_ate", "conditional_ate"):
            return ReplicateTruth(partial(_sample_effect, "y" if name == "sample_ate" else "mean"))
        names = [
            self.schema.role("outcome"),
            *[self.schema.role("treatment")] * (name in ("att", "ato")),
        ]
        return self.expectation(partial(self._causal, name), names)

    def _causal(self, name: str, units: PotentialOutcomes, average: Averager) -> Array:
        if name in CONTRASTS:
            contrast = CONTRASTS[name]
            return contrast.value(*(average(units.mean(arm)) for arm in contrast.arms))
        if name == "att" and self.is_confounded:
            return average(units.outcome(1) - units.outcome(0), units.treatment)
        weight = None
        if name == "att":
            weight = units.propensity if "propensity" in self.schema.latent else units.treatment
        elif name == "ato":
            weight = units.propensity * (1 - units.propensity)
        elif name == "cluster_ate":
            weight = 1 / np.maximum(units.cluster_size, 1)  # type: ignore[arg-type]
        return average(units.mean(1) - units.mean(0), weight)

    def declare(self, expression: Expression) -> Truth:
        columns, offered = self.schema.columns, self.schema.latent & COUNTERFACTUALS
        own = [*columns, *self.hidden_names()]
        names = expression.reads([*own, *offered])

        def statistic(units: PotentialOutcomes, average: Averager) -> Array:
            def lookup(name: str) -> Any:
                if name in offered and name not in own:
                    return np.broadcast_to(units.counterfactual(name), units.noise.shape)
                values = units.observed[name]
                return column_value(self.schema, name, values) if name in columns else values

            value = expression.evaluate(Scope(lookup, average=average))
            if value.ndim > 2 or (value.ndim and value.shape[-1] > 1):
                raise InputError(f"an estimand is one number, such as mean({expression.text})")
            return value

        roles = [self.schema.role(role) for role in ("treatment", "outcome") if offered & {*names}]
        return self.expectation(statistic, [*names, *roles])


def _sample_effect(prefix: str, batch: Batch) -> Value:
    return Value((batch.reveal(f"{prefix}1") - batch.reveal(f"{prefix}0")).mean(axis=1))
