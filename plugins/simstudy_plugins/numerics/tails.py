"""Importance sampling, for rare events and heavy tails.

All noise is a function of standard normal scores z. A proposal draws them from a mixture q, and a
point weighs p(z) / q(z). A quarter of the mixture is the law p itself, so no weight is above 4
(Hesterberg, 1995). Other parts are wider than the law, and the rest are moved to where the
integrand has its tails, by the cross-entropy method (Rubinstein, 1997).
"""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence

import attrs
import numpy as np

from simstudy.expressions import normal_cdf
from simstudy.interfaces import BoolArray, FloatArray, IntArray
from simstudy_plugins.numerics.noise import Kind, PopulationNoise

#: The mixture has 16 equal parts. In order: the law itself, the law with one score widened, the
#: law with every score widened, and those that are moved.
_PARTS = 16
_LAW_PARTS = 4
_ONE_WIDE_PARTS = 3
_ONE_WIDE_SD = 4.0
_ALL_WIDE_SDS = (1.5, 2.5)
_MOVED_PARTS = _PARTS - _LAW_PARTS - _ONE_WIDE_PARTS - len(_ALL_WIDE_SDS)
#: The standard deviation of the moved parts, before anything is known of where to move them.
_SURVEY_SD = 3.0
#: Beyond this score, a float cannot tell a uniform number from 1.
_LARGEST_UNIFORM_SCORE = 8.2
#: A point with a score beyond these is at the end of what can be integrated.
_OUTERMOST_SCORE: dict[Kind, float] = {"uniform": 7.5, "normal": 12.0}
#: Weights are flattened until this many points, or half of those in the tail, count.
_LEAST_EFFECTIVE_POINTS = 200
_FLATTENING = 0.7
_CLUSTERING_STEPS = 4
#: A centre's coordinate is shrunk by half when it is this many of its standard errors.
_SHRINKAGE = 1.5
#: Beyond a threshold a score varies little, so a part with this many points is narrowed in it.
_NARROW_SD = 0.6
_LEAST_POINTS_TO_NARROW = 10


@attrs.frozen(eq=False)
class Proposal:
    """A mixture of normal distributions for the scores.

    Attributes:
        centres: The means of its moved parts, `(parts, dimensions)`.
        sds: Their standard deviations, of the same shape.
    """

    centres: FloatArray
    sds: FloatArray

    @classmethod
    def wide(cls, dimensions: int) -> Proposal:
        """One that looks in every direction."""
        shape = (_MOVED_PARTS, dimensions)
        return cls(np.zeros(shape), np.full(shape, _SURVEY_SD))

    def draw(self, standard: FloatArray, offsets: FloatArray) -> FloatArray:
        """Its scores, from standard ones, `(dimensions, scramblings, points)`.

        Each part takes a run of the points. `offsets` are uniform, `(scramblings, 1)`.
        """
        scores = standard.copy()
        parts = np.split(scores, _PARTS, axis=-1)[_LAW_PARTS:]
        dimension = np.arange(len(scores))[:, None, None]
        for part in parts[:_ONE_WIDE_PARTS]:
            part[dimension == _systematic(len(scores), part.shape[-1], offsets)] *= _ONE_WIDE_SD
        for part, sd in zip(parts[_ONE_WIDE_PARTS:], _ALL_WIDE_SDS):
            part *= sd
        for part, centre, sds in zip(parts[-_MOVED_PARTS:], self.centres, self.sds):
            part *= sds[:, None, None]
            part += centre[:, None, None]
        return scores

    def log_weights(self, scores: FloatArray) -> FloatArray:
        """log p(z) / q(z), from `(dimensions, scramblings, points)` to the last two axes."""
        dimensions = len(scores)
        squares = scores**2
        length = squares.sum(axis=0)

        one_wide = _log_sum_exp(squares * (1 - _ONE_WIDE_SD**-2) / 2)
        log_ratios = [
            np.full(length.shape, math.log(_LAW_PARTS)),
            one_wide + math.log(_ONE_WIDE_PARTS / (dimensions * _ONE_WIDE_SD)),
            *(length * (1 - sd**-2) / 2 - dimensions * math.log(sd) for sd in _ALL_WIDE_SDS),
        ]
        # The sum of ((z - centre) / sd)**2 is expanded, so that its terms are matrix products.
        precisions = self.sds**-2
        distances = (
            np.tensordot(precisions, squares, axes=1)
            - 2 * np.tensordot(precisions * self.centres, scores, axes=1)
            + (precisions * self.centres**2).sum(axis=1)[:, None, None]
        )
        for distance, sds in zip(distances, self.sds):
            log_ratios.append((length - distance) / 2 - np.log(sds).sum())
        log_weights: FloatArray = math.log(_PARTS) - _log_sum_exp(np.array(log_ratios))
        return log_weights

    def adapted(self, noise: TailNoise, excesses: Sequence[FloatArray]) -> Proposal:
        """One that is centred on the tails. Each excess is an integrand's, `(1, points)`."""
        weights = np.zeros(noise.shape[1])
        for excess in excesses:
            in_tail = excess[0] > 0
            if in_tail.any():
                log_mass = noise.log_weights[0, in_tail] + np.log(excess[0, in_tail])
                weights[in_tail] += _flattened(log_mass)
        if not weights.any():
            return self
        points = noise.scores[:, 0, weights > 0].T
        return _fitted(points, weights[weights > 0])


