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

from simstudy.interfaces import FloatArray
from simstudy_plugins.causal.estimands import Population
from simstudy_plugins.causal.nuisance import NuisanceFits
from simstudy_plugins.causal.target import Target


@attrs.frozen(slots=False)
class Weights:
    """One arm's weights for a target, from the propensity g. Arrays are `(replicates, n)`."""

    target: Target
    g: FloatArray
    arm: int

    @cached_property
    def potential(self) -> FloatArray:
        """The weight that each row would have if it were in the arm."""
        g, treated_share = self.g, self.target.treated_share
        match self.target.estimand.population:
            case Population.TREATED:
                return np.ones_like(g) / treated_share if self.arm else g / (1 - g) / treated_share
            case Population.OVERLAP:
                return 1 - g if self.arm else g
        return 1 / g if self.arm else 1 / (1 - g)

    @cached_property
    def observed(self) -> FloatArray:
        """The weights of the arm's own rows, and 0 for the others."""
        weights = self.potential * self.target.in_arm(self.arm)
        if not np.isfinite(weights.sum()):  # A row of the other arm may have had 0 times infinity.
            weights = np.where(self.target.in_arm(self.arm), self.potential, 0)
        return self.target.weighted(weights)

    def fit_influence(self, fits: NuisanceFits, terms: FloatArray) -> FloatArray:
        """Each row's effect on the sum of `terms` through a parametric propensity model.

        The terms are proportional to the weights, so their derivative in g is terms d log(w) / dg.
        """
        fit = fits.propensity_fit
        assert fit.influence is not None
        slopes = terms * self._log_derivative()
        if fits.options.clip_at:
            return fit.influence([slopes * (self.g == fits.unclipped)])
        return fit.influence([np.where(terms == 0, 0, slopes)])

    def _log_derivative(self) -> FloatArray:
        g = self.g
        match self.target.estimand.population:
            case Population.TREATED:
                return np.zeros_like(g) if self.arm else 1 / (g * (1 - g))
            case Population.OVERLAP:
                return -1 / (1 - g) if self.arm else 1 / g
        return -self.potential if self.arm else self.potential


@attrs.frozen(slots=False)
class _SeveralArmWeights(Weights):
    """One of several arms' weights, where g is each arm's chance, `(arms, replicates, n)`."""

    @cached_property
    def potential(self) -> FloatArray:
        g, target = self.g, self.target
        g_a: FloatArray = g[self.arm]
        match target.estimand.population:
            case Population.TREATED:
                g_t: FloatArray = g[target.treated]
                ratio = np.ones_like(g_a) if target.is_arm(self.arm) else g_t / g_a
                return ratio / target.treated_share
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
        g, target = self.g, self.target
        derivative = np.zeros(g.shape)
        match target.estimand.population:
            case Population.TREATED:
                derivative[target.treated] = 1 / g[target.treated]
            case Population.OVERLAP:
                derivative = 1 / (g**2 * (1 / g).sum(axis=0))
        derivative[self.arm] -= 1 / g[self.arm]
        return derivative


def inverse_probability_weights(target: Target, g: FloatArray, arm: int) -> Weights:
    """An arm's weights, from `NuisanceFits.propensities`. A replicate fails at an infinite one."""
    weights_class = _SeveralArmWeights if target.batch.schema.arms else Weights
    weights = weights_class(target, g, arm)
    cause = 'a propensity is 0 or 1, so a weight is infinite; set "clip"'
    target.status.fail(~np.isfinite(weights.observed.sum(axis=1)), cause)
    target.record_weights(arm, weights.observed)
    return weights
