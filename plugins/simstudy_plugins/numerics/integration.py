"""Expectations under a law, by randomised quasi-Monte Carlo, with their standard errors.

A statistic is computed on several independent scramblings of Sobol's points, and the mean of those
values is the estimate. Each refinement takes eight times the points of the one before.

The scramblings' spread is not the whole error, since they can all miss the same thing:

- A rare event or a heavy tail. A survey of widely spread points looks for one, and if there is one
  the points are drawn towards it, and weighted (`tails`).
- A step between two points, or a tail beyond the last. Those errors are estimated from the
  integrand's values, and added (`averages`).

So the error is 0 only for a statistic that reads no noise.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, FloatArray, InputError, Value
from simstudy_plugins.numerics.averages import NO_FINITE_VALUE, Averager, Integrand
from simstudy_plugins.numerics.noise import PopulationNoise, SobolNoise
from simstudy_plugins.numerics.tails import Proposal, TailNoise, survey_noise

#: From some noise to a statistic of the units that it gives. That takes a way to average over
#: them, and gives `(scramblings, 1)`.
Statistic = Callable[[PopulationNoise], Callable[[Averager], FloatArray]]

_SCRAMBLINGS = 8
#: Weighted points give skewed values, whose spread takes more of them to measure.
_TAIL_SCRAMBLINGS = 16
#: The points of all the scramblings at first, and how many times more each refinement takes.
_FIRST_POINTS = 8192
_GROWTH = 8
#: One piece of noise holds at most this many numbers, unless it would have under 2**8 points.
_MOST_NUMBERS_HELD = 2**22
_LEAST_LOG2_POINTS = 8
#: The most laws that are integrated as one block. More would not fit in a processor's cache.
_MOST_LAWS_AT_ONCE = 16
#: With no tolerance to meet, refinement stops at this fraction of the integrand's standard
#: deviation, which is a tenth of the Monte Carlo error of ten million simulated rows.
_RELATIVE_ERROR = 3e-5
#: The most work in one refinement, in numbers of noise: by default, and to meet a tolerance.
_USUAL_WORK = 2**23
_MOST_WORK = 2**29
#: The further work of moving a point into the tails and weighting it.
_TAIL_COST = 16
#: An integrand has a tail if the survey finds a value this many times as far out as any before.
_TAIL_RATIO = 5
#: How often a proposal is moved towards the tails, and the points that it takes each time.
_ADAPTATIONS = 6
_ADAPTATION_POINTS = 4096
_SURVEY_POINTS = 2048
#: The relative error that rounding may leave in a sum.
_ROUNDING = 1e-14
#: Scramblings that agree this closely may be those of a value that can be proved.
_AGREEMENT = 1e-9


class Laws(Protocol):
    """Many laws that differ only in some numbers, with one statistic."""

    @property
    def count(self) -> int:
        """How many there are."""

    @property
    def may_stack(self) -> bool:
        """Whether `on_noise` takes several at once."""

    def exact(self, position: int) -> float | None:
        """One law's statistic, if it is known by reasoning."""

    def on_noise(
        self, positions: Sequence[int], noise: PopulationNoise
    ) -> Callable[[Averager], FloatArray]:
        """As a `Statistic`, of these laws, on noise that has as many."""


def without_rounding_error(value: float) -> Value:
    """An exact truth, less its last digits, so that 0.3 is not 0.30000000000000004."""
    if not math.isfinite(value):
        raise InputError(NO_FINITE_VALUE)
    return Value(float(f"{value:.14g}"), 0.0)


class _Evaluation(NamedTuple):
    """A statistic on one piece of noise: its `values`, `(scramblings, 1)`, and what it averaged."""

    noise: PopulationNoise
    of_average: Callable[[Averager], FloatArray]
    values: FloatArray
    integrands: list[Integrand]

    @classmethod
    def of(cls, statistic: Statistic, noise: PopulationNoise) -> _Evaluation:
        of_average = statistic(noise)
        average = Averager(noise)
        values = np.broadcast_to(of_average(average), (noise.shape[0], 1))
        return cls(noise, of_average, values, average.integrands)

    @property
    def by_law(self) -> FloatArray:
        """Its values, `(laws, scramblings)`."""
        return self.values.reshape(self.noise.laws, -1)

    @property
    def is_sparse(self) -> BoolArray:
        """For each law, whether too few of its points tell anything of some integrand."""
        is_sparse: BoolArray = np.asarray(~np.isfinite(self.by_law).all(axis=1))
        for integrand in self.integrands:
            is_sparse |= integrand.is_sparse
        return is_sparse

    @property
    def is_flat(self) -> BoolArray:
        """For each law, whether some integrand was not seen to vary."""
        is_flat = np.zeros(self.noise.laws, dtype=bool)
        for integrand in self.integrands:
            is_flat |= integrand.largest_influence == 0
        return is_flat

    def unresolved_errors(self) -> FloatArray:
        """For each law, the error that the scramblings may share, or NaN if it has no value.

        Each mean is moved by its own such error, which the statistic then carries through.
        """
        if len(self.integrands) == 1 and np.array_equal(self.values, self.integrands[0].means):
            return self.integrands[0].unresolved_error
        # A quantile moves only if a mean moves by a point of one scrambling.
        magnification = len(self.noise.seeds)
        moved = self.of_average(Averager(self.noise, nudge=magnification, earlier=self.integrands))
        changes = np.abs(moved - self.values).reshape(self.by_law.shape)
        is_finite = np.isfinite(changes)
        mean_change: FloatArray = changes.sum(axis=1, where=is_finite) / is_finite.sum(axis=1)
        return mean_change / magnification


