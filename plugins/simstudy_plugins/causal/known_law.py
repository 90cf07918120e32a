"""A sampler whose law is known, so that its draws and its truths come from the same code.

A subclass turns noise into `PotentialOutcomes`. Random noise then gives data sets, and Sobol's
points give the expectations that the truths are.
"""

from __future__ import annotations

import contextlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from simstudy.interfaces import Batch, FloatArray, Sampler, Streams
from simstudy_plugins.causal.estimands import Population
from simstudy_plugins.causal.potential_outcomes import PotentialOutcomes, counterfactual_names
from simstudy_plugins.numerics.integration import Integrator
from simstudy_plugins.numerics.noise import Noise, TooUnequalError, TrialNoise


class KnownLaw(Sampler):
    """A law as a function of its noise. A subclass gives `schema` and `potential_outcomes`.

    With several arms, its treatment is a category whose first label is the control.

    Attributes:
        table_rows: The number of rows in a table that it resamples, or 1.
        cost: The work for one unit, in the time that one number of noise takes.
        noise_correlation: The correlation between the noise of Y(0) and that of Y(1).
    """

    table_rows: int = 1
    cost: int = 1
    noise_correlation: float = 1.0

    @abstractmethod
    def potential_outcomes(
        self, noise: Noise, fixed: Mapping[str, FloatArray]
    ) -> PotentialOutcomes:
        """The units that this noise gives, where `fixed` comes from `fixed_values`."""

    def fixed_values(self, streams: Streams) -> Mapping[str, FloatArray]:
        """The values that all units of a replicate share. Each broadcasts to `(replicates, 1)`."""
        return {}

    def varies_by_replicate(self, names: Sequence[str]) -> bool:
        """Whether the law of these variables depends on values that are drawn once a replicate."""
        return False

    def fixed_names(self) -> Sequence[str]:
        """The names of its `fixed_values`."""
        return ()

    def integrator_for(self, population: Population) -> Integrator:
        """`integrator`, with the cost of this population's weights."""
        return self.integrator

    @property
    def is_ragged(self) -> bool:
        """Whether replicates differ in length."""
        return False

    @cached_property
    def arm_labels(self) -> tuple[str, ...]:
        """The treatment's labels, by code, or none if it is a dose or there is no treatment."""
        treatment = self.schema.roles.get("treatment")
        if treatment is None:
            return ()
        column = self.schema.columns[treatment]
        return ("0", "1") if column.kind == "binary" else tuple(map(str, column.labels))

    @cached_property
    def counterfactuals(self) -> frozenset[str]:
        """The potential outcomes, their means and the propensities, as far as it knows them."""
        return self.schema.latent & counterfactual_names(max(len(self.arm_labels), 2))

    # Drawing.

    def draw(self, n: int, streams: Streams, purpose: str = "data") -> Sequence[Batch]:
        """A data set of n units or clusters for each stream. Ragged ones each have a block."""
        if not self.is_ragged:
            return [self._draw_block(n, streams, purpose)]
        one_by_one = (streams.take([position]) for position in range(len(streams)))
        return [self._draw_block(n, replicate, purpose) for replicate in one_by_one]

    def draw_padded(self, n: int, streams: Streams) -> Sequence[Batch]:
        """Ragged data sets are drawn together too, unless their lengths differ too much."""
        if self.is_ragged:
            with contextlib.suppress(TooUnequalError):
                return [self._draw_block(n, streams, "data")]
        return super().draw_padded(n, streams)

    def _draw_block(self, n: int, streams: Streams, purpose: str) -> Batch:
        noise = Noise(streams.child(purpose).generators(), n)
        return self.batch(self.sampled_units(noise, self.fixed_values(streams)), streams)

    def sampled_units(self, noise: Noise, fixed: Mapping[str, FloatArray]) -> PotentialOutcomes:
        """The units of a block of data sets. A law that keeps only some finds them here."""
        return self.potential_outcomes(noise, fixed)

    def batch(self, units: PotentialOutcomes, streams: Streams) -> Batch:
        """The units' data sets. What only an oracle sees is computed when it is asked for."""
        shape = units.noise.shape

        def latent(name: str) -> FloatArray:
            with np.errstate(all="ignore"):
                if name in self.counterfactuals:
                    return _in_every_row(units.counterfactual(name), shape)
                return _in_every_row(units.observed[name], shape)

        columns = {name: _in_every_row(units.observed[name], shape) for name in self.schema.columns}
        batch = Batch(self.schema, columns, streams, latent)
        return batch if units.noise.lengths is None else batch.padded_after(units.noise.lengths)

    # Integrating.

    @cached_property
    def integrator(self) -> Integrator:
        """What integrates over its noise. A trial counts how many dimensions that has."""
        noise = TrialNoise(scramblings=1, points=16)
        with np.errstate(all="ignore"):
            self.potential_outcomes(noise, self.fixed_values(Streams())).take_all_noise()
        return Integrator(max(noise.dimensions_used, 1), self.table_rows, self.cost)

    def stacks_replicates(self, population: Population) -> bool:
        """Whether several replicates' laws may be integrated at once, on repeated noise."""
        return False

    def under_other_values(
        self, units: PotentialOutcomes, fixed: Mapping[str, FloatArray]
    ) -> PotentialOutcomes:
        """What these units' noise gives with other `fixed_values`, if it `stacks_replicates`."""
        return self.potential_outcomes(units.noise, fixed)


def _in_every_row(values: FloatArray, shape: tuple[int, int]) -> FloatArray:
    """The values broadcast to `shape`, or to `(width, *shape)` if they are a vector."""
    full_shape = (*np.shape(values)[:-2], *shape)
    if np.shape(values) == full_shape:
        return values
    return np.broadcast_to(values, full_shape).copy()
