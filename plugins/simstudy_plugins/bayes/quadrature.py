"""The `quadrature` estimator."""

from __future__ import annotations

from functools import lru_cache
from typing import Annotated

import attrs
import numpy as np

from simstudy.interfaces import Array, Between, FitStatus, InputError
from simstudy_plugins.bayes.base import Answer, Bayesian, Optima, Question
from simstudy_plugins.bayes.density import Density
from simstudy_plugins.bayes.model import Scale
from simstudy_plugins.bayes.points import Gaussian, normalised, product_rule
from simstudy_plugins.bayes.quantities import Summary, weighted_summary

_NODES = {1: 2001, 2: 121, 3: 41}
_RESOLVED, _ACCEPTED = 1e-3, 0.03


@lru_cache(maxsize=3)
def _grid(size: int) -> tuple[Array, Array, Array]:
    """The trapezoid rule in t, for z = 2 sinh(t): its points, log weights, and every other one.

    It is fine at the centre and reaches 50 standard deviations. It is turned, so that no
    parameter takes only a few values and its quantiles stay precise.
    """
    t = np.linspace(-4, 4, _NODES[size])
    points, weights = product_rule(2 * np.sinh(t), np.cosh(t), size)
    is_coarse = product_rule(t, 1.0 - np.arange(len(t)) % 2, size)[1] > 0
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0]
    return points @ turn, np.log(weights), is_coarse


@attrs.frozen(kw_only=True, slots=False)
class Quadrature(Bayesian):
    """The posterior on a grid: the near-exact reference, for up to three parameters.

    `grid_error` is the change in a mean, in standard deviations, when the grid is halved.
    Each mode that the starts find gets a grid of its own.
    """

    starts: Annotated[int, Between(1, 1000)] = 9

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.dimension > max(_NODES):
            raise InputError(f"quadrature takes at most {max(_NODES)} parameters", "priors")

    def scale_of(self, name: str, usual: Scale) -> Scale:
        """An integral does not depend on the scale, so a bounded one is never used."""
        return usual if usual != "identity" else super().scale_of(name, usual)

    def optimise(self, density: Density, modes: Optima) -> Optima:
        """A mode only places a grid, so where none is regular the first start's end will do."""
        found, failures = modes.gaussians.take(np.arange(len(modes.rows))), modes.status.failures
        for first in range(0, len(modes.rows), self.starts):
            if all(first + start in failures for start in range(self.starts)):
                found.factor[first] = np.eye(self.dimension)
                del failures[first]
        masses = modes.scores + np.linalg.slogdet(found.factor)[1]
        return Optima(found, masses, modes.status, modes.rows)

    def answer(self, question: Question) -> Answer:
        density, rows, optima, ranked, quantities, shares = attrs.astuple(question, recurse=False)
        parts, errors, status = [], np.empty(len(rows)), FitStatus()
        for index, found in enumerate(ranked):
            found = found[(found >= 0) & (optima.scores[found] > optima.scores[found[0]] - 30)]
            modes, row = optima.gaussians.take(found), rows[index : index + 1]
            grids = [_integrate(density, modes, k, row) for k in range(len(found))]
            points, logs, gaps = (np.concatenate(each) for each in zip(*grids))
            weights = normalised(logs)[None]
            errors[index] = weights[0] @ gaps
            values = (each.values(density, points[None], row) for each in quantities)
            parts.append([weighted_summary(each, weights, shares) for each in values])
        cause = "the grid does not resolve this posterior, or it is improper"
        status.fail(~(errors < _ACCEPTED), cause)
        summaries = [Summary(*map(np.concatenate, zip(*each))) for each in zip(*parts)]
        return Answer(summaries, status, {"grid_error": errors})


def _log_share(modes: Gaussian, k: int, points: Array) -> Array:
    """Mode k's part of each point. The parts are smooth and add up to 1, so the integrals do."""
    if len(modes.mean) == 1:
        return 0.0
    standard = (points - modes.mean[:, None]) @ np.linalg.inv(modes.factor).mT
    logs = -0.5 * np.vecdot(standard, standard)
    return logs[k] - np.logaddexp.reduce(logs, axis=0)


def _integrate(density: Density, modes: Gaussian, k: int, row: Array) -> tuple[Array, Array, Array]:
    """One mode's points, log weights and error. A grid that is too coarse moves to its moments."""
    q = modes.take([k])
    normal, log_weights, is_coarse = _grid(q.mean.shape[1])
    is_edge = np.vecdot(normal, normal) > 45**2
    for _ in range(4):
        points = q.at(normal)
        logs = density.log(points, row)[0] + _log_share(modes, k, points)
        logs += log_weights + np.linalg.slogdet(q.factor)[1]
        weights = normalised(logs)
        mean = weights @ normal
        covariance = (weights * (normal - mean).T) @ (normal - mean)
        gap = normalised(logs[is_coarse]) @ normal[is_coarse] - mean
        error = np.abs(gap / np.sqrt(np.diag(covariance))).max() + 100 * weights[is_edge].sum()
        if not error > _RESOLVED:
            break
        root = np.linalg.cholesky(covariance + 1e-3 * np.eye(len(mean)))
        q = Gaussian(q.at(mean[None])[:, 0], q.factor @ root)
    kept = ~(weights < 1e-18)
    return points[0, kept], logs[kept], np.full(np.count_nonzero(kept), error)
