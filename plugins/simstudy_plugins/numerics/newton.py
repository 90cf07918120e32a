"""Newton's method for a block of regressions: logistic, Poisson, or any other `Objective`.

Each replicate's result is taken when its own fit ends, so none affects another's. A matrix that is
given here as `(replicates, p, p)` has whatever form its design keeps it in.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

import attrs
import numpy as np

from simstudy.interfaces import BoolArray, FloatArray, IntArray
from simstudy_plugins.numerics.category_design import AnyDesign
from simstudy_plugins.numerics.design import single_precision
from simstudy_plugins.numerics.families import Family, inverse_link, variance_function

_MOST_STEPS = 80
# A step's length is the root mean square change that it makes in the linear predictor.
#: A step this short ends a fit. It is still taken, so the error left is about its square.
_CONVERGED = 1e-6
#: A step shorter than this cannot overshoot, so the likelihood is not checked after it.
_SAFE_STEP = 0.1
_LONGEST_STEP = 20
#: The information along a step, for each row, under which it has vanished.
_VANISHED = 1e-9
#: A relative fall in the log-likelihood that rounding could explain.
_ROUNDING = 1e-10
#: After a step this short, one more is likely to end the fit; after this one, two more.
_ONE_STEP_LEFT, _TWO_STEPS_LEFT = 2e-3, 0.1
#: A search that takes more steps than this may be following separation, and is discarded.
_MOST_SEARCH_STEPS = 8
#: Copying the replicates that go on pays once they are no more than this fraction of the block.
_WORTH_COPYING = 0.75


class Evaluation(NamedTuple):
    """A log-likelihood at some coefficients.

    Attributes:
        score: `(replicates, p)`.
        information: `(replicates, p, p)`.
        value: Computes the log-likelihood itself, `(replicates,)`, which few steps need.
    """

    score: FloatArray
    information: FloatArray
    value: Callable[[], FloatArray]


class Objective(Protocol):
    """The log-likelihood of each replicate of a block, as `maximise` needs it."""

    @property
    def design(self) -> AnyDesign:
        """X."""

    @property
    def gram(self) -> FloatArray:
        """The matrix by which a step's length is measured, `(replicates, p, p)`."""

    @property
    def null(self) -> FloatArray | None:
        """The projection on the information's null space, `(replicates, p, p)`, if it has one."""

    def at(self, coefficients: FloatArray, /) -> Evaluation:
        """Its derivatives and value at coefficients, `(replicates, p)`."""

    def take(self, which: BoolArray) -> Objective:
        """That of some of the replicates."""


