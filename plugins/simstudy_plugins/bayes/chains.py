"""Hamiltonian Monte Carlo (Neal, 2011), with all chains of all replicates moving in step.

Each replicate tunes a metric, a step size and a number of leapfrog steps, from its own chains
alone. A trajectory's length is jittered, so no direction can come back to where it began.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, FloatArray, IntArray
from simstudy_plugins.bayes.density import LogPosterior

#: The warm-up is this fraction of the draws, and at least so many iterations.
_WARM_UP_FRACTION = 0.2
_LEAST_WARM_UP = 200
#: Its windows, as fractions of it. The metric is estimated again after each, but for the last.
_WINDOWS = (0.08, 0.12, 0.2, 0.4)
_LAST_WINDOW = 0.2
_TARGET_ACCEPTANCE = 0.95
_FIRST_STEP_SIZE = 0.5
#: A step size moves by `_GAIN / (iteration + 2) ** _DECAY` times its error (Robbins and Monro).
_GAIN = 2.5
_DECAY = 0.6
#: The longest trajectory, in standard deviations of the widest direction. A Gaussian's coordinates
#: forget their start after a time of pi / 2.
_DURATION = 3.0
#: A chain's step is between this fraction of the step size and all of it.
_LEAST_JITTER = 0.3
_MOST_LEAPS = 128
#: A trajectory whose energy rises by more has diverged.
_DIVERGENT_ENERGY = 1000
#: The last metric counts as this many draws in the next.
_PRIOR_DRAWS = 1
#: The product of two larger ones might overflow.
_LARGEST_VARIANCE = 1e100


class Sample(NamedTuple):
    """`points` are `(replicates, chains, draws, dimension)`, and `divergences` `(replicates,)`."""

    points: FloatArray
    divergences: IntArray


@attrs.define
class _Metric:
    """Each replicate's inverse mass matrix, which is `factor @ factor.T`, and its path's length."""

    factor: FloatArray
    duration: FloatArray
    covariance: FloatArray = attrs.field(init=False)
    inverse_factor: FloatArray = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self.covariance = self.factor @ self.factor.mT
        self.inverse_factor = np.asarray(np.linalg.inv(self.factor), dtype=float)


class _Noise(NamedTuple):
    """One iteration's: standard normal for the momenta, and uniform for each chain's other two."""

    normal: FloatArray
    jitter: FloatArray
    threshold: FloatArray


@attrs.define
class _Chains:
    """Where the chains are, `(replicates, chains, dimension)`, with the density there."""

    posterior: LogPosterior
    positions: IntArray
    points: FloatArray
    log_p: FloatArray
    gradients: FloatArray

    def move(
        self, metric: _Metric, step_size: FloatArray, noise: _Noise
    ) -> tuple[FloatArray, BoolArray]:
        """One transition. Gives each chain's probability of acceptance, and whether it diverged."""
        leaps = np.ceil(metric.duration / step_size).clip(1, _MOST_LEAPS).astype(np.intp)
        longest_step = np.minimum(step_size, metric.duration / leaps)
        steps = longest_step[:, None] * (_LEAST_JITTER + (1 - _LEAST_JITTER) * noise.jitter)
        steps = np.repeat(steps[..., None], self.points.shape[2], axis=2)

        momenta = noise.normal @ metric.inverse_factor + steps / 2 * self.gradients
        points, momenta = self._leapfrog(momenta, metric.covariance, steps, leaps)
        log_p, gradients = self.posterior.value_and_gradient(points, self.positions)
        whitened = (momenta + steps / 2 * gradients) @ metric.factor

        kinetic_rise = (whitened**2 - noise.normal**2).sum(axis=2) / 2
        energy_rise = kinetic_rise + (self.log_p - log_p)
        is_divergent = ~(energy_rise < _DIVERGENT_ENERGY)
        acceptance = np.where(is_divergent, 0, np.exp(-energy_rise.clip(min=0)))
        is_accepted = noise.threshold < acceptance
        self.log_p = np.where(is_accepted, log_p, self.log_p)
        self.points = np.where(is_accepted[..., None], points, self.points)
        self.gradients = np.where(is_accepted[..., None], gradients, self.gradients)
        return acceptance, is_divergent

    def _leapfrog(
        self, momenta: FloatArray, covariance: FloatArray, steps: FloatArray, leaps: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """The points and momenta at the end, without the momenta's first and last half steps."""
        # With the longest trajectories first, those that are still moving are one slice.
        order = np.argsort(-leaps)
        x, p, positions = self.points[order], momenta[order], self.positions[order]
        covariance, steps = covariance[order], steps[order]
        x += steps * (p @ covariance)
        for count in np.searchsorted(-leaps[order], -np.arange(1, leaps.max())).tolist():
            p[:count] += steps[:count] * self.posterior.gradient(x[:count], positions[:count])
            x[:count] += steps[:count] * (p[:count] @ covariance[:count])
        original_order = np.argsort(order)
        return x[original_order], p[original_order]


def sample(
    posterior: LogPosterior,
    positions: IntArray,
    starts: FloatArray,
    factor: FloatArray,
    draws: int,
    rngs: Sequence[np.random.Generator],
) -> Sample:
    """Warm up from `starts`, `(replicates, chains, dimension)`, and then keep each chain's draws.

    `factor` is that of a first guess at each posterior's covariance, and `rngs` has a generator for
    each replicate.
    """
    chains = _Chains(posterior, positions, starts, *posterior.value_and_gradient(starts, positions))
    metric = _Metric(factor, np.full(len(positions), _DURATION))
    step_size = np.full(len(positions), _FIRST_STEP_SIZE)
    warm_up = max(_LEAST_WARM_UP, _WARM_UP_FRACTION * draws)
    for fraction in _WINDOWS:
        iterations = round(fraction * warm_up)
        step_size, points, gradients = _warm_up(chains, metric, step_size, iterations, rngs)
        metric = _better_metric(metric, points, gradients)
    step_size, _, _ = _warm_up(chains, metric, step_size, round(_LAST_WINDOW * warm_up), rngs)

    count, chain_count, dimension = starts.shape
    kept = np.empty((count, chain_count, draws, dimension))
    divergences = np.zeros(count, dtype=np.intp)
    for draw, noise in enumerate(_noises(rngs, draws, chain_count, dimension)):
        _, is_divergent = chains.move(metric, step_size, noise)
        kept[:, :, draw] = chains.points
        divergences += is_divergent.sum(axis=1)
    return Sample(kept, divergences)


def _warm_up(
    chains: _Chains,
    metric: _Metric,
    step_size: FloatArray,
    iterations: int,
    rngs: Sequence[np.random.Generator],
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """One window. Gives the step size that it settles on, and its later points and gradients."""
    _, chain_count, dimension = chains.points.shape
    log_steps, points, gradients = [], [], []
    for iteration, noise in enumerate(_noises(rngs, iterations, chain_count, dimension)):
        acceptance, _ = chains.move(metric, step_size, noise)
        error = acceptance.mean(axis=1) - _TARGET_ACCEPTANCE
        step_size = step_size * np.exp(_GAIN * error / (iteration + 2) ** _DECAY)
        step_size = np.minimum(step_size, metric.duration)
        if iteration >= iterations // 3:
            log_steps.append(np.log(step_size))
            points.append(chains.points)
            gradients.append(chains.gradients)
    settled = np.exp(np.stack(log_steps, axis=1).mean(axis=1))
    return settled, np.concatenate(points, axis=1), np.concatenate(gradients, axis=1)


def _better_metric(metric: _Metric, points: FloatArray, gradients: FloatArray) -> _Metric:
    """The geometric mean of the points' covariance C and the inverse of their gradients', G.

    For a Gaussian posterior that is its covariance, however the points are spread. So it needs far
    fewer draws than C alone.
    """
    _, draws, dimension = points.shape
    spread = _covariance(points @ metric.inverse_factor.mT)
    curvature = _covariance(gradients @ metric.factor)

    # With G = K K' and K'C K = V diag(s^2) V', the mean is K^-T V diag(s) V'K^-1. In its units,
    # the posterior's variances are s.
    eigenvalues, eigenvectors = np.linalg.eigh(curvature)
    roots = np.sqrt(eigenvalues)[:, None]
    squares, rotation = np.linalg.eigh((eigenvectors * roots).mT @ spread @ (eigenvectors * roots))
    variances = np.sqrt(squares)
    factor = metric.factor @ (eigenvectors / roots) @ (rotation * np.sqrt(variances)[:, None])

    # Noise alone makes the widest direction of a sample this much wider than the truth.
    noise_inflation = 1 + np.sqrt(dimension / draws)
    duration = _DURATION * np.maximum(np.sqrt(variances[:, -1]) / noise_inflation, 1)
    is_usable = np.isfinite(factor).all(axis=(1, 2)) & (variances[:, 0] > 0)
    return _Metric(
        np.where(is_usable[:, None, None], factor, metric.factor),
        np.where(is_usable, duration, metric.duration),
    )


def _covariance(whitened: FloatArray) -> FloatArray:
    """Of `(replicates, draws, dimension)`, shrunk towards the identity. It is that if undefined."""
    _, draws, dimension = whitened.shape
    centred = whitened - whitened.mean(axis=1, keepdims=True)
    identity = np.eye(dimension)
    covariance = (centred.mT @ centred + _PRIOR_DRAWS * identity) / (draws + _PRIOR_DRAWS)
    is_defined = (np.abs(covariance) < _LARGEST_VARIANCE).all(axis=(1, 2), keepdims=True)
    return np.where(is_defined, covariance, identity)


def _noises(
    rngs: Sequence[np.random.Generator], iterations: int, chains: int, dimension: int
) -> Iterator[_Noise]:
    """Each replicate's numbers come from its own generator."""
    normal = np.stack([rng.standard_normal((iterations, chains, dimension)) for rng in rngs], 1)
    uniform = np.stack([rng.random((iterations, 2, chains)) for rng in rngs], axis=2)
    for momenta, (jitter, threshold) in zip(normal, uniform):
        yield _Noise(momenta, jitter, threshold)
