"""The individuals of a block of data sets, under either arm."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from simstudy.interfaces import Array
from simstudy_plugins.numerics.noise import Noise


class PotentialOutcomes(ABC):
    """Arrays broadcast to `noise.shape`. An `arm` is 0, 1, or an array of them.

    `observed` must take all the noise that anything else will need, so that what is computed
    on demand cannot depend on the order of the demands.
    """

    noise: Noise
    #: In a population of clusters, each column is one member, and this is its cluster's size.
    cluster_size: Array | None = None

    @property
    @abstractmethod
    def propensity(self) -> Array: ...

    @abstractmethod
    def mean(self, arm: int) -> Array:
        """The conditional mean of a potential outcome."""

    @abstractmethod
    def outcome(self, arm: Array) -> Array: ...

    @abstractmethod
    def outcome_scores(self) -> tuple[Array, Array]:
        """The standard normal noise behind each potential outcome."""

    @abstractmethod
    def variables(self, treatment: Array, outcome: Array) -> Mapping[str, Array]:
        """Every variable, given these two."""

    @abstractmethod
    def baseline(self, name: str) -> Any:
        """A variable that the treatment does not affect, for an expression. Or `KeyError`."""

    @cached_property
    def treatment(self) -> Array:
        return (self.noise.uniform("treatment") >= 1 - self.propensity).astype(float)

    @cached_property
    def observed(self) -> Mapping[str, Array]:
        return self.variables(self.treatment, self.outcome(self.treatment))

    def counterfactual(self, name: str) -> Array:
        """`propensity`, `y0`, `y1`, `mean0` or `mean1`."""
        if name == "propensity":
            return self.propensity
        return (self.outcome if name[0] == "y" else self.mean)(int(name[-1]))