@attrs.frozen(eq=False)
class Likelihood:
    """The log-likelihood, sum of w (y eta - b(eta)), where eta = X beta + offset.

    b is the family's cumulant function. An array whose first axis has length 1 serves every
    replicate.

    Attributes:
        design: X.
        response: y, `(replicates, n)`.
        family: `logistic` or `poisson`.
        weights: w, `(replicates, n)`. None means ones.
        offset: `(replicates, n)`. None means zeros.
        null: The projection on the null space of X'WX, `(replicates, p, p)`, if it has one.
    """

    design: AnyDesign
    response: FloatArray
    family: Family
    weights: FloatArray | None = None
    offset: FloatArray | None = None
    null: FloatArray | None = None

    @property
    def gram(self) -> FloatArray:
        """X'X, by which a step's length is measured, `(replicates, p, p)`."""
        return self.design.gram

    def predict(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The linear predictor eta and the mean mu, each `(replicates, n)`."""
        linear = self.design.linear_predictor(coefficients)
        if self.offset is not None:
            linear += self.offset
        return linear, inverse_link(self.family, linear)

    def value(self, linear: FloatArray, mean: FloatArray) -> FloatArray:
        """The log-likelihood, `(replicates,)`."""
        terms = self.response * linear
        if self.family == "logistic":
            terms -= linear - np.log(mean)  # This is log(1 + exp(eta)), with no new exponential.
        else:
            terms -= mean
        if self.weights is None:
            total: FloatArray = terms.sum(axis=1)
        else:
            total = np.vecdot(terms, self.weights)
        return total

    def derivatives(self, mean: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The score X'W(y - mu), `(replicates, p)`, and the information X'WV(mu)X."""
        residual = self.response - mean
        variance = variance_function(self.family, mean)
        if self.weights is not None:
            residual *= self.weights
            variance = variance * self.weights
        return self.design.cross_product(residual), self.design.weighted_gram(variance)

    def at(self, coefficients: FloatArray) -> Evaluation:
        """The derivatives and the value at coefficients, `(replicates, p)`."""
        linear, mean = self.predict(coefficients)
        score, information = self.derivatives(mean)
        return Evaluation(score, information, lambda: self.value(linear, mean))

    def in_single_precision(self) -> Likelihood:
        """The same to seven digits, which halves the cost of a step."""
        return attrs.evolve(
            self,
            design=self.design.in_single_precision,
            response=single_precision(self.response),
            weights=None if self.weights is None else single_precision(self.weights),
            offset=None if self.offset is None else single_precision(self.offset),
        )

    def take(self, which: BoolArray | IntArray) -> Likelihood:
        """The likelihood of some of the replicates."""

        def part(values: FloatArray) -> FloatArray:
            return values if len(values) == 1 else values[which]

        return type(self)(
            self.design.take(which),
            part(self.response),
            self.family,
            None if self.weights is None else part(self.weights),
            None if self.offset is None else part(self.offset),
            None if self.null is None else part(self.null),
        )


@attrs.frozen(eq=False)
class Iterate:
    """Where Newton's method stands.

    Attributes:
        coefficients: `(replicates, p)`.
        step: The step that led to them, `(replicates, p)`.
        to_beat: The log-likelihood before that step, or -inf if it was safe, `(replicates,)`.
    """

    coefficients: FloatArray
    step: FloatArray
    to_beat: FloatArray

    def take(self, which: BoolArray) -> Iterate:
        """The iterates of some of the replicates."""
        return Iterate(self.coefficients[which], self.step[which], self.to_beat[which])


@attrs.frozen(eq=False, slots=False)
class Solution:
    """How each replicate's fit ended.

    Attributes:
        design: X.
        coefficients: `(replicates, p)`.
        last_step: `(replicates, p)`. Under separation, it points to the maximum.
        information: Before the last step, `(replicates, p, p)`.
        null: The projection on its null space, of the same shape, if it has one.
        is_converged: Whether the maximum was reached, `(replicates,)`.
        is_separated: Whether the maximum lies at infinity, `(replicates,)`.
    """

    design: AnyDesign
    coefficients: FloatArray
    last_step: FloatArray
    information: FloatArray
    null: FloatArray | None
    is_converged: BoolArray
    is_separated: BoolArray

    @cached_property
    def inverse(self) -> FloatArray:
        """That of the information, `(replicates, p, p)`."""
        return self.design.inverted(self.information, self.null)


def nearer_start(likelihood: Likelihood, start: Iterate, gives_errors: bool) -> Iterate:
    """A start for `maximise` that is near the maximum, where that is easily found.

    Newton's method corrects its own errors, so its early steps need no more than single precision.
    One step in double precision removes their rounding from the coefficients, and a second from
    the information, which matters if the fit `gives_errors`.

    A replicate keeps `start` if the steps do not soon settle, or if its information is singular,
    since no later step would then undo the rounding.
    """
    if gives_errors:
        first, last_step = start, _TWO_STEPS_LEFT
    else:  # Any path will do, so the start is spared its test of the likelihood.
        first = attrs.evolve(start, to_beat=np.full(len(start.to_beat), -np.inf))
        last_step = _ONE_STEP_LEFT
    with np.errstate(all="ignore"):
        search = maximise(likelihood.in_single_precision(), first, last_step, _MOST_SEARCH_STEPS)
    is_near = search.is_converged
    if likelihood.null is not None:
        is_near = is_near & ~likelihood.null.any(axis=(1, 2))
    return Iterate(
        coefficients=np.where(is_near[:, None], search.coefficients, start.coefficients),
        step=start.step,
        to_beat=np.where(is_near, -np.inf, start.to_beat),
    )


def maximise(
    likelihood: Objective,
    iterate: Iterate,
    tolerance: float = _CONVERGED,
    most_steps: int = _MOST_STEPS,
) -> Solution:
    """Take Newton steps from `iterate` until each replicate converges, separates or gives up.

    A fit has converged once it has taken a step that is shorter than `tolerance`.
    """
    replicates, p = iterate.coefficients.shape
    solution = Solution(
        design=likelihood.design,
        coefficients=np.empty((replicates, p)),
        last_step=np.empty((replicates, p)),
        information=np.empty((replicates, *likelihood.gram.shape[1:])),
        null=likelihood.null,
        is_converged=np.zeros(replicates, dtype=bool),
        is_separated=np.zeros(replicates, dtype=bool),
    )
    positions = np.arange(replicates)
    is_running = np.ones(replicates, dtype=bool)
    for steps_taken in range(1, most_steps + 1):
        evaluation = likelihood.at(iterate.coefficients)
        newton = _NewtonStep.at(likelihood, evaluation)
        has_overshot, to_beat = _check_ascent(likelihood, evaluation, iterate.to_beat, newton)
        iterate = _advance(iterate, newton, has_overshot, to_beat)

        is_converged = ~has_overshot & (newton.squared_length < tolerance**2)
        is_separated = ~has_overshot & ~is_converged & newton.is_flat
        is_done = is_converged | is_separated | ~np.isfinite(newton.squared_length)
        is_done = is_running & (is_done | (steps_taken == most_steps))
        if not is_done.any():
            continue

        leaving = positions[is_done]
        solution.coefficients[leaving] = iterate.coefficients[is_done]
        solution.last_step[leaving] = iterate.step[is_done]
        solution.information[leaving] = evaluation.information[is_done]
        solution.is_converged[leaving] = is_converged[is_done]
        solution.is_separated[leaving] = is_separated[is_done]
        is_running &= ~is_done
        if not is_running.any():
            break
        if np.count_nonzero(is_running) <= _WORTH_COPYING * len(positions):
            iterate = iterate.take(is_running)
            likelihood = likelihood.take(is_running)
            positions = positions[is_running]
            is_running = is_running[is_running]
    return solution


@attrs.frozen(eq=False)
class _NewtonStep:
    """The full step, which is the inverse information times the score.

    Attributes:
        step: `(replicates, p)`.
        squared_length: The mean square change in the linear predictor, `(replicates,)`.
        is_flat: Whether the information along the step has vanished, `(replicates,)`. Steps that
            go on in such a direction are the sign of separation.
    """

    step: FloatArray
    squared_length: FloatArray
    is_flat: BoolArray

    @classmethod
    def at(cls, likelihood: Objective, evaluation: Evaluation) -> _NewtonStep:
        design, n = likelihood.design, likelihood.design.sizes
        score, information, _ = evaluation
        step = design.solved(information, score, likelihood.null)
        squared_length = np.vecdot(design.gram_times(likelihood.gram, step), step) / n
        decrement = np.vecdot(step, score)
        return cls(step, squared_length, decrement < _VANISHED * n * squared_length)


def _check_ascent(
    likelihood: Objective, evaluation: Evaluation, to_beat: FloatArray, newton: _NewtonStep
) -> tuple[BoolArray, FloatArray]:
    """Whether the last step lowered the likelihood, and the value that the next one must beat.

    A long step can overshoot, as in TMLE's fluctuation. The likelihood costs a logarithm a row, so
    it is computed only around long steps.
    """
    is_long = newton.squared_length > _SAFE_STEP**2
    if not is_long.any() and not (to_beat > -np.inf).any():
        return np.zeros(len(to_beat), dtype=bool), to_beat
    value = evaluation.value()
    n = likelihood.design.sizes
    has_overshot = value < to_beat - _ROUNDING * (np.abs(to_beat) + n)
    after_ascent = np.where(is_long, value, -np.inf)
    return has_overshot, np.where(has_overshot, to_beat, after_ascent)


def _advance(
    iterate: Iterate, newton: _NewtonStep, has_overshot: BoolArray, to_beat: FloatArray
) -> Iterate:
    """Take Newton's step, cut to the longest allowed, or go back half of a step that overshot."""
    length = np.sqrt(newton.squared_length + 1e-300)  # A step may be exactly 0.
    step = newton.step * np.minimum(1, _LONGEST_STEP / length)[:, None]
    coefficients = iterate.coefficients + step
    if has_overshot.any():
        step[has_overshot] = iterate.step[has_overshot] / 2
        coefficients[has_overshot] = iterate.coefficients[has_overshot] - step[has_overshot]
    return Iterate(coefficients, step, to_beat)
