"""Means over the points of a law, and what an integrand's values say of their own error."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, FloatArray, InputError
from simstudy_plugins.numerics.noise import PopulationNoise
from simstudy_plugins.numerics.tails import TailNoise

NO_FINITE_VALUE = "this estimand has no finite value under the law"
_TOO_HEAVY = (
    f"{NO_FINITE_VALUE}, or a tail too heavy to integrate; "
    'under "estimands:", declare its value, or another estimand such as a median()'
)

#: A law may be undefined with this chance, as `log(10 + normal())` is, since no sample shows it.
_NEGLIGIBLE_CHANCE = 1e-6
#: If values get this large, an infinite one among them is growth, and not rounding.
_OVERFLOWING = 1e100
#: Values that are this near their mean, relative to it, differ from it only by rounding.
_ROUNDING = 1e-12
#: An integrand is sparse if its effective number of points is under this fraction of them.
_LEAST_EFFECTIVE_FRACTION = 0.02
#: An integrand is partly flat if at least this fraction of its values are tied, and as many not.
_LEAST_PART = 0.01
#: An integrand's tail starts at this quantile of its influence under the law.
_TAIL_QUANTILE = 0.98
#: No more than this fraction of an integral may come from the outermost points.
_MOST_OUTERMOST = 0.05
#: The Pareto shape k of the terms is taken between these fractions of them, from the largest.
_SHAPE_FRACTIONS = np.array([1 / 4096, 1 / 1024, 1 / 256, 1 / 64])
_LEAST_POINTS_FOR_SHAPE = 2**15
#: Terms have no variance from k = 0.5, and no mean from k = 1. These leave room for k's error.
_HEAVY_SHAPE = 0.4
_LARGEST_SHAPE = 0.8


def weighted_mean(values: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """The mean along the last axis, which keeps a length of 1. Weights have the values' shape."""
    if weights is None:
        mean: FloatArray = np.atleast_2d(values).mean(axis=-1, keepdims=True)
        return mean
    total: FloatArray = (values * weights).sum(axis=-1, keepdims=True)
    total_weight: FloatArray = weights.sum(axis=-1, keepdims=True)
    return total / total_weight


