"""Newton's method for a block of modes, with Laplace's Gaussian at each."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from simstudy.expressions import NUMPY, Scope, normal_cdf
from simstudy.interfaces import Array, FitStatus
from simstudy_plugins.bayes.density import Density
from simstudy_plugins.bayes.model import Model, arguments_of, distribution_of
from simstudy_plugins.bayes.points import Gaussian, draw_count, normal_points

_MOST_STEPS, _MOST_HALVINGS = 200, 50
_FLAT = 1e-11
#: A coordinate beyond this on the log or logit scale has run to the boundary.
_FAR = 30


def starting_points(model: Model, count: int) -> Array:
    """The centre, and then fixed draws from the prior, `(count, dimension)`."""
    points = np.tile(
        np.concatenate([[x.start] * len(x.labels) for x in model.parameters]), (count, 1)
    )
    if count == 1:
        return points
    normal = normal_points(draw_count(count, model.dimension), model.dimension, False)
    # Each point is followed by its mirror image.
    normal = normal.reshape(2, -1, model.dimension).transpose(1, 0, 2).reshape(normal.shape)[:count]
    values: dict[str, Array] = {}
    for each in model.parameters:
        prior, z = model.priors[each.name], normal[:, each.span].T[:, None, :, None]
        distribution, value = distribution_of(prior)[1], each.natural(each.start + 2 * z)
        if distribution.transform:
            given = distribution.complete(arguments_of(prior, Scope(values.__getitem__, 3)), NUMPY)
            value = distribution.transform(
                z if distribution.noise == "normal" else normal_cdf(z), **given
            )
        values[each.name] = value if each.is_vector else value[0]
        drawn = each.coordinate(value)[:, 0, :-1, 0].T
        points[1:, each.span] = np.where(np.isfinite(drawn), drawn, each.start)
    return points


def backtrack(
    value_at: Callable[[Array, Array], Array], points: Array, values: Array, steps: Array
) -> tuple[Array, Array]:
    """The share of each step that does not lower the value, or 0, and the value there."""
    shares, found, open_ = np.ones(len(points)), values.copy(), np.arange(len(points))
    for _ in range(_MOST_HALVINGS):
        tried = value_at(points[open_] + shares[open_, None] * steps[open_], open_)
        is_better = tried >= values[open_] - 1e-13 * np.abs(values[open_])
        found[open_[is_better]], open_ = tried[is_better], open_[~is_better]
        if not len(open_):
            break
        shares[open_] /= 2
    shares[open_] = 0
    return shares, found


def _factor(precision: Array) -> tuple[Array, Array]:
    """A factor of the inverse, with any negative curvature reversed, and if there was none."""
    precision = np.nan_to_num(precision, nan=0, posinf=0, neginf=0)
    diagonal = np.abs(np.einsum("rii->ri", precision))
    scale = 1 / np.sqrt(np.where(diagonal > 1e-200, diagonal, 1))
    values, vectors = np.linalg.eigh(precision * scale[:, :, None] * scale[:, None])
    # The symmetric root, since eigenvectors alone are not unique.
    root = (vectors / np.sqrt(np.maximum(np.abs(values), _FLAT))[:, None]) @ vectors.mT
    return scale[:, :, None] * root, values[:, 0] > _FLAT


def find_modes(density: Density, starts: Array, rows: Array) -> tuple[Gaussian, Array, FitStatus]:
    """Laplace's approximations, the log density at each mode, and the failures."""
    count, size = starts.shape
    points, factors, status = starts.copy(), np.tile(np.eye(size), (count, 1, 1)), FitStatus()
    values = density.log(points[:, None], rows)[:, 0]
    status.fail(values == -np.inf, "the density is 0 or undefined at the starting point")
    is_definite, is_settled = np.zeros((2, count), dtype=bool)
    active = np.flatnonzero(values > -np.inf)
    for _ in range(_MOST_STEPS):
        if not len(active):
            break
        slopes, precision = density.curvature(points[active], rows[active])
        factors[active], is_definite[active] = _factor(precision)
        whitened = np.einsum("rij,ri->rj", factors[active], slopes)
        steps = np.einsum("rij,rj->ri", factors[active], whitened)
        is_small = (np.abs(steps) < 1e-4 * (1 + np.abs(points[active]))).all(axis=1)
        is_settled[active] = done = is_small & (np.vecdot(whitened, whitened) < 1e-15)
        points[active[done]] += steps[done]
        active, steps = active[~done], steps[~done]
        # Where the density is flat, a Newton step has no length of its own.
        steps /= np.maximum(np.abs(steps / (1 + np.abs(points[active]))).max(axis=1) / 1e3, 1)[
            :, None
        ]
        shares, values[active] = backtrack(
            lambda x, which, at=rows[active]: density.log(x[:, None], at[which])[:, 0],  # type: ignore[misc]
            *(points[active], values[active], steps),
        )
        points[active] += np.where(shares[:, None] > 0, shares[:, None] * steps, 0)
        is_blocked = (shares < 1e-9) & _at_boundary(density.model, points[active])
        active = active[(shares > 0) & ~is_blocked]
    status.fail(~is_settled & _at_boundary(density.model, points), "the mode is on the boundary")
    status.fail(is_settled & ~is_definite, "the Hessian at the mode is indefinite or singular")
    status.fail(~is_settled, "the search for the mode did not converge")
    return Gaussian(points, factors), values, status


def _at_boundary(model: Model, points: Array) -> Array:
    found = np.zeros(len(points), dtype=bool)
    for each in model.parameters:
        x = points[:, each.span]
        gap = np.minimum(each.natural(x) - each.low, each.high - each.natural(x))
        found |= ((gap < 1e-6) | ((each.scale != "identity") & (x < -_FAR))).any(axis=1)
    return found
