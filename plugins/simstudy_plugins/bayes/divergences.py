"""The Gaussian q nearest to a posterior p, in either direction of the Kullback-Leibler divergence.

Both searches use fixed draws, so each solves a deterministic problem and can tell when it is done
(Giordano, Ingram and Broderick, 2024).
"""

from __future__ import annotations

import math

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, FloatArray, IntArray
from simstudy_plugins.bayes.ascent import GRADIENT_TOLERANCE, maximise
from simstudy_plugins.bayes.density import LogPosterior
from simstudy_plugins.bayes.gaussian import Gaussians
from simstudy_plugins.bayes.modes import covariance_factor
from simstudy_plugins.bayes.points import draw_count, normal_points, normalised, whitened_points

#: Draws for the evidence bound. A small model can afford more.
_BOUND_DRAWS = 128
_SMALL_MODEL_BOUND_DRAWS = 256
_SMALL_MODEL = 3
_MAX_NARROWINGS = 30
#: The search begins again after so many steps, in units that suit the place it has reached.
_STEPS_PER_ROUND = 25
_MAX_ROUNDS = 200
#: A search that can go no further has converged if no slope is over this.
_ACCEPTED_SLOPE = 1e-4

_MOMENT_DRAWS = 2048
#: Half of the proposal is this many times as wide as q, to reach the posterior's tails.
_WIDENING = 2.5
_MAX_MOMENT_STEPS = 200
#: In units of q's own standard deviations.
_MOMENT_TOLERANCE = 1e-5
#: Steps shorten after each run of this many, which ends any cycle.
_STEPS_PER_PACE = 20
#: One step shrinks a variance to no less than this fraction, so that it stays positive.
_LEAST_SHRINKAGE = 0.1


