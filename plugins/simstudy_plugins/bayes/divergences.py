"""The Gaussian nearest to a posterior, in either direction of the Kullback-Leibler divergence."""

from __future__ import annotations

import math

import attrs
import numpy as np

from simstudy.interfaces import Array
from simstudy_plugins.bayes.density import Density
from simstudy_plugins.bayes.modes import backtrack
from simstudy_plugins.bayes.points import Gaussian, draw_count, normal_points, normalised

_MOST_STEPS, _MEMORY = 1000, 8
#: On the gradient, in units of the approximation's own standard deviations.
_CONVERGED = 1e-6
_WIDE = 2.5


@attrs.frozen
class _Bound:
    """The evidence lower bound on fixed draws, in coordinates whitened by a `start`.

    A point holds the mean's shift, the logarithms of the scales, and any terms under them.
    """

    density: Density
    rows: Array
    start: Gaussian
    scales: Array | None
    normal: Array

    def gaussian(self, points: Array, which: Array) -> Gaussian:
        size, outer = self.normal.shape[1], self.start.factor[which]
        inner = np.exp(points[:, size : 2 * size, None]) * np.eye(size)
        mean = self.start.mean[which] + np.einsum("rij,rj->ri", outer, points[:, :size])
        if self.scales is not None:
            return Gaussian(mean, inner * self.scales[which][:, :, None])
        inner[:, *np.tril_indices(size, -1)] = points[:, 2 * size :]
        return Gaussian(mean, outer @ inner)

    def evaluate(self, points: Array, which: Array) -> tuple[Array, Array]:
        count, size = self.normal.shape
        values, slopes = self.density.gradient(
            self.gaussian(points, which).at(self.normal), self.rows[which]
        )
        whitened, logs = slopes @ self.start.factor[which], points[:, size : 2 * size]
        pieces = [whitened.mean(axis=1)]
        if self.scales is not None:
            pieces.append(
                1 + (slopes * self.normal).mean(axis=1) * self.scales[which] * np.exp(logs)
            )
        else:
            moments = whitened.mT @ self.normal / count
            pieces += [
                1 + np.einsum("rii->ri", moments) * np.exp(logs),
                moments[:, *np.tril_indices(size, -1)],
            ]
        gradient = np.concatenate(pieces, axis=1)
        return np.where(
            np.isfinite(gradient).all(axis=1), values.mean(axis=1) + logs.sum(axis=1), -np.inf
        ), gradient


