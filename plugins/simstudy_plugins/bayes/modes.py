"""Newton's method for a block of posterior modes, with Laplace's Gaussian at each."""

from __future__ import annotations

import numpy as np

from simstudy.expressions import Scope, normal_cdf
from simstudy.interfaces import Batch, BoolArray, FitStatus, FloatArray, IntArray, cached_on_batch
from simstudy_plugins.bayes.ascent import backtrack
from simstudy_plugins.bayes.density import LogPosterior
from simstudy_plugins.bayes.gaussian import Gaussians, Optima
from simstudy_plugins.bayes.model import RANK, Model, all_arguments_of, distribution_of
from simstudy_plugins.bayes.points import draw_count, normal_points

_MAX_STEPS = 200
#: A search has converged when its step, relative to the point, and g'H^-1 g are both under these.
_STEP_TOLERANCE = 1e-4
_DECREMENT_TOLERANCE = 1e-15
#: Relative to the point. Where the density is flat, a Newton step has no length of its own.
_LONGEST_STEP = 1e3
#: A smaller eigenvalue of the scaled precision, or entry of its diagonal, counts as 0.
_LEAST_EIGENVALUE = 1e-11
_LEAST_DIAGONAL = 1e-200
#: A value this near a bound, or a logarithm or logit this low, is on the boundary.
_NEAR_BOUND = 1e-6
_LOWEST_COORDINATE = -30
#: A search on the boundary is given up once it can take only this fraction of its step.
_BLOCKED_FRACTION = 1e-9
#: The standard deviation of the starts, in coordinates, for a prior that cannot be drawn from.
_IMPROPER_SPREAD = 2


@cached_on_batch
def posterior_modes(batch: Batch, model: Model, starts: int) -> Optima:
    """Laplace's Gaussian from each start of each replicate, scored by the density at its mode."""
    posterior = LogPosterior(model, batch)
    points = np.tile(starting_points(model, starts), (len(batch), 1))
    positions = np.repeat(np.arange(len(batch)), starts)
    gaussians, log_densities, status = _newton(posterior, points, positions)
    return Optima(gaussians, log_densities, status, starts)


def modes_by_mass(modes: Optima, fallback: FloatArray | None = None) -> Optima:
    """The modes, scored by Laplace's estimate of their log mass, as places to integrate from.

    A replicate with no regular mode gets a standard Gaussian, which stands at the point `fallback`
    or else where its first search ended.
    """
    gaussians, status = modes.gaussians.copy(), modes.status.copy()
    for first in range(0, len(modes.scores), modes.starts):
        searches = range(first, first + modes.starts)
        if modes.scores[first] > -np.inf and all(search in status.failures for search in searches):
            gaussians.factor[first] = np.eye(gaussians.mean.shape[1])
            if fallback is not None:
                gaussians.mean[first] = fallback
            del status.failures[first]
    return Optima(gaussians, modes.scores + gaussians.log_volume, status, modes.starts)


def starting_points(model: Model, count: int) -> FloatArray:
    """A central point, and then fixed draws from the prior: `(count, dimension)`."""
    centre = np.array([parameter.start for parameter, _ in model.elements.values()])
    if count == 1:
        return centre[None]
    draws = _prior_draws(model, count - 1, draw_count(count, model.dimension))
    return np.vstack([centre, np.where(np.isfinite(draws), draws, centre)])


def _prior_draws(model: Model, count: int, pool: int) -> FloatArray:
    """The first `count` of `pool` fixed draws, as coordinates. Each is followed by its mirror."""
    halves = normal_points(pool, model.dimension).reshape(2, -1, model.dimension)
    normal = halves.transpose(1, 0, 2).reshape(pool, model.dimension)[:count]
    points = np.empty(normal.shape)
    values: dict[str, FloatArray] = {}
    for parameter in model.parameters:
        prior = model.priors[parameter.name]
        distribution = distribution_of(prior)
        z = normal[:, parameter.span].T[:, None, :, None]
        if distribution.transform:
            noise = z if distribution.noise == "normal" else normal_cdf(z)
            arguments = all_arguments_of(prior, Scope(values.__getitem__, RANK))
            vector = distribution.transform(noise, **arguments)
        else:
            vector = parameter.value_at(parameter.start + _IMPROPER_SPREAD * z)
        values[parameter.name] = vector if parameter.is_vector else vector[0]
        points[:, parameter.span] = parameter.coordinates_of(vector)[:, 0, :, 0].T
    return points


