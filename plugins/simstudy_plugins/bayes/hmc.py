"""The `hmc` estimator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated

import attrs
import numpy as np

from simstudy.interfaces import Between, FitStatus, FloatArray, InputError, IntArray
from simstudy_plugins.bayes.base import Approximation, Bayesian, PosteriorFits, Starts
from simstudy_plugins.bayes.chains import sample
from simstudy_plugins.bayes.density import LogPosterior
from simstudy_plugins.bayes.gaussian import Gaussians, Optima
from simstudy_plugins.bayes.mixing import mixing
from simstudy_plugins.bayes.model import Model, on_the_real_line
from simstudy_plugins.bayes.modes import modes_by_mass, starting_points
from simstudy_plugins.bayes.quantities import Quantity
from simstudy_plugins.bayes.summaries import Summary, joined, summary_of_draws

#: A fit fails beyond the first of each pair, and is warned of beyond the second.
_FAILING_R_HAT, _DOUBTFUL_R_HAT = 1.05, 1.01
_FAILING_SIZE, _DOUBTFUL_SIZE = 100, 400
#: The fraction of the transitions that may diverge.
_MOST_DIVERGENT = 0.01
#: No chain starts at a mode whose log mass is this far under the largest.
_NEGLIGIBLE_LOG_MASS = 5
_MAX_HALVINGS = 30
_BLOCK_SECONDS = 10
#: Replicates are sampled together until their draws hold this many numbers. One may hold more.
_NUMBERS_AT_ONCE = 10_000_000
_MOST_NUMBERS = 200_000_000


@attrs.frozen(kw_only=True)
class Hmc(Bayesian):
    """Hamiltonian Monte Carlo: the reference posterior, for any number of parameters.

    Rows carry `r_hat` and `effective_size`, each the worst over the parameters, and the number of
    `divergences`. Chains that have not mixed fail their fit.

    Attributes:
        model: The priors and the likelihood. A bounded parameter keeps its default representation.
        starts: How many points the search for modes starts from. The chains are shared among the
            modes that hold any mass, so that R-hat can show a failure to cross between them.
        draws: The number that each chain keeps, after a warm-up of a fifth as many, or 200.
        chains: The number of chains. They run side by side, so more chains cost less than longer
            ones.
    """

    model: Model = attrs.field(converter=on_the_real_line)
    starts: Starts = 5
    draws: Annotated[int, Between(20, 1_000_000)] = 1000
    chains: Annotated[int, Between(1, 1000)] = 8

    def __attrs_post_init__(self) -> None:
        if self._numbers_per_replicate > _MOST_NUMBERS:
            cause = f"draws times chains times parameters may be at most {_MOST_NUMBERS:,}"
            raise InputError(f"{cause}; ask for fewer", "draws")

    @property
    def _numbers_per_replicate(self) -> int:
        return self.chains * self.draws * self.model.dimension

    @property
    def block_seconds(self) -> float:
        """Thousands of leapfrog steps take about as long for a few replicates as for one."""
        return _BLOCK_SECONDS

    def optimise(self, posterior: LogPosterior, modes: Optima) -> Optima:
        """The modes, by their mass. A sampler needs none, and then begins at the central start."""
        return modes_by_mass(modes, starting_points(self.model, 1)[0])

    def approximate(
        self, fits: PosteriorFits, quantities: Mapping[str, Quantity], probabilities: FloatArray
    ) -> Approximation:
        """Each quantity over the draws of all of a replicate's chains."""
        summaries: dict[str, list[Summary]] = {name: [] for name in quantities}
        r_hat, effective_size, divergences = np.empty((3, len(fits.positions)))
        factors = fits.best.factor
        at_once = max(1, _NUMBERS_AT_ONCE // self._numbers_per_replicate)
        for first in range(0, len(fits.positions), at_once):
            replicates = slice(first, first + at_once)
            positions = fits.positions[replicates]
            rngs = fits.streams.take(positions).generators()
            modes = _modes_of_chains(fits.optima, fits.ranking[replicates], self.chains)
            starts = _starts(fits.posterior, positions, modes, rngs)
            points, divergences[replicates] = sample(
                fits.posterior, positions, starts, factors[replicates], self.draws, rngs
            )

            r_hat[replicates], effective_size[replicates] = _worst_mixing(points)
            pooled = points.reshape(len(positions), -1, self.model.dimension)
            for name, quantity in quantities.items():
                values = quantity.at(fits.posterior, pooled, positions)
                summaries[name].append(summary_of_draws(values, probabilities))

        return Approximation(
            {name: joined(pieces) for name, pieces in summaries.items()},
            _status(r_hat, effective_size, divergences / (self.chains * self.draws)),
            {"r_hat": r_hat, "effective_size": effective_size, "divergences": divergences},
        )


def _modes_of_chains(optima: Optima, ranking: IntArray, chains: int) -> Gaussians:
    """The weighty modes in turn, best first. Chain c of replicate r has number `r * chains + c`."""
    log_masses = optima.scores[ranking]
    is_weighty = (ranking >= 0) & (log_masses >= log_masses[:, :1] - _NEGLIGIBLE_LOG_MASS)
    turns = np.arange(chains) % is_weighty.sum(axis=1, keepdims=True)
    return optima.gaussians.take(np.take_along_axis(ranking, turns, axis=1).ravel())


def _starts(
    posterior: LogPosterior,
    positions: IntArray,
    modes: Gaussians,
    rngs: Sequence[np.random.Generator],
) -> FloatArray:
    """A draw from each chain's Gaussian, `(replicates, chains, dimension)`, inside the support."""
    dimension = posterior.model.dimension
    centres = modes.mean.reshape(len(positions), -1, dimension)
    normal = np.concatenate([rng.standard_normal(centres.shape[1:]) for rng in rngs])
    offsets = (modes.factor @ normal[..., None]).reshape(centres.shape)
    for _ in range(_MAX_HALVINGS):
        is_outside = posterior.at(centres + offsets, positions) == -np.inf
        if not is_outside.any():
            break
        offsets[is_outside] /= 2
    return centres + offsets


def _worst_mixing(points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The largest R-hat and the least effective size among each replicate's coordinates."""
    r_hat, effective_size = np.empty((2, len(points)))
    for replicate, draws in enumerate(points):
        by_coordinate = mixing(np.ascontiguousarray(draws.transpose(2, 0, 1)))
        r_hat[replicate] = by_coordinate.r_hat.max()
        effective_size[replicate] = by_coordinate.effective_size.min()
    return r_hat, effective_size


def _status(r_hat: FloatArray, effective_size: FloatArray, divergent: FloatArray) -> FitStatus:
    """`divergent` is the fraction of the transitions that diverged."""
    status = FitStatus()
    status.fail(
        divergent > _MOST_DIVERGENT,
        f"over {_MOST_DIVERGENT:.0%} of the transitions diverged; reparameterise the model",
    )
    unmixed = "the chains have not mixed"
    mend = 'raise "draws", or reparameterise the model'
    status.fail(~(r_hat <= _FAILING_R_HAT), f"{unmixed}: R-hat is over {_FAILING_R_HAT}; {mend}")
    status.fail(
        ~(effective_size >= _FAILING_SIZE),
        f"{unmixed}: the effective size is under {_FAILING_SIZE}; {mend}",
    )
    status.warn(divergent > 0, "some transitions diverged")
    status.warn(effective_size < _DOUBTFUL_SIZE, f"the effective size is under {_DOUBTFUL_SIZE}")
    status.warn(r_hat > _DOUBTFUL_R_HAT, f"R-hat is over {_DOUBTFUL_R_HAT}")
    return status
