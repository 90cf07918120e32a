"""The `modal`, `laplace` and `variational` estimators."""

from __future__ import annotations

from typing import Annotated, Literal

import attrs
import numpy as np

from simstudy.interfaces import Array, Between, FitStatus
from simstudy_plugins.bayes import pareto
from simstudy_plugins.bayes.base import Answer, Bayesian, Optima, Question
from simstudy_plugins.bayes.density import Density
from simstudy_plugins.bayes.divergences import forward_kl, reverse_kl
from simstudy_plugins.bayes.modes import starting_points
from simstudy_plugins.bayes.points import Gaussian, draw_count, normal_points
from simstudy_plugins.bayes.quantities import (
    Summary,
    in_pieces,
    weighted_summary,
)

Draws = Annotated[int, Between(16, 2**20)]
_FIRST_DRAWS, _ALL_DRAWS = 128, 4096
#: Log weights that spread less than this, with a good k-hat, need no more draws.
_EVEN = 0.35


@attrs.frozen(kw_only=True, slots=False)
class Modal(Bayesian):
    """Each expression at the posterior's mode. A point mass has no spread, so none is given."""

    def answer(self, question: Question) -> Answer:
        density, rows, _, _, quantities, shares = attrs.astuple(question, recurse=False)
        q = question.best
        empty = np.full((len(rows), len(shares)), np.nan)
        values = (each.values(density, q.mean[:, None], rows)[:, 0] for each in quantities)
        return Answer([Summary(value, empty[:, 0], empty) for value in values])


@attrs.frozen(kw_only=True, slots=False)
class Laplace(Bayesian):
    """The Gaussian at the mode whose precision is the Hessian of minus the log posterior.

    Rows carry `pareto_k`. `correct` applies Pareto-smoothed importance weights.
    """

    correct: bool = False
    importance_draws: Draws | None = None

    def answer(self, question: Question) -> Answer:
        density, rows, _, _, quantities, shares = attrs.astuple(question, recurse=False)
        q = question.best
        size = self.dimension
        most = draw_count(self.importance_draws or _ALL_DRAWS, size)
        first = most if self.correct or self.importance_draws else draw_count(_FIRST_DRAWS, size)

        def log_weights(draws: int, which: Array) -> Array:
            normal, part, at = normal_points(draws, size, False), q.take(which), rows[which]
            logs = in_pieces(
                lambda i: density.log(part.take(i).at(normal), at[i]), len(at), normal.size
            )
            return logs + 0.5 * np.vecdot(normal, normal)

        logs = log_weights(first, slice(None))
        (weights, shape), draws = pareto.smooth(logs), np.full(len(rows), first)
        doubtful = np.flatnonzero(~(logs.std(axis=1) < _EVEN) | (shape > 0.7))
        if first < most and len(doubtful):
            shape[doubtful], draws[doubtful] = pareto.smooth(log_weights(most, doubtful))[1], most
        status, limit = FitStatus(), pareto.reliable_below(most)
        status.warn(
            shape > limit, f"Pareto k-hat is over {limit:.2g}: the approximation is unreliable"
        )
        if self.correct:
            points = q.at(normal_points(most, size, False))
            summaries = [
                weighted_summary(x.values(density, points, rows), weights, shares)
                for x in quantities
            ]
        else:
            summaries = [each.under(density, q, rows, shares) for each in quantities]
        return Answer(summaries, status, {"pareto_k": shape, "importance_draws": draws})


@attrs.frozen(kw_only=True, slots=False)
class Variational(Laplace):
    """The Gaussian of a `family` that minimises a `divergence` from the posterior.

    It uses fixed, antithetic, whitened draws, and stops on the size of its gradient.
    """

    family: Literal["mean_field", "full_rank"] = "mean_field"
    divergence: Literal["reverse_kl", "forward_kl"] = "reverse_kl"
    draws: Draws | None = None

    def optimise(self, density: Density, modes: Optima) -> Optima:
        start, rows, status = (
            modes.gaussians.take(np.arange(len(modes.rows))),
            modes.rows,
            FitStatus(),
        )
        # A posterior needs no mode to have a variational optimum.
        if lost := list(modes.status.failures):
            start.mean[lost] = starting_points(self, self.starts)[np.array(lost) % self.starts]
            start.factor[lost] = np.eye(self.dimension)
        is_full = self.family == "full_rank"
        if self.divergence == "reverse_kl":
            found, scores, is_settled = reverse_kl(density, rows, start, is_full, self.draws)
        else:  # It has one optimum, which must cover every mode that the starts found.
            found, is_settled = forward_kl(
                density, rows[:: self.starts], _covering(start, self.starts), is_full, self.draws
            )
            found, is_settled, scores = found.take(rows), is_settled[rows], np.zeros(len(rows))
        status.fail(~is_settled, "the variational optimisation did not converge")
        return Optima(found, scores, status, rows)


def _covering(parts: Gaussian, count: int) -> Gaussian:
    """The moments of an even mixture of each replicate's Gaussians."""
    size = parts.mean.shape[1]
    means = parts.mean.reshape(-1, count, size)
    factors = parts.factor.reshape(-1, count, size, size)
    centre = means.mean(axis=1)
    roots = np.concatenate(
        [means - centre[:, None], factors.mT.reshape(len(means), -1, size)], axis=1
    )
    triangle: Array = np.linalg.qr(roots, mode="r")
    return Gaussian(centre, triangle.mT / np.sqrt(count))