@attrs.frozen
class Integrator:
    """Integrates over the noise of one law.

    Attributes:
        dimensions: How many numbers of noise the law takes for one individual.
        table_rows: The rows of a table that the law resamples, or 1. The number of points is a
            multiple of it, so that every row counts equally.
        cost: The work for one point, in the time that one number of noise takes.
        proposal: Where the points are drawn from, if not from the law itself.
    """

    dimensions: int
    table_rows: int = 1
    cost: int = 1
    proposal: Proposal | None = None

    @property
    def _work_per_point(self) -> int:
        work = max(self.dimensions, self.cost)
        return work if self.proposal is None else work + _TAIL_COST

    def noise(self, refinement: int) -> Iterator[PopulationNoise]:
        """Pieces of bounded size that together make 8192 * 8**refinement points or more."""
        scramblings = _SCRAMBLINGS if self.proposal is None else _TAIL_SCRAMBLINGS
        points_wanted = _FIRST_POINTS * _GROWTH**refinement // scramblings
        log2_points_held = int(math.log2(_MOST_NUMBERS_HELD / self._work_per_point))
        points_held = 2 ** max(_LEAST_LOG2_POINTS, log2_points_held)
        points = math.ceil(min(points_wanted, points_held) / self.table_rows) * self.table_rows
        # Where a scrambling cannot hold the points wanted, more scramblings make up for it.
        seeds = range(scramblings * math.ceil(points_wanted / points))
        seeds_per_piece = max(1, points_held // points)
        for first in seeds[::seeds_per_piece]:
            piece = SobolNoise(seeds[first : first + seeds_per_piece], points, self.dimensions)
            if self.proposal is None:
                yield piece
            else:
                yield TailNoise(self.proposal, piece.normal("all", self.dimensions), piece.seeds)

    def finest_within(self, work: int) -> int:
        """The last refinement that takes no more than this `work`, or else the first."""
        return max(int(math.log(work / (_FIRST_POINTS * self._work_per_point), _GROWTH)), 0)

    def integrate(self, statistic: Statistic, tolerance: float) -> Value:
        """The statistic under the law, refined until its standard error is within `tolerance`.

        It may stop short, at a limit on the work. The standard error then says so.

        Raises:
            InputError: If the statistic has no finite value, or a tail too heavy to integrate.
        """
        first = self._first_evaluation(statistic)
        if first.noise.dimensions_used == 0:
            return without_rounding_error(float(first.values.mean()))
        if self._has_tails(statistic, first):
            return self._towards_tails(statistic, first)._refine_in_tails(statistic, tolerance)

        error_of_one_point = first.unresolved_errors()[0] * math.prod(first.noise.shape)
        refinement = 0
        while True:
            values, points = self._scramblings(statistic, refinement, first)
            estimate = _estimate(values, error_of_one_point / points, points)
            if self._is_finished(estimate, first, refinement, tolerance):
                return estimate
            refinement += 1

    def suited_to(self, statistic: Statistic) -> Integrator:
        """Itself, or one whose points go towards this statistic's tails if it has any."""
        first = self._first_evaluation(statistic)
        if first.noise.dimensions_used == 0 or not self._has_tails(statistic, first):
            return self
        in_tails = self._towards_tails(statistic, first)
        # Only this many points show whether the tail is too heavy.
        in_tails._estimate_in_tails(statistic, refinement=1)
        return in_tails

    def integrate_each(self, laws: Laws, first_try: Integrator) -> list[Value]:
        """Many laws' statistics, each from 8192 points of `first_try`, which suits a typical one.

        One for which that leaves too few points where they matter gets a proposal of its own.
        Several may be computed as one block, which changes none of their values.
        """
        # Noise gives a name the same numbers every time, so that all can share it.
        pieces = list(first_try.noise(refinement=0))
        at_once = 1
        if laws.may_stack:
            room = _MOST_NUMBERS_HELD // (_FIRST_POINTS * first_try._work_per_point)
            at_once = max(min(room, _MOST_LAWS_AT_ONCE), 1)

        stacked = {1: pieces}
        estimates = []
        for start in range(0, laws.count, at_once):
            block = range(laws.count)[start : start + at_once]
            if len(block) not in stacked:
                stacked[len(block)] = [noise.repeated(len(block)) for noise in pieces]
            estimates += self._integrate_block(laws, block, stacked[len(block)])
        return estimates

    def _integrate_block(
        self, laws: Laws, block: range, pieces: list[PopulationNoise]
    ) -> list[Value]:
        evaluations = [_Evaluation.of(partial(laws.on_noise, block), noise) for noise in pieces]
        values = np.hstack([evaluation.by_law for evaluation in evaluations])
        points = sum(math.prod(noise.shape) for noise in pieces) // len(block)
        first = evaluations[0]
        errors, is_flat, is_sparse = first.unresolved_errors(), first.is_flat, first.is_sparse
        all_agree = np.ptp(values, axis=1) <= _AGREEMENT * np.maximum(np.abs(values[:, 0]), 1)
        may_be_exact = all_agree | is_flat | is_sparse

        def value_of(row: int) -> Value:
            if may_be_exact[row] and (exact := laws.exact(block[row])) is not None:
                return without_rounding_error(exact)
            statistic = partial(laws.on_noise, [block[row]])
            has_tails = is_sparse[row]
            if is_flat[row]:
                has_tails = self._has_tails(statistic, self._first_evaluation(statistic))
            if not has_tails:
                return _estimate(values[row], errors[row], points)
            in_tails = self._towards_tails(statistic, self._first_evaluation(statistic))
            return in_tails._estimate_in_tails(statistic, refinement=1)[0]

        return [value_of(row) for row in range(len(block))]

    def _first_evaluation(self, statistic: Statistic) -> _Evaluation:
        return _Evaluation.of(statistic, next(self.noise(refinement=0)))

    def _scramblings(
        self, statistic: Statistic, refinement: int, first: _Evaluation
    ) -> tuple[FloatArray, int]:
        """Each scrambling's value, and their number of points. `first` is not computed again."""
        values = []
        points = 0
        for noise in self.noise(refinement):
            is_first = (noise.seeds, noise.shape) == (first.noise.seeds, first.noise.shape)
            values.append(first.values if is_first else _Evaluation.of(statistic, noise).values)
            points += math.prod(noise.shape)
        return np.concatenate(values), points

    def _is_finished(
        self, estimate: Value, first: _Evaluation, refinement: int, tolerance: float
    ) -> bool:
        next_points = _FIRST_POINTS * _GROWTH ** (refinement + 1)
        next_work = next_points * self._work_per_point
        integrand_sd = first.integrands[-1].sd if first.integrands else 0.0
        is_enough = estimate.se <= _RELATIVE_ERROR * integrand_sd or next_work > _USUAL_WORK
        return bool(is_enough and estimate.se <= tolerance) or next_work > _MOST_WORK

    # Rare events and heavy tails.

    def _has_tails(self, statistic: Statistic, first: _Evaluation) -> bool:
        """Whether much of some integrand lies where the law's own points seldom or never go."""
        if first.is_sparse[0] or any(integrand.is_heavy for integrand in first.integrands):
            return True
        proposal = Proposal.wide(first.noise.dimensions_used)
        survey = _Evaluation.of(statistic, survey_noise(proposal, _SURVEY_POINTS, seed=0))
        return any(
            far.largest_influence[0] > _TAIL_RATIO * near.largest_influence[0]
            for near, far in zip(first.integrands, survey.integrands)
        )

    def _towards_tails(self, statistic: Statistic, first: _Evaluation) -> Integrator:
        """An integrator whose points go where the statistic's integrands have their tails."""
        dimensions = max(first.noise.dimensions_used, 1)
        proposal = Proposal.wide(dimensions)
        for seed in range(_ADAPTATIONS):
            noise = survey_noise(proposal, _ADAPTATION_POINTS, seed)
            integrands = _Evaluation.of(statistic, noise).integrands
            proposal = proposal.adapted(noise, [each.tail_excess() for each in integrands])
        return Integrator(dimensions, cost=self.cost, proposal=proposal)

    def _refine_in_tails(self, statistic: Statistic, tolerance: float) -> Value:
        refinement = 1
        while True:
            estimate, first = self._estimate_in_tails(statistic, refinement)
            if self._is_finished(estimate, first, refinement, tolerance):
                return estimate
            refinement += 1

    def _estimate_in_tails(
        self, statistic: Statistic, refinement: int
    ) -> tuple[Value, _Evaluation]:
        first = _Evaluation.of(statistic, next(self.noise(refinement)))
        for integrand in first.integrands:
            integrand.require_finite_mean()
        values, points = self._scramblings(statistic, refinement, first)
        return _estimate(values, first.unresolved_errors()[0], points), first


def _estimate(values: FloatArray, unresolved_error: float, points: int) -> Value:
    """The mean of the scramblings' values, with an error that is never 0."""
    # For so few numbers, Python's arithmetic is quicker than NumPy's.
    numbers = values.ravel().tolist()
    count, mean = len(numbers), sum(numbers) / len(numbers)
    if not math.isfinite(mean) or math.isnan(unresolved_error):
        raise InputError(NO_FINITE_VALUE)
    spread = math.dist(numbers, [mean] * count) / math.sqrt(count - 1)
    se = math.hypot(spread / math.sqrt(count), unresolved_error)
    if se <= _ROUNDING * abs(mean):
        # Nothing was seen to vary, but an event as rare as one point may have been missed.
        return Value(float(f"{mean:.14g}"), max(abs(mean), 1) / points)
    return Value(mean, se)