@attrs.frozen(eq=False, slots=False)
class Integrand:
    """Values f to average with weights h, for E[h f] / E[h]. Each is `(scramblings, points)`.

    What it says of its error is for each of the noise's laws, `(laws,)`.
    """

    noise: PopulationNoise
    values: FloatArray
    weights: FloatArray | None

    @classmethod
    def where_defined(
        cls, noise: PopulationNoise, values: FloatArray, weights: FloatArray | None
    ) -> Integrand:
        """The integrand without any points, beyond a sample's reach, at which it is undefined."""
        if not isinstance(noise, TailNoise):
            return cls(noise, values, weights)
        if weights is None:
            weights = np.ones(noise.shape)
        is_defined = np.isfinite(values * weights)
        if is_defined.all():
            return cls(noise, values, weights)
        chance_undefined = (noise.weights * ~is_defined).reshape(noise.laws, -1).mean(axis=1)
        is_negligible = (chance_undefined < _NEGLIGIBLE_CHANCE)[:, None]
        is_left_out = is_negligible & ~is_defined.reshape(noise.laws, -1)
        sizes = np.where(is_defined, np.abs(values), 0).reshape(noise.laws, -1)
        if (sizes[is_left_out.any(axis=1)] > _OVERFLOWING).any():
            raise InputError(_TOO_HEAVY)
        is_kept = ~is_left_out.reshape(noise.shape)
        return cls(noise, np.where(is_kept, values, 0), np.where(is_kept, weights, 0))

    @cached_property
    def _all_weights(self) -> FloatArray | None:
        if isinstance(self.noise, TailNoise) and self.weights is not None:
            return self.weights * self.noise.weights
        return self.weights

    @cached_property
    def means(self) -> FloatArray:
        """The mean of each scrambling, `(scramblings, 1)`."""
        return weighted_mean(self.values, self._all_weights)

    def is_same_as(self, other: Integrand) -> bool:
        """Whether it has the same values and weights."""
        if self.weights is None or other.weights is None:
            has_same_weights = self.weights is other.weights
        else:
            has_same_weights = np.array_equal(self.weights, other.weights)
        return has_same_weights and np.array_equal(self.values, other.values)

    def _by_law(self, values: FloatArray) -> FloatArray:
        return values.reshape(self.noise.laws, -1)

    @cached_property
    def _influence(self) -> FloatArray:
        """h (f - mean) / E[h] at each point, or 0 where that is undefined: `(laws, points)`."""
        mean = self._by_law(self.means).mean(axis=1, keepdims=True)
        influence: FloatArray = self._by_law(self.values) - mean
        rounding = _ROUNDING * np.abs(mean)
        np.copyto(influence, 0, where=(influence <= rounding) & (influence >= -rounding))
        if self.weights is not None and self._all_weights is not None:
            mean_weight = self._by_law(self._all_weights).mean(axis=1, keepdims=True)
            influence *= self._by_law(self.weights) / mean_weight
        if not np.isfinite(mean).all():
            influence[~np.isfinite(influence)] = 0
        return influence

    @cached_property
    def _terms(self) -> FloatArray:
        """The influence times the points' weights. The error is that of their mean."""
        if isinstance(self.noise, TailNoise):
            return self._influence * self._by_law(self.noise.weights)
        return self._influence

    @property
    def sd(self) -> float:
        """The standard deviation of its terms."""
        return float(self._terms.std())

    @property
    def largest_influence(self) -> FloatArray:
        """How far from its mean it was seen to go."""
        largest: FloatArray = np.maximum(self._influence.max(axis=1), -self._influence.min(axis=1))
        return largest

    @property
    def is_sparse(self) -> BoolArray:
        """Whether a few points make most of its variation, as with a rare event or a heavy tail."""
        terms = self._terms
        mean_square = np.vecdot(terms, terms) / terms.shape[1]
        mean_size = np.abs(terms).mean(axis=1)
        is_sparse: BoolArray = mean_size**2 < _LEAST_EFFECTIVE_FRACTION * mean_square
        return is_sparse

    @property
    def is_heavy(self) -> bool:
        """Whether its largest values fall off like a power, as they do beside a pole."""
        return _pareto_shape(np.sort(np.abs(self._terms), axis=None)[::-1]) > _HEAVY_SHAPE

    def tail_excess(self) -> FloatArray:
        """How far each point's influence exceeds what is usual under the law, or 0."""
        assert isinstance(self.noise, TailNoise)
        sizes = np.abs(self._influence).reshape(self.noise.shape)
        usual = np.quantile(sizes[:, self.noise.from_law], _TAIL_QUANTILE)
        excess: FloatArray = np.maximum(sizes - usual, 0)
        return excess

    @cached_property
    def unresolved_error(self) -> FloatArray:
        """The error of its mean that the spread of the scramblings may not show.

        It is that of two points on the wrong side of its largest step, and of what may lie beyond
        the outermost points and beyond the largest term.
        """
        error: FloatArray = 2 * self._largest_step() / self._terms.shape[1] + self._outermost_mass
        shape = min(self._pareto_shape, _LARGEST_SHAPE)
        if shape > _HEAVY_SHAPE:
            rank = int(self._terms.size * _SHAPE_FRACTIONS[1])
            largest_expected = self._descending_terms[rank] * rank**shape
            error += largest_expected * shape / (1 - shape) / self._terms.size
        return error

    @np.errstate(over="ignore", invalid="ignore")
    def _largest_step(self) -> FloatArray:
        """The widest gap among its sorted terms, unless a step could hide among them."""
        # Single precision sorts twice as quickly, and serves unless it merges terms or overflows.
        terms = self._terms.astype(np.float32)
        terms.sort()
        gaps = np.diff(terms)
        steps: FloatArray = gaps.max(axis=1).astype(float)
        ties = np.array([np.count_nonzero(is_tied) for is_tied in gaps == 0])
        for law in np.flatnonzero((ties > _LEAST_PART * gaps.shape[1]) | ~np.isfinite(steps)):
            steps[law] = _largest_step_among_ties(np.sort(self._terms[law]))
        return steps

    def require_finite_mean(self) -> None:
        """Raise `InputError` if its integral does not settle as the points go further out."""
        mass = np.abs(self._terms).mean()
        is_far_out = self._outermost_mass[0] > _MOST_OUTERMOST * mass
        if is_far_out or self._pareto_shape > _LARGEST_SHAPE:
            raise InputError(_TOO_HEAVY)

    @cached_property
    def _outermost_mass(self) -> FloatArray:
        if not isinstance(self.noise, TailNoise):
            return np.zeros(self.noise.laws)
        # Every law has the same points.
        outermost = np.flatnonzero(self.noise.is_outermost[: len(self.noise.seeds)])
        weights = self._by_law(self.noise.weights)[0, outermost]
        sizes = np.abs(self._influence.take(outermost, axis=1)) * weights
        mass: FloatArray = sizes.sum(axis=1) / self._influence.shape[1]
        return mass

    @cached_property
    def _sizes(self) -> FloatArray:
        """|h (f - median)| / E[h]. It is not about the mean, which a heavy tail throws far off."""
        assert isinstance(self.noise, TailNoise) and self.weights is not None
        median = np.median(self.values[:, self.noise.from_law])
        sizes: FloatArray = np.abs((self.values - median) * self.weights)
        return sizes / float((self.weights * self.noise.weights).mean())

    @cached_property
    def _descending_terms(self) -> FloatArray:
        assert isinstance(self.noise, TailNoise)
        return np.sort(self._sizes * self.noise.weights, axis=None)[::-1]

    @cached_property
    def _pareto_shape(self) -> float:
        """That of its terms, unless it is only the points' weights that make them heavy."""
        # Laws that are integrated together have too few points each.
        if not isinstance(self.noise, TailNoise) or self._terms.shape[1] < _LEAST_POINTS_FOR_SHAPE:
            return 0.0
        descending_sizes = np.sort(self._sizes, axis=None)[::-1]
        return min(_pareto_shape(self._descending_terms), _pareto_shape(descending_sizes))


