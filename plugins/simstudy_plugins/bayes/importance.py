"""Checking a Gaussian approximation q, and correcting it, by the importance weights p / q."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated

import attrs
import numpy as np

from simstudy.interfaces import Between, FitStatus, FloatArray, IntArray, OptionGroup
from simstudy_plugins.bayes import pareto
from simstudy_plugins.bayes.base import Approximation, PosteriorFits
from simstudy_plugins.bayes.density import LogPosterior
from simstudy_plugins.bayes.gaussian import Gaussians
from simstudy_plugins.bayes.points import draw_count, normal_points
from simstudy_plugins.bayes.quantities import Quantity
from simstudy_plugins.bayes.summaries import in_pieces, weighted_summary

Draws = Annotated[int, Between(16, 2**20)]
_DRAWS, _CONFIRMING_DRAWS = 4096, 16384
#: A weight under this many times the mean does not stand out.
_EVEN_WEIGHT = 3


@attrs.frozen(kw_only=True)
class ImportanceSampling(OptionGroup):
    """Pareto-smoothed importance sampling, with a Gaussian approximation as the proposal.

    Attributes:
        correct: Whether the smoothed weights correct the estimates. They always give `pareto_k`.
        importance_draws: The number of fixed draws, rounded up to a power of two. The default is
            4096, and 16384 to confirm a high k-hat where no weight stands out. Fewer are quicker,
            but do not reach the tails in which an approximation fails.
    """

    correct: bool = False
    importance_draws: Draws | None = None

    def approximate(
        self, fits: PosteriorFits, quantities: Mapping[str, Quantity], probabilities: FloatArray
    ) -> Approximation:
        """Each quantity under the best Gaussian, corrected if that is asked for, with k-hat."""
        posterior, q, positions = fits.posterior, fits.best, fits.positions
        dimension = posterior.model.dimension
        draws = draw_count(self.importance_draws or _DRAWS, dimension)
        weights, k_hat = pareto.smooth(_log_weights(posterior, q, positions, draws))
        draws_used = np.full(len(positions), float(draws))
        # k-hat ignores the weights' scale, so among nearly equal ones it can be high by chance.
        is_doubtful = (k_hat > pareto.MAX_K_HAT) & (draws * weights.max(axis=1) < _EVEN_WEIGHT)
        if self.importance_draws is None and is_doubtful.any():
            doubtful = np.flatnonzero(is_doubtful)
            more = draw_count(_CONFIRMING_DRAWS, dimension)
            log_weights = _log_weights(posterior, q.take(doubtful), positions[doubtful], more)
            _, k_hat[doubtful] = pareto.smooth(log_weights)
            draws_used[doubtful] = more

        summaries = {}
        if self.correct:
            points = q.transform(normal_points(draws, dimension))
            for name, quantity in quantities.items():
                values = quantity.at(posterior, points, positions)
                summaries[name] = weighted_summary(values, weights, probabilities)
        else:
            for name, quantity in quantities.items():
                summaries[name] = quantity.summary(posterior, q, positions, probabilities)

        status, limit = FitStatus(), pareto.reliable_below(draws)
        warning = f"Pareto k-hat is over {limit:.2g}: the approximation is unreliable"
        status.warn(k_hat > limit, warning)
        return Approximation(summaries, status, {"pareto_k": k_hat, "importance_draws": draws_used})


def _log_weights(
    posterior: LogPosterior, q: Gaussians, positions: IntArray, draws: int
) -> FloatArray:
    """log p - log q up to a constant, at fixed draws from q: `(replicates, draws)`."""
    normal = normal_points(draws, posterior.model.dimension)

    def log_p(replicates: slice) -> FloatArray:
        return posterior.at(q.take(replicates).transform(normal), positions[replicates])

    log_q: FloatArray = -0.5 * np.vecdot(normal, normal)
    return in_pieces(log_p, len(positions), normal.size) - log_q
