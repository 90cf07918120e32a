"""The `quadrature` estimator."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, FitStatus, FloatArray, InputError, IntArray
from simstudy_plugins.bayes.base import Approximation, Bayesian, PosteriorFits, Starts
from simstudy_plugins.bayes.density import LogPosterior
from simstudy_plugins.bayes.gaussian import Gaussians, Optima
from simstudy_plugins.bayes.model import Model, on_the_real_line
from simstudy_plugins.bayes.modes import modes_by_mass
from simstudy_plugins.bayes.points import normalised, product_rule
from simstudy_plugins.bayes.quantities import Quantity
from simstudy_plugins.bayes.summaries import Summary, joined, weighted_summary

#: The number of nodes along each axis, by dimension.
_NODES = {1: 2001, 2: 121, 3: 41}
#: A grid is moved while its error is over the first, and its fit fails over the second.
_RESOLVED_ERROR = 1e-3
_ACCEPTED_ERROR = 0.03
_MAX_GRIDS = 4
#: Mass beyond this many standard deviations hints at more off the grid, so it counts many times.
_EDGE_RADIUS = 45
_EDGE_PENALTY = 100
#: Keeps a moved grid from collapsing where one node held all of the mass.
_RIDGE = 1e-3
_LEAST_WEIGHT = 1e-18
#: A mode whose log mass is this far under the largest gets no grid.
_NEGLIGIBLE_LOG_MASS = 30


@attrs.frozen(kw_only=True)
class Quadrature(Bayesian):
    """The posterior on a grid: the near-exact reference, for up to three parameters.

    `grid_error` is the change in a mean, in standard deviations, when the grid is halved.

    Attributes:
        model: The priors and the likelihood. A bounded parameter keeps its default representation.
        starts: How many points the search for modes starts from. Each mode gets its own grid.
    """

    model: Model = attrs.field(converter=on_the_real_line)
    starts: Starts = 9

    def __attrs_post_init__(self) -> None:
        if self.model.dimension > max(_NODES):
            cause = f"quadrature takes at most {max(_NODES)} parameters"
            raise InputError(f'{cause}; use "hmc" for more', "priors")

    def optimise(self, posterior: LogPosterior, modes: Optima) -> Optima:
        """The modes, scored by Laplace's estimate of their log mass."""
        return modes_by_mass(modes)

    def approximate(
        self, fits: PosteriorFits, quantities: Mapping[str, Quantity], probabilities: FloatArray
    ) -> Approximation:
        """Each quantity over the nodes of a replicate's grids."""
        by_replicate: dict[str, list[Summary]] = {name: [] for name in quantities}
        errors = np.empty(len(fits.positions))
        for replicate, searches in enumerate(fits.ranking):
            position = fits.positions[replicate : replicate + 1]
            nodes = _integrate(fits.posterior, _weighty_modes(fits.optima, searches), position)
            weights = normalised(nodes.log_masses)
            errors[replicate] = weights @ nodes.errors
            for name, quantity in quantities.items():
                values = quantity.at(fits.posterior, nodes.points[None], position)
                by_replicate[name].append(weighted_summary(values, weights[None], probabilities))
        status = FitStatus()
        is_accepted = errors < _ACCEPTED_ERROR
        status.fail(~is_accepted, "the grid does not resolve this posterior, or it is improper")
        summaries = {name: joined(pieces) for name, pieces in by_replicate.items()}
        return Approximation(summaries, status, {"grid_error": errors})


class _Grid(NamedTuple):
    """Standard points, `(nodes, dimension)`. `is_coarse` marks the grid of half the fineness."""

    points: FloatArray
    log_weights: FloatArray
    is_coarse: BoolArray
    is_edge: BoolArray


class _Nodes(NamedTuple):
    """Points, `(nodes, dimension)`, with the log mass of each and the error of its grid."""

    points: FloatArray
    log_masses: FloatArray
    errors: FloatArray


@lru_cache(maxsize=len(_NODES))
def _standard_grid(dimension: int) -> _Grid:
    """The trapezoid rule in t, for z = 2 sinh(t): fine at the centre, and reaching past z = 50.

    It is rotated, so that no parameter takes only a few values and its quantiles stay precise.
    """
    t = np.linspace(-4, 4, _NODES[dimension])
    points, weights = product_rule(2 * np.sinh(t), np.cosh(t), dimension)
    every_other = np.resize([1.0, 0.0], len(t))
    _, coarse_weights = product_rule(t, every_other, dimension)
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(dimension, dimension))).Q
    points = points @ rotation
    is_edge = np.vecdot(points, points) > _EDGE_RADIUS**2
    return _Grid(points, np.log(weights), coarse_weights > 0, is_edge)


def _weighty_modes(optima: Optima, ranked_searches: IntArray) -> Gaussians:
    searches = ranked_searches[ranked_searches >= 0]
    log_masses = optima.scores[searches]
    return optima.gaussians.take(searches[log_masses > log_masses[0] - _NEGLIGIBLE_LOG_MASS])


def _integrate(posterior: LogPosterior, modes: Gaussians, position: IntArray) -> _Nodes:
    """The nodes of one replicate's grids, of which there is one for each mode."""
    grids = [_integrate_mode(posterior, modes, k, position) for k in range(len(modes.mean))]
    return _Nodes(*(np.concatenate(arrays) for arrays in zip(*grids)))


def _integrate_mode(
    posterior: LogPosterior, modes: Gaussians, k: int, position: IntArray
) -> _Nodes:
    """Mode k's part of the posterior. A grid that does not resolve it moves to its moments."""
    q = modes.take(slice(k, k + 1))
    grid = _standard_grid(posterior.model.dimension)
    for _ in range(_MAX_GRIDS):
        points = q.transform(grid.points)
        log_masses = posterior.at(points, position)[0]
        if len(modes.mean) > 1:
            log_masses += _log_responsibilities(modes, points)[k]
        log_masses += grid.log_weights + q.log_volume

        weights = normalised(log_masses)
        mean = weights @ grid.points
        covariance = (weights * (grid.points - mean).T) @ (grid.points - mean)
        coarse_mean = normalised(log_masses[grid.is_coarse]) @ grid.points[grid.is_coarse]
        error = np.abs((coarse_mean - mean) / np.sqrt(np.diag(covariance))).max()
        error += _EDGE_PENALTY * weights[grid.is_edge].sum()
        if error <= _RESOLVED_ERROR or np.isnan(error):
            break
        root = np.linalg.cholesky(covariance + _RIDGE * np.eye(len(mean)))
        q = Gaussians(q.transform(mean[None])[:, 0], q.factor @ root)
    # Undefined weights are kept, so that their error fails the fit.
    is_kept = (weights >= _LEAST_WEIGHT) | np.isnan(weights)
    errors = np.full(np.count_nonzero(is_kept), error)
    return _Nodes(points[0, is_kept], log_masses[is_kept], errors)


def _log_responsibilities(modes: Gaussians, points: FloatArray) -> FloatArray:
    """Each mode's part of each point, `(modes, nodes)`.

    The parts are smooth and add up to 1, so the modes' integrals add up to the whole.
    """
    standardised = (points - modes.mean[:, None]) @ np.linalg.inv(modes.factor).mT
    log_kernels: FloatArray = -0.5 * np.vecdot(standardised, standardised)
    log_kernels -= np.logaddexp.reduce(log_kernels, axis=0)
    return log_kernels