def reverse_kl(
    density: Density, rows: Array, start: Gaussian, full_rank: bool, draws: int | None
) -> tuple[Gaussian, Array, Array]:
    """Minimise KL(q || p) by L-BFGS. Gives q, its evidence bound, and whether it converged."""
    count, size = start.mean.shape
    conditional = 1 / np.linalg.norm(np.linalg.inv(start.factor), axis=1)
    normal = normal_points(draw_count(draws or (256 if size <= 3 else 128), size), size)
    bound = _Bound(density, rows, start, None if full_rank else conditional, normal)
    points = np.zeros((count, 2 * size + full_rank * size * (size - 1) // 2))
    everyone = np.arange(count)
    values, gradients = bound.evaluate(points, everyone)
    for _ in range(30):  # Narrow any start whose draws leave the support.
        if not len(outside := np.flatnonzero(values == -np.inf)):
            break
        points[outside, size : 2 * size] -= 1
        values[outside], gradients[outside] = bound.evaluate(points[outside], outside)
    is_settled = _maximise(bound, points, values, gradients)
    found = bound.gaussian(points, everyone)
    return (
        found,
        values - points[:, size : 2 * size].sum(axis=1) + np.linalg.slogdet(found.factor)[1],
        is_settled,
    )


def _maximise(bound: _Bound, points: Array, values: Array, gradients: Array) -> Array:
    """In place. Each replicate has its own memory, and leaves the block when it is done."""
    history: list[tuple[Array, Array]] = []
    active = np.flatnonzero(values > -np.inf)
    for _ in range(_MOST_STEPS):
        active = active[np.abs(gradients[active]).max(axis=1) >= _CONVERGED]
        if not len(active):
            break
        steps = _direction(gradients[active], [(s[active], y[active]) for s, y in history])
        before = points.copy(), gradients.copy()

        def value_at(x: Array, which: Array, among: Array = active) -> Array:
            found, gradients[among[which]] = bound.evaluate(x, among[which])
            return found

        shares, values[active] = backtrack(value_at, points[active], values[active], steps)
        points[active] += shares[:, None] * steps
        stuck, active = active[shares == 0], active[shares > 0]
        gradients[stuck] = before[1][stuck]
        history = [*history[1 - _MEMORY :], (points - before[0], before[1] - gradients)]
    return (values > -np.inf) & (np.abs(gradients).max(axis=1) < 100 * _CONVERGED)


def _direction(gradient: Array, history: list[tuple[Array, Array]]) -> Array:
    """The two-loop recursion. A pair without positive curvature is passed over."""
    step, scale = gradient.copy(), np.full(len(gradient), 0.7)
    passes: list[tuple[Array, ...]] = []
    for s, y in reversed(history):
        curvature = np.vecdot(s, y)
        inverse = np.where(curvature > 1e-300, 1 / curvature, 0)
        if not passes:
            scale = np.where(inverse > 0, curvature / np.vecdot(y, y), scale)
        share = inverse * np.vecdot(s, step)
        step -= share[:, None] * y
        passes.append((s, y, inverse, share))
    step *= scale[:, None]
    for s, y, inverse, share in reversed(passes):
        step += (share - inverse * np.vecdot(y, step))[:, None] * s
    return step / np.maximum(np.abs(step).max(axis=1, keepdims=True) / 3, 1)


def forward_kl(
    density: Density, rows: Array, start: Gaussian, full_rank: bool, draws: int | None
) -> tuple[Gaussian, Array]:
    """Minimise KL(p || q), which matches the posterior's mean and covariance.

    They come from importance sampling on fixed draws, half of them widened, around the latest q,
    until q stops moving. The same estimate of q's own moments is subtracted, so a Gaussian
    posterior is matched exactly.
    """
    count, size = start.mean.shape
    narrow = normal_points(draw_count(draws or 2048, size), size, False)
    normal = np.vstack([narrow, _WIDE * narrow])
    own = -0.5 * np.vecdot(normal, normal)
    proposal = np.logaddexp(own, own / _WIDE**2 - size * math.log(_WIDE))
    found, active = Gaussian(start.mean.copy(), start.factor.copy()), np.arange(count)
    is_settled = np.zeros(count, dtype=bool)
    for step in range(200):
        q = found.take(active)
        weights = normalised(density.log(q.at(normal), rows[active]) - proposal) - normalised(
            own - proposal
        )
        shift = np.nan_to_num(weights) @ normal
        excess = (np.nan_to_num(weights)[:, None] * normal.T) @ normal - shift[:, :, None] * shift[
            :, None
        ]
        pace = 1 / (1 + step // 20)  # Shorter steps end any cycle.
        values, vectors = np.linalg.eigh(np.eye(size) + pace * excess)
        found.mean[active] += pace * np.einsum("rij,rj->ri", q.factor, shift)
        found.factor[active] = (
            q.factor @ (vectors * np.sqrt(values.clip(0.1))[:, None]) @ vectors.mT
        )
        change = np.maximum(np.abs(shift).max(axis=1), np.abs(excess).max(axis=(1, 2)))
        is_settled[active] = (change < 10 * _CONVERGED) & ~np.isnan(weights[:, 0])
        if not len(active := active[change >= 10 * _CONVERGED]):
            break
    return found if full_rank else Gaussian(
        found.mean, found.sd[:, :, None] * np.eye(size)
    ), is_settled
