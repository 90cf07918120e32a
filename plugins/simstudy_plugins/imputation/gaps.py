"""Where one variable is missing, and the random numbers that fill it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, FloatArray, IntArray


@attrs.frozen(eq=False, slots=False)
class Gaps:
    """One variable's missing values in a block, each to be drawn m times.

    A chain is one replicate's one imputation, and a replicate's m chains are neighbours. Values
    for the gaps are flat, `(gaps,)`, in the order of the chains and then of the rows. Each
    replicate draws from its own generator, by its own count, so that it is the same in any block.

    Attributes:
        values: The variable, with NaN in its gaps, `(replicates, n)`.
        imputations: m.
        generators: One for each replicate.
    """

    values: FloatArray
    imputations: int
    generators: Sequence[np.random.Generator]

    @cached_property
    def is_missing(self) -> BoolArray:
        """Of shape `(replicates, n)`."""
        return np.isnan(self.values)

    @cached_property
    def counts(self) -> IntArray:
        """The number of each replicate's missing values, `(replicates,)`."""
        counts: IntArray = self.is_missing.sum(axis=1)
        return counts

    @cached_property
    def positions(self) -> IntArray:
        """Each gap's position in a flattened array of shape `(chains, n)`."""
        return np.flatnonzero(self.is_missing.repeat(self.imputations, axis=0))

    @cached_property
    def chains(self) -> IntArray:
        """Each gap's chain."""
        chains: IntArray = self.positions // self.values.shape[1]
        return chains

    def normals(self) -> FloatArray:
        """A standard normal number for each gap."""
        return self._for_each_gap(np.random.Generator.standard_normal)

    def uniforms(self) -> FloatArray:
        """A uniform number in [0, 1) for each gap."""
        return self._for_each_gap(np.random.Generator.random)

    def chain_normals(self, count: int) -> FloatArray:
        """Standard normal numbers, `(chains, count)`."""
        shape = (self.imputations, count)
        return np.concatenate([rng.standard_normal(shape) for rng in self.generators])

    def chain_chi_squares(self, df: IntArray) -> FloatArray:
        """A chi-squared number for each chain, on its own degrees of freedom, `(chains,)`."""
        by_replicate = zip(self.generators, df.reshape(-1, self.imputations))
        return np.concatenate([rng.chisquare(its_df) for rng, its_df in by_replicate])

    def observed_at_random(self) -> FloatArray:
        """For each gap, one of its replicate's observed values. It is NaN if there is none."""
        replicate = self.chains // self.imputations
        observed = self.values.shape[1] - self.counts
        rank = (self.uniforms() * observed[replicate]).astype(np.intp)
        chosen: FloatArray = np.sort(self.values, axis=1)[replicate, rank]  # NaN is sorted last.
        return chosen

    def _for_each_gap(self, draw: Callable[[np.random.Generator, int], FloatArray]) -> FloatArray:
        sizes = (self.imputations * self.counts).tolist()
        return np.concatenate([draw(rng, size) for rng, size in zip(self.generators, sizes)])