@attrs.frozen(eq=False)
class _EvidenceBound:
    """The mean of log p(m + L z) over fixed z, plus log |L|, for q = N(m, L L').

    It is a function of variational parameters (shift, log scales, terms under the diagonal), which
    are all 0 at the start and of order 1 at the optimum. With m0 and L0 the start's,

        m = m0 + L0 shift
        L = L0 (diag(exp(log scales)) + terms)      for the full rank
        L = diag(sd * exp(log scales))              for a mean field
    """

    posterior: LogPosterior
    positions: IntArray
    start: Gaussians
    sd: FloatArray
    is_full_rank: bool
    normal: FloatArray

    def around(self, q: Gaussians, positions: IntArray) -> _EvidenceBound:
        """The same bound with q as its start, and in units that suit it there."""
        if not self.is_full_rank:
            # A mean field's own factor knows nothing of the ridges along which its mean must move.
            _, precision = self.posterior.gradient_and_precision(q.mean, positions)
            factor, _ = covariance_factor(precision)
            return attrs.evolve(self, positions=positions, start=Gaussians(q.mean, factor), sd=q.sd)
        return attrs.evolve(self, positions=positions, start=q)

    def climb(self) -> tuple[Gaussians, FloatArray, FloatArray]:
        """One round of L-BFGS. Gives where it ends, the bound there, and its steepest slope."""
        variational, searches = self.origin(), np.arange(len(self.positions))
        _, log_scales, _ = self.split(variational)
        values, gradients = self.value_and_gradient(variational, searches)
        # The bound has no gradient while any draw lies outside the support.
        for _ in range(_MAX_NARROWINGS):
            too_wide = np.flatnonzero(values == -np.inf)
            if not len(too_wide):
                break
            log_scales[too_wide] -= 1
            values[too_wide], gradients[too_wide] = self.value_and_gradient(
                variational[too_wide], too_wide
            )

        slopes = maximise(self.value_and_gradient, variational, values, gradients, _STEPS_PER_ROUND)
        q = self.gaussians(variational, searches)
        mean_log_p = values - log_scales.sum(axis=1)
        return q, mean_log_p + q.log_volume, slopes

    def origin(self) -> FloatArray:
        """The variational parameters of each search's start."""
        count, dimension = self.start.mean.shape
        terms = dimension * (dimension - 1) // 2 if self.is_full_rank else 0
        return np.zeros((count, 2 * dimension + terms))

    def split(self, variational: FloatArray) -> list[FloatArray]:
        """Views of the shifts, the log scales and the terms under the diagonal."""
        dimension = self.normal.shape[1]
        return np.split(variational, [dimension, 2 * dimension], axis=1)

    def gaussians(self, variational: FloatArray, searches: IntArray) -> Gaussians:
        """The q that these variational parameters stand for."""
        shift, log_scales, terms = self.split(variational)
        start, dimension = self.start.take(searches), shift.shape[1]
        mean = start.mean + np.einsum("rij,rj->ri", start.factor, shift)
        triangle = np.exp(log_scales[:, :, None]) * np.eye(dimension)
        if not self.is_full_rank:
            return Gaussians(mean, triangle * self.sd[searches][:, :, None])
        rows, columns = np.tril_indices(dimension, -1)
        triangle[:, rows, columns] = terms
        return Gaussians(mean, start.factor @ triangle)

    def value_and_gradient(
        self, variational: FloatArray, searches: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """The bound, less the start's log |L|, and its gradient in the variational parameters."""
        _, log_scales, _ = self.split(variational)
        draws, dimension = self.normal.shape
        points = self.gaussians(variational, searches).transform(self.normal)
        log_p, scores = self.posterior.value_and_gradient(points, self.positions[searches])

        whitened = scores @ self.start.factor[searches]
        by_shift = whitened.mean(axis=1)
        if self.is_full_rank:
            by_triangle = whitened.mT @ self.normal / draws
            by_log_scale = 1 + np.einsum("rii->ri", by_triangle) * np.exp(log_scales)
            rows, columns = np.tril_indices(dimension, -1)
            gradient = np.hstack([by_shift, by_log_scale, by_triangle[:, rows, columns]])
        else:
            by_sd = (scores * self.normal).mean(axis=1)
            by_log_scale = 1 + by_sd * self.sd[searches] * np.exp(log_scales)
            gradient = np.hstack([by_shift, by_log_scale])

        bound = log_p.mean(axis=1) + log_scales.sum(axis=1)
        return np.where(np.isfinite(gradient).all(axis=1), bound, -np.inf), gradient


def minimise_reverse_kl(
    posterior: LogPosterior,
    positions: IntArray,
    start: Gaussians,
    is_full_rank: bool,
    draws: int | None,
) -> tuple[Gaussians, FloatArray, BoolArray]:
    """Minimise KL(q || p) from each start. Gives q, its evidence bound, and if it converged."""
    count, dimension = start.mean.shape
    default_draws = _SMALL_MODEL_BOUND_DRAWS if dimension <= _SMALL_MODEL else _BOUND_DRAWS
    normal = whitened_points(draw_count(draws or default_draws, dimension), dimension)
    # For a Gaussian posterior, these are the mean field's optimum.
    conditional_sd = 1 / np.linalg.norm(np.linalg.inv(start.factor), axis=1)
    bound = _EvidenceBound(posterior, positions, start, conditional_sd, is_full_rank, normal)

    q, bounds = start.copy(), np.empty(count)
    has_converged = np.zeros(count, dtype=bool)
    active = np.arange(count)
    for _ in range(_MAX_ROUNDS):
        latest, bounds[active], slopes = bound.climb()
        q.mean[active], q.factor[active] = latest.mean, latest.factor
        # A slope that stays this low for a second round is as low as rounding lets it go.
        is_low = slopes < _ACCEPTED_SLOPE
        is_done = (slopes < GRADIENT_TOLERANCE) | (is_low & has_converged[active])
        has_converged[active] = is_low
        active = active[~is_done & np.isfinite(bounds[active])]
        if not len(active):
            break
        bound = bound.around(q.take(active), positions[active])
    return q, bounds, has_converged


def minimise_forward_kl(
    posterior: LogPosterior,
    positions: IntArray,
    start: Gaussians,
    is_full_rank: bool,
    draws: int | None,
) -> tuple[Gaussians, BoolArray]:
    """Minimise KL(p || q), by matching p's mean and covariance. Gives q, and if it converged.

    The moments come from importance sampling around the latest q, until q stops moving. The same
    estimate of q's own moments is subtracted, so a Gaussian posterior is matched exactly.
    """
    count, dimension = start.mean.shape
    narrow = normal_points(draw_count(draws or _MOMENT_DRAWS, dimension), dimension)
    normal = np.vstack([narrow, _WIDENING * narrow])
    log_q = -0.5 * np.vecdot(normal, normal)
    log_proposal = np.logaddexp(log_q, log_q / _WIDENING**2 - dimension * math.log(_WIDENING))
    q_weights = normalised(log_q - log_proposal)

    q = start.copy()
    has_converged = np.zeros(count, dtype=bool)
    active = np.arange(count)
    for step in range(_MAX_MOMENT_STEPS):
        latest = q.take(active)
        log_p = posterior.at(latest.transform(normal), positions[active])
        weights = normalised(log_p - log_proposal) - q_weights
        shift, excess = _moment_differences(np.nan_to_num(weights), normal)

        pace = 1 / (1 + step // _STEPS_PER_PACE)
        eigenvalues, eigenvectors = np.linalg.eigh(np.eye(dimension) + pace * excess)
        stretches = np.sqrt(eigenvalues.clip(min=_LEAST_SHRINKAGE))
        q.mean[active] += pace * np.einsum("rij,rj->ri", latest.factor, shift)
        q.factor[active] = latest.factor @ (eigenvectors * stretches[:, None]) @ eigenvectors.mT

        change = np.maximum(np.abs(shift).max(axis=1), np.abs(excess).max(axis=(1, 2)))
        has_converged[active] = (change < _MOMENT_TOLERANCE) & ~np.isnan(weights[:, 0])
        active = active[change >= _MOMENT_TOLERANCE]
        if not len(active):
            break
    if not is_full_rank:
        q = Gaussians(q.mean, q.sd[:, :, None] * np.eye(dimension))
    return q, has_converged


def _moment_differences(weights: FloatArray, normal: FloatArray) -> tuple[FloatArray, FloatArray]:
    """By how much p's mean and covariance exceed q's, in coordinates where q is standard."""
    shift = weights @ normal
    second_moment = (weights[:, None] * normal.T) @ normal
    return shift, second_moment - shift[:, :, None] * shift[:, None]


def mixture_moments(components: Gaussians, count: int) -> Gaussians:
    """For each run of `count` Gaussians, the one with the moments of their even mixture."""
    dimension = components.mean.shape[1]
    means = components.mean.reshape(-1, count, dimension)
    mean = means.mean(axis=1)
    between = means - mean[:, None]
    within = components.factor.mT.reshape(len(mean), -1, dimension)
    # The covariance is S'S / count, for S the two stacked, and QR factors it without squaring.
    triangle = np.linalg.qr(np.concatenate([between, within], axis=1)).R
    return Gaussians(mean, triangle.mT / np.sqrt(count))
