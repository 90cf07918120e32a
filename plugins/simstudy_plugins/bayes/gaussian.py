"""Gaussian approximations, and the local optima at which they stand."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.interfaces import FitStatus, FloatArray, IntArray

#: Optima whose means and spreads agree to this fraction of a standard deviation are one.
_SAME_OPTIMUM = 0.02
#: Scores that agree to these decimals are tied, so that rounding never picks between equal optima.
_SCORE_DECIMALS = 9


@attrs.define
class Gaussians:
    """Several Gaussians on a model's coordinates.

    Attributes:
        mean: `(count, dimension)`.
        factor: `(count, dimension, dimension)`. The covariance is `factor @ factor.T`.
    """

    mean: FloatArray
    factor: FloatArray

    def transform(self, normal: FloatArray) -> FloatArray:
        """From standard normal `(draws, dimension)` to points, `(count, draws, dimension)`."""
        # Draws lie side by side in memory, as the log posterior reads them.
        points: FloatArray = self.factor @ normal.T
        points += self.mean[:, :, None]
        return points.mT

    def take(self, which: IntArray | slice) -> Gaussians:
        """Some of them."""
        return Gaussians(self.mean[which], self.factor[which])

    def copy(self) -> Gaussians:
        """The same, in arrays that may be changed."""
        return Gaussians(self.mean.copy(), self.factor.copy())

    @property
    def sd(self) -> FloatArray:
        """Each coordinate's standard deviation, `(count, dimension)`."""
        variance: FloatArray = np.vecdot(self.factor, self.factor)
        return np.sqrt(variance)

    @property
    def log_volume(self) -> FloatArray:
        """log |factor|, `(count,)`, which is the entropy up to a constant."""
        log_determinant: FloatArray = np.linalg.slogdet(self.factor).logabsdet
        return log_determinant


@attrs.frozen(eq=False)
class Optima:
    """Where each search ended. Search `r * starts + s` is replicate r's from its start s.

    Attributes:
        gaussians: One for each search.
        scores: `(searches,)`. Within a replicate, the higher is the better.
        status: The searches that failed.
        starts: The number of searches for each replicate.
    """

    gaussians: Gaussians
    scores: FloatArray
    status: FitStatus
    starts: int

    @property
    def positions(self) -> IntArray:
        """Each search's replicate, `(searches,)`."""
        return np.arange(len(self.scores)) // self.starts

    def ranking(self) -> IntArray:
        """`(replicates, starts)`: a search for each distinct optimum, best first, and then -1."""
        scores = self.scores.copy()
        scores[list(self.status.failures)] = -np.inf
        by_replicate = scores.reshape(-1, self.starts).round(_SCORE_DECIMALS)
        searches = np.argsort(-by_replicate, axis=1, kind="stable")
        searches += np.arange(len(searches))[:, None] * self.starts

        mean, sd = self.gaussians.mean[searches], self.gaussians.sd[searches]
        is_distinct = np.isfinite(scores[searches])
        for k in range(1, self.starts):
            distance = np.abs(mean[:, :k] - mean[:, k, None]) + np.abs(sd[:, :k] - sd[:, k, None])
            is_same = np.all(distance < _SAME_OPTIMUM * sd[:, :k], axis=2)
            is_distinct[:, k] &= ~is_same.any(axis=1)

        distinct_first = np.argsort(~is_distinct, axis=1, kind="stable")
        return np.take_along_axis(np.where(is_distinct, searches, -1), distinct_first, axis=1)