def _largest_step_among_ties(terms: FloatArray) -> float:
    """The largest step that an integrand with these sorted terms may take.

    Where it is flat in part and varies elsewhere, as it is among the rows that are kept, it may
    jump from the flat part to any of its other values.
    """
    gaps = np.diff(terms)
    is_tied = gaps == 0
    is_untied = ~(is_tied[:-1] | is_tied[1:])
    if is_tied.mean() > _LEAST_PART and is_untied.mean() > _LEAST_PART:
        flat_values = terms[1:][is_tied]
        return float(max(terms[-1] - flat_values[0], flat_values[-1] - terms[0]))
    return float(gaps.max())


def _pareto_shape(descending: FloatArray) -> float:
    """k, where the value of rank r is like r**-k: the median of three, as a step spoils one."""
    sizes = descending[(descending.size * _SHAPE_FRACTIONS).astype(np.intp)]
    if sizes[-1] == 0:
        return 0.0
    return float(np.median(-np.diff(np.log(sizes)) / np.diff(np.log(_SHAPE_FRACTIONS))))


@attrs.frozen
class Averager:
    """Takes means over the points of each scrambling, and keeps what it averaged.

    Attributes:
        noise: The points.
        weights: A weight that each point always has, such as the size of its cluster.
        nudge: Each mean is moved up or down by this many times its unresolved error.
        integrands: What it has averaged, in order. Those from `weighted_by` share the list.
        earlier: Those of an earlier pass, which serve again wherever they are the same.
    """

    noise: PopulationNoise
    weights: FloatArray | None = None
    nudge: float = 0.0
    integrands: list[Integrand] = attrs.field(factory=list)
    earlier: Sequence[Integrand] = ()

    def weighted_by(self, weights: FloatArray | None) -> Averager:
        """The same, with these weights in place of its own."""
        return attrs.evolve(self, weights=weights)

    def __call__(self, values: FloatArray, weights: FloatArray | None = None) -> FloatArray:
        """From `(scramblings, points)` to `(scramblings, 1)`. `weights` multiply its own."""
        if np.ndim(values) > 2:
            return np.array([self(element, weights) for element in values])
        if weights is None:
            weights = self.weights
        elif self.weights is not None:
            weights = self.weights * weights
        if weights is not None:
            weights = np.broadcast_to(weights, self.noise.shape)

        values = np.broadcast_to(values, self.noise.shape)
        integrand = Integrand.where_defined(self.noise, values, weights)
        position = len(self.integrands)
        if position < len(self.earlier) and integrand.is_same_as(self.earlier[position]):
            integrand = self.earlier[position]
        self.integrands.append(integrand)
        if not self.nudge:
            return integrand.means
        shifts = self.nudge * integrand.unresolved_error[:, None] * self._signs()
        return integrand.means + shifts.reshape(-1, 1)

    def _signs(self) -> FloatArray:
        """1 or -1 for each scrambling. Successive means get orthogonal ones, so none cancel."""
        seeds = np.array(self.noise.seeds)
        pattern = len(self.integrands) % 7 + 1
        signs: FloatArray = np.power(-1.0, np.bitwise_count(seeds & pattern))
        return signs
