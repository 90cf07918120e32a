"""Inverse probability weights, which carry an arm over to the target population.

With g the propensity, a row of each arm weighs

                      treated         controls
    everyone          1 / g           1 / (1 - g)
    the treated       1 / P(A = 1)    g / (1 - g) / P(A = 1)
    the overlap       1 - g           g

With several arms, of which g_a is the chance of arm a, a row of that arm weighs h / g_a, where

    everyone          h = 1
    those in arm t    h = g_t / P(A = t)
    the overlap       h = 1 / sum_k (1 / g_k)     (Li and Li, 2019)
"""

from __future__ import annotations

from functools import cached_property

import attrs
import numpy as np

from simstudy.interfaces import Batch, FloatArray, cached_on_batch
from simstudy_plugins.causal.estimands import ATE, Population
from simstudy_plugins.causal.nuisance import NuisanceFits
from simstudy_plugins.causal.shared_fits import Regression, fit_propensities
from simstudy_plugins.causal.target import Target, kish_size


class Weights:
    """One arm's weights for a target, from the propensity g. Arrays are `(replicates, n)`.

    It keeps the target's arrays and not its batch, which may cache it: with that cycle, each
    block's memory would wait for the garbage collector.
    """

    def __init__(self, target: Target, g: FloatArray, arm: int) -> None:
        self.g = g
        self.arm = arm
        self._population = target.estimand.population
        self._in_arm = target.in_arm(arm)
        self._row_weights = target.row_weights
        if self._population is Population.TREATED:  # For any other, no arm need have been named.
            self._treated = target.treated
            self._treated_share = target.treated_share

    @cached_property
    def potential(self) -> FloatArray:
        """The weight that each row would have if it were in the arm."""
        g = self.g
        match self._population:
            case Population.TREATED:
                odds = np.ones_like(g) if self.arm else g / (1 - g)
                return odds / self._treated_share
            case Population.OVERLAP:
                return 1 - g if self.arm else g
        return 1 / g if self.arm else 1 / (1 - g)

    @cached_property
    def clever_covariate(self) -> FloatArray:
        """`potential` in the arm's own rows, and 0 in the others."""
        weights = self.potential * self._in_arm
        if np.isnan(weights.max()):  # A row of the other arm may have had 0 times infinity.
            return np.where(self._in_arm, self.potential, 0)
        return weights

    @cached_property
    def observed(self) -> FloatArray:
        """The weights of the arm's own rows, times the target's `row_weights`, and 0 elsewhere."""
        if self._row_weights is None:
            return self.clever_covariate
        return self.clever_covariate * self._row_weights

    @cached_property
    def total(self) -> FloatArray:
        """The sum of `observed`, `(replicates,)`."""
        total: FloatArray = self.observed.sum(axis=1)
        return total

    @cached_property
    def effective_size(self) -> FloatArray:
        """That of `observed`, `(replicates,)`."""
        return kish_size(self.observed, self.total)

    def fit_influence(self, fits: NuisanceFits, terms: FloatArray) -> FloatArray:
        """Each row's effect on the sum of `terms` through a parametric propensity model.

        The terms are proportional to the weights, so their derivative in g is terms d log(w) / dg.
        """
        through_g = fits.propensity_fit.influence
        assert through_g is not None
        slopes = terms * self._log_derivative()
        if fits.is_unmoved is not None:
            if not fits.is_unmoved.all():
                slopes *= fits.is_unmoved
        elif np.isnan(slopes.max()):  # A term that is 0 stays so, even at an infinite weight.
            slopes = np.where(terms == 0, 0, slopes)
        return through_g([slopes])

    def _log_derivative(self) -> FloatArray:
        g = self.g
        match self._population:
            case Population.TREATED:
                return np.zeros_like(g) if self.arm else 1 / (g * (1 - g))
            case Population.OVERLAP:
                return -1 / (1 - g) if self.arm else 1 / g
        return -self.potential if self.arm else self.potential


class _SeveralArmWeights(Weights):
    """One of several arms' weights, where g is each arm's chance, `(arms, replicates, n)`."""

    @cached_property
    def potential(self) -> FloatArray:
        g = self.g
        g_a: FloatArray = g[self.arm]
        match self._population:
            case Population.TREATED:
                g_t: FloatArray = g[self._treated]
                ratio = np.ones_like(g_a) if self.arm == self._treated else g_t / g_a
                return ratio / self._treated_share
            case Population.OVERLAP:
                tilted: FloatArray = 1 / (g_a / g).sum(axis=0)
                return tilted
        return 1 / g_a

    def fit_influence(self, fits: NuisanceFits, terms: FloatArray) -> FloatArray:
        through_g = fits.propensity_fit.influence
        assert through_g is not None
        is_free = (terms != 0) & (self.g == fits.unclipped)
        return through_g(list(np.where(is_free, terms * self._log_derivative(), 0)))

    def _log_derivative(self) -> FloatArray:
        """That of log(h / g_a) in each arm's chance, `(arms, replicates, n)`."""
        g = self.g
        derivative = np.zeros(g.shape)
        match self._population:
            case Population.TREATED:
                derivative[self._treated] = 1 / g[self._treated]
            case Population.OVERLAP:
                derivative = 1 / (g**2 * (1 / g).sum(axis=0))
        derivative[self.arm] -= 1 / g[self.arm]
        return derivative


def inverse_probability_weights(target: Target, g: FloatArray, arm: int) -> Weights:
    """An arm's weights, from any propensities g. A replicate fails at an infinite one."""
    return _recorded(_weights(target, g, arm), target)


def fitted_weights(target: Target, fits: NuisanceFits, arm: int) -> Weights:
    """The same from `fits.propensities`, shared with every estimator that asks for them."""
    regression, population = fits.propensity_regression, target.estimand.population
    fits.fit(regression)  # Its failures are the target's, whoever made the weights.
    treated_label = target.estimand.arm if population is Population.TREATED else None
    clip = fits.options.clip_at
    weights = _shared_weights(target.batch, regression, clip, population, treated_label, arm)
    return _recorded(weights, target)


@cached_on_batch
def _shared_weights(
    batch: Batch,
    regression: Regression,
    clip: float,
    population: Population,
    treated_label: str | None,
    arm: int,
) -> Weights:
    target = Target(batch, attrs.evolve(ATE, population=population, arm=treated_label))
    weights = _weights(target, fit_propensities(batch, regression, clip).clipped, arm)
    weights.observed.flags.writeable = False  # Other estimators read it too.
    return weights


def _weights(target: Target, g: FloatArray, arm: int) -> Weights:
    weights_class = _SeveralArmWeights if target.batch.schema.arms else Weights
    return weights_class(target, g, arm)


def _recorded(weights: Weights, target: Target) -> Weights:
    cause = 'a propensity is 0 or 1, so a weight is infinite; set "clip"'
    target.status.fail(~np.isfinite(weights.total), cause)
    are_resamples = target.batch.weights is not None
    effective_size = None if are_resamples else weights.effective_size
    target.record_weights(weights.arm, weights.observed, effective_size)
    return weights