def _newton(
    posterior: LogPosterior, points: FloatArray, positions: IntArray
) -> tuple[Gaussians, FloatArray, FitStatus]:
    """Move `points`, `(searches, dimension)`, to modes. Gives the log density at each as well."""

    def value_at(trial_points: FloatArray, searches: IntArray) -> FloatArray:
        return posterior.at(trial_points[:, None], positions[searches])[:, 0]

    count, dimension = points.shape
    factors = np.tile(np.eye(dimension), (count, 1, 1))
    is_definite, has_converged = np.zeros((2, count), dtype=bool)
    values = value_at(points, np.arange(count))
    status = FitStatus()
    status.fail(values == -np.inf, "the density is 0 or undefined at the starting point")

    active = np.flatnonzero(values > -np.inf)
    for _ in range(_MAX_STEPS):
        if not len(active):
            break
        gradients, precision = posterior.gradient_and_precision(points[active], positions[active])
        factors[active], is_definite[active] = covariance_factor(precision)
        steps, is_last = _newton_steps(points[active], gradients, factors[active])
        has_converged[active] = is_last
        points[active[is_last]] += steps[is_last]

        active = active[~is_last]
        steps = _shortened(steps[~is_last], points[active])
        fractions, values[active] = backtrack(
            value_at, active, points[active], values[active], steps
        )
        has_moved = fractions > 0
        points[active[has_moved]] += (fractions[:, None] * steps)[has_moved]
        is_blocked = (fractions < _BLOCKED_FRACTION) & _on_boundary(posterior.model, points[active])
        active = active[has_moved & ~is_blocked]

    is_on_boundary = _on_boundary(posterior.model, points)
    status.fail(~has_converged & is_on_boundary, "the mode is on the boundary")
    status.fail(has_converged & ~is_definite, "the Hessian at the mode is indefinite or singular")
    status.fail(~has_converged, "the search for the mode did not converge")
    return Gaussians(points, factors), values, status


def covariance_factor(precision: FloatArray) -> tuple[FloatArray, BoolArray]:
    """A factor of each inverse, and whether the precision was positive definite.

    Negative curvature is reversed, so that a Newton step always climbs.
    """
    precision = np.nan_to_num(precision, nan=0, posinf=0, neginf=0)
    diagonal = np.abs(np.einsum("rii->ri", precision))
    scale = 1 / np.sqrt(np.where(diagonal > _LEAST_DIAGONAL, diagonal, 1))
    eigenvalues, eigenvectors = np.linalg.eigh(precision * scale[:, :, None] * scale[:, None])
    curvatures = np.maximum(np.abs(eigenvalues), _LEAST_EIGENVALUE)
    # The symmetric root, since eigenvectors alone are not unique.
    root = (eigenvectors / np.sqrt(curvatures)[:, None]) @ eigenvectors.mT
    return scale[:, :, None] * root, eigenvalues[:, 0] > _LEAST_EIGENVALUE


def _newton_steps(
    points: FloatArray, gradients: FloatArray, factors: FloatArray
) -> tuple[FloatArray, BoolArray]:
    """The steps H^-1 g, and whether each is small enough to be the last."""
    whitened = np.einsum("rij,ri->rj", factors, gradients)
    steps = np.einsum("rij,rj->ri", factors, whitened)
    is_short = (np.abs(steps) < _STEP_TOLERANCE * (1 + np.abs(points))).all(axis=1)
    decrement = np.vecdot(whitened, whitened)
    return steps, is_short & (decrement < _DECREMENT_TOLERANCE)


def _shortened(steps: FloatArray, points: FloatArray) -> FloatArray:
    relative_length = np.abs(steps / (1 + np.abs(points))).max(axis=1, keepdims=True)
    excess: FloatArray = np.maximum(relative_length / _LONGEST_STEP, 1)
    return steps / excess


def _on_boundary(model: Model, points: FloatArray) -> BoolArray:
    is_on_boundary = np.zeros(len(points), dtype=bool)
    for parameter in model.parameters:
        x = points[:, parameter.span]
        value = parameter.value_at(x)
        is_near = np.minimum(value - parameter.low, parameter.high - value) < _NEAR_BOUND
        if parameter.representation != "identity":
            is_near |= x < _LOWEST_COORDINATE
        is_on_boundary |= is_near.any(axis=1)
    return is_on_boundary
