"""The units of a block of data sets, with what each would show under either arm."""

from __future__ import annotations

import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from simstudy.expressions import Categories
from simstudy.interfaces import FloatArray
from simstudy_plugins.numerics.noise import Noise

#: 0 for the controls, 1 for the treated, 2 and on for any further arms, or an array that gives
#: each unit one of them.
Arm = int | FloatArray
#: The names in `schema.latent` of each arm's potential outcome, and of its conditional mean.
OUTCOME_NAMES = ("y0", "y1")
MEAN_NAMES = ("mean0", "mean1")


def counterfactual_names(arms: int) -> frozenset[str]:
    """All that a causal law with this many arms may offer in `schema.latent`."""
    if arms == 2:
        return frozenset({*OUTCOME_NAMES, *MEAN_NAMES, "propensity"})
    return frozenset(f"{kind}{arm}" for kind in ("y", "mean", "propensity") for arm in range(arms))


class PotentialOutcomes(ABC):
    """Units drawn from a law. Every array broadcasts to `noise.shape`, `(replicates, n)`.

    Values are computed when they are asked for. So that they cannot depend on the order of the
    requests, `observed` must take all the noise that anything else will need.

    Attributes:
        noise: What the units are a function of.
        cluster_size: When a law with clusters is integrated, each point is one member of a
            cluster, and this is that cluster's size. Otherwise it is None.
    """

    noise: Noise
    cluster_size: FloatArray | None = None

    @property
    @abstractmethod
    def propensity(self) -> FloatArray:
        """P(A = 1 | W), where W is everything that comes before the treatment."""

    @abstractmethod
    def mean(self, arm: int) -> FloatArray:
        """E[Y(arm) | W], the conditional mean of a potential outcome."""

    @abstractmethod
    def outcome(self, arm: Arm) -> FloatArray:
        """Y(arm), the potential outcome."""

    @abstractmethod
    def outcome_scores(self) -> tuple[FloatArray, FloatArray]:
        """The standard normal noise behind Y(0), and that behind Y(1)."""

    @abstractmethod
    def variables(self, treatment: FloatArray, outcome: FloatArray) -> Mapping[str, FloatArray]:
        """Every variable by name, when the treatment and the outcome have these values."""

    @abstractmethod
    def baseline(self, name: str) -> FloatArray | Categories:
        """A variable that the treatment does not affect, as an expression sees it.

        It raises `KeyError` for any other name.
        """

    @cached_property
    def treatment(self) -> FloatArray:
        """A, the treatment that each unit gets."""
        is_treated = self.noise.uniform("treatment") >= 1 - self.propensity
        return is_treated.astype(float)

    @cached_property
    def observed(self) -> Mapping[str, FloatArray]:
        """Every variable by name, as a block stores it, under the treatment that each unit gets."""
        return self.variables(self.treatment, self.outcome(self.treatment))

    def survival(self, arm: int, time: float) -> FloatArray:
        """P(Y(arm) > time | W), for a positive time. Lacking a formula, it is 1(Y(arm) > time)."""
        outcome = self.outcome(arm)
        return np.where(np.isnan(outcome), np.nan, outcome > time)

    def observed_mean(self) -> FloatArray:
        """The mean of the observed outcome, given the treatment and all before it."""
        return self.treatment * self.mean(1) + (1 - self.treatment) * self.mean(0)

    def given_covariates(self, of_propensity: Callable[[FloatArray], FloatArray]) -> FloatArray:
        """The mean of a function of `propensity`, given the covariates alone."""
        return of_propensity(self.propensity)

    @cached_property
    def covariate_propensity(self) -> FloatArray:
        """P(A = 1 | the covariates), unlike `propensity` if the treatment has other causes."""
        return self.given_covariates(lambda propensity: propensity)

    def cluster_size_under(self, arm: int) -> FloatArray | None:
        """`cluster_size`, had everyone been in this arm."""
        return self.cluster_size

    def chance_of_arm(self, arm: int) -> FloatArray:
        """P(A = arm | W). A law with more than two arms gives its own."""
        return self.propensity if arm else 1 - self.propensity

    def covariate_chance_of_arm(self, arm: int) -> FloatArray:
        """P(A = arm | the covariates), for a law with several arms."""
        return self.chance_of_arm(arm)

    @property
    def weights(self) -> FloatArray | None:
        """When a law is integrated, how many of its units each point stands for, if they differ."""
        return self.cluster_size

    def take_all_noise(self) -> None:
        """Ask for all the noise that anything may need, so that it can be counted."""
        _ = self.observed

    def counterfactual(self, name: str) -> FloatArray:
        """What only an oracle sees: one of `counterfactual_names`, such as `y0` or `mean1`."""
        if name == "propensity":
            return self.propensity
        kind = name.rstrip(string.digits)
        in_arm = {"y": self.outcome, "mean": self.mean, "propensity": self.chance_of_arm}[kind]
        return in_arm(int(name.removeprefix(kind)))
