"""The `modal`, `laplace` and `variational` estimators."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import attrs
import numpy as np

from simstudy.interfaces import FitStatus, FloatArray
from simstudy_plugins.bayes.base import Approximation, Bayesian, PosteriorFits
from simstudy_plugins.bayes.density import LogPosterior
from simstudy_plugins.bayes.divergences import (
    minimise_forward_kl,
    minimise_reverse_kl,
    mixture_moments,
)
from simstudy_plugins.bayes.gaussian import Gaussians, Optima
from simstudy_plugins.bayes.importance import Draws, ImportanceSampling
from simstudy_plugins.bayes.modes import starting_points
from simstudy_plugins.bayes.quantities import Quantity
from simstudy_plugins.bayes.summaries import Summary


@attrs.frozen(kw_only=True)
class Modal(Bayesian):
    """Each expression at the posterior's mode. A point mass has no spread, so none is given."""

    def approximate(
        self, fits: PosteriorFits, quantities: Mapping[str, Quantity], probabilities: FloatArray
    ) -> Approximation:
        """Each quantity at the highest mode."""
        modes = fits.best.mean[:, None]
        no_sd = np.full(len(modes), np.nan)
        no_quantiles = np.full((len(modes), len(probabilities)), np.nan)
        summaries = {}
        for name, quantity in quantities.items():
            value = quantity.at(fits.posterior, modes, fits.positions)[:, 0]
            summaries[name] = Summary(value, no_sd, no_quantiles)
        return Approximation(summaries)


@attrs.frozen(kw_only=True)
class Laplace(Bayesian):
    """The Gaussian at the mode whose precision is the Hessian of minus the log posterior.

    Rows carry `pareto_k`, which says how far it can be trusted (Vehtari et al., 2024).

    Attributes:
        importance: How the Gaussian is checked, and whether it is corrected.
    """

    importance: ImportanceSampling = ImportanceSampling()

    def approximate(
        self, fits: PosteriorFits, quantities: Mapping[str, Quantity], probabilities: FloatArray
    ) -> Approximation:
        """Each quantity under the Gaussian at the highest mode."""
        return self.importance.approximate(fits, quantities, probabilities)


@attrs.frozen(kw_only=True)
class Variational(Bayesian):
    """The Gaussian of a `family` that minimises a `divergence` from the posterior.

    It is fitted on fixed, antithetic draws until it stops moving. Rows carry `pareto_k`, which says
    how far it can be trusted (Yao, Vehtari, Simpson and Gelman, 2018).

    Attributes:
        importance: How the Gaussian is checked, and whether it is corrected.
        family: Independent coordinates (`mean_field`), or any covariance (`full_rank`).
        divergence: `reverse_kl` is KL(q || p), whose minimum maximises the evidence lower bound.
            `forward_kl` is KL(p || q), whose minimum matches the posterior's moments.
        draws: The number of fixed draws, rounded up to a power of two. The default is 128 for
            `reverse_kl` (256 for up to three parameters), and 2048 for `forward_kl`.
    """

    importance: ImportanceSampling = ImportanceSampling()
    family: Literal["mean_field", "full_rank"] = "mean_field"
    divergence: Literal["reverse_kl", "forward_kl"] = "reverse_kl"
    draws: Draws | None = None

    def optimise(self, posterior: LogPosterior, modes: Optima) -> Optima:
        """Minimise the divergence, from Laplace's Gaussians."""
        start, positions = self._first_gaussians(modes), modes.positions
        is_full_rank = self.family == "full_rank"
        if self.divergence == "reverse_kl":
            q, scores, has_converged = minimise_reverse_kl(
                posterior, positions, start, is_full_rank, self.draws
            )
        else:
            # There is one optimum, which must cover every mode that the starts found.
            covering = mixture_moments(start, self.starts)
            q, has_converged = minimise_forward_kl(
                posterior, np.arange(len(posterior.batch)), covering, is_full_rank, self.draws
            )
            q, has_converged = q.take(positions), has_converged[positions]
            scores = np.zeros(len(positions))
        status = FitStatus()
        status.fail(~has_converged, "the variational optimisation did not converge")
        return Optima(q, scores, status, self.starts)

    def _first_gaussians(self, modes: Optima) -> Gaussians:
        """Laplace's, or a standard one at the start: a variational optimum needs no mode."""
        gaussians = modes.gaussians.copy()
        if modes.status.failures:
            failed = np.array(list(modes.status.failures))
            gaussians.mean[failed] = starting_points(self.model, self.starts)[failed % self.starts]
            gaussians.factor[failed] = np.eye(self.model.dimension)
        return gaussians

    def approximate(
        self, fits: PosteriorFits, quantities: Mapping[str, Quantity], probabilities: FloatArray
    ) -> Approximation:
        """Each quantity under the Gaussian with the least divergence."""
        return self.importance.approximate(fits, quantities, probabilities)