class TailNoise(PopulationNoise):
    """Points from a `Proposal`, which stand for the law once they are weighted.

    Attributes:
        scores: The normal scores behind its noise, `(dimensions, scramblings, points)`.
        log_weights: Those of the points, `(scramblings, points)`.
        weights: The points' weights, whose mean is 1.
        is_outermost: Which points are at the end of what can be integrated.
        from_law: Which of a scrambling's points are drawn from the law itself.
    """

    is_extreme = True

    def __init__(self, proposal: Proposal, standard: FloatArray, seeds: range) -> None:
        super().__init__(len(seeds), standard.shape[-1])
        self.seeds = seeds
        self._offsets = np.array([np.random.default_rng([1, seed]).random(2) for seed in seeds])
        self.scores = proposal.draw(standard, self._offsets[:, :1])
        self.log_weights = proposal.log_weights(self.scores)
        self.weights: FloatArray = np.exp(self.log_weights)
        self.is_outermost: BoolArray = np.zeros(self.shape, dtype=bool)
        self.from_law = slice(self.shape[1] * _LAW_PARTS // _PARTS)

    def rows(self, count: int) -> IntArray:
        """A systematic sample of a table's rows, for each part of the mixture."""
        return np.tile(_systematic(count, self.shape[1] // _PARTS, self._offsets[:, 1:]), _PARTS)

    def repeated(self, laws: int) -> TailNoise:
        """The same points and weights over again for each of several laws."""
        noise = copy.copy(self)
        noise.laws = laws
        noise.shape = (laws * self.shape[0], self.shape[1])
        noise.by_name = {name: np.tile(x, (laws, 1)) for name, x in self.by_name.items()}
        noise._offsets = np.tile(self._offsets, (laws, 1))
        noise.scores = np.tile(self.scores, (laws, 1))
        noise.log_weights = np.tile(self.log_weights, (laws, 1))
        noise.weights = np.tile(self.weights, (laws, 1))
        noise.is_outermost = np.tile(self.is_outermost, (laws, 1))
        return noise

    def _new(self, kind: Kind, width: int) -> FloatArray:
        dimensions = self._next_dimensions(width)
        scores = self.scores[dimensions.start : dimensions.stop]
        self.is_outermost |= (np.abs(scores) > _OUTERMOST_SCORE[kind]).any(axis=0)
        if kind == "normal":
            return scores
        return normal_cdf(np.clip(scores, -_LARGEST_UNIFORM_SCORE, _LARGEST_UNIFORM_SCORE))


def survey_noise(proposal: Proposal, points: int, seed: int) -> TailNoise:
    """One row of random points from a proposal."""
    shape = (proposal.centres.shape[1], 1, points)
    standard = np.random.default_rng([2, seed]).standard_normal(shape)
    return TailNoise(proposal, standard, range(seed, seed + 1))


def _systematic(count: int, size: int, offsets: FloatArray) -> IntArray:
    """`size` evenly spaced positions among `count`, from each offset: `(scramblings, size)`."""
    return ((np.arange(size) / size + offsets) * count).astype(np.intp) % count


def _log_sum_exp(values: FloatArray) -> FloatArray:
    """Over the first axis."""
    largest = values.max(axis=0)
    total: FloatArray = largest + np.log(np.exp(values - largest).sum(axis=0))
    return total


def _effective_count(weights: FloatArray) -> float:
    return float(weights.sum() ** 2 / (weights**2).sum())


def _flattened(log_weights: FloatArray) -> FloatArray:
    """Weights that add up to 1, raised to a power at which enough of the points count."""
    log_weights = log_weights - log_weights.max()
    least = min(_LEAST_EFFECTIVE_POINTS, len(log_weights) / 2)
    while _effective_count(np.exp(log_weights)) < least:
        log_weights = log_weights * _FLATTENING
    weights: FloatArray = np.exp(log_weights)
    return weights / float(weights.sum())


def _fitted(points: FloatArray, weights: FloatArray) -> Proposal:
    """Weighted k-means of `(points, dimensions)`, with coordinates that may be noise shrunk."""
    rng = np.random.default_rng(0)
    centres = np.empty((_MOVED_PARTS, points.shape[1]))
    # Each start is likelier the further it is from those before, so that every tail gets one.
    distance = np.ones(len(points))
    for part in range(_MOVED_PARTS):
        chances = weights * distance if (weights * distance).any() else weights
        centres[part] = points[rng.choice(len(points), p=chances / chances.sum())]
        to_this = ((points - centres[part]) ** 2).sum(axis=1)
        distance = np.minimum(distance, to_this) if part else to_this

    sds = np.ones(centres.shape)
    for _ in range(_CLUSTERING_STEPS):
        nearest = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        for part in np.unique(nearest):
            its_weights = weights[nearest == part] / weights[nearest == part].sum()
            mean = its_weights @ points[nearest == part]
            variance = its_weights @ (points[nearest == part] - mean) ** 2
            is_threshold = (variance < _NARROW_SD**2) & (np.abs(mean) > 1)
            is_threshold &= _effective_count(its_weights) > _LEAST_POINTS_TO_NARROW
            sds[part] = np.where(is_threshold, _NARROW_SD, 1)
            noise_variance = _SHRINKAGE**2 / _effective_count(its_weights)
            centres[part] = mean * mean**2 / (mean**2 + noise_variance)
    return Proposal(centres, sds)
