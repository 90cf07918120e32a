"""The regression that trees are added to.

Trees follow a steep linear trend only slowly, and a GLM at once. Nor can they learn the effect of a
level that has too few rows to fill a leaf.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from simstudy.expressions import logit
from simstudy.interfaces import FloatArray, IntArray
from simstudy_plugins.learners.elastic_net import Lasso
from simstudy_plugins.learners.rowwise import Predictor
from simstudy_plugins.numerics.level_effects import level_effects

#: The trees go on from this fit, so a coarse choice of penalty will do.
_LASSO = Lasso(path_length=20)
#: Tukey's fences lie this many interquartile ranges beyond the quartiles.
_FENCE = 1.5
#: With fewer rows than this for each feature, a second term for each makes the lasso slow.
_ROWS_TO_ENTER_TWICE = 10
#: A category with more levels than this has shrunken effects, in place of indicators in the lasso.
_MOST_INDICATORS = 20


def mean_start(y: FloatArray, is_binary: bool) -> Predictor:
    """The linear predictor of the response's mean."""
    mean = y.mean()
    linear = logit(mean) if is_binary else mean
    return lambda new: np.full(len(new), linear)


def lasso_start(
    x: FloatArray, y: FloatArray, is_binary: bool, seed: int, levels: IntArray
) -> Predictor:
    """The linear predictor of a cross-validated lasso, and of the effects of large categories.

    The penalty keeps it sound with many features, or with separation. `levels`, `(p,)`, is the
    number of levels of each column of `x` that is a category's codes, and 0 for the rest.

    The lasso also gets each number's mean in each level of a large category (Mundlak, 1978), or
    else the number's slope would take up those effects of the levels that go with it.
    """
    is_number = levels == 0
    numbers = _without_tails(x[:, is_number])
    small = np.flatnonzero((levels > 0) & (levels <= _MOST_INDICATORS))
    large = np.flatnonzero(levels > _MOST_INDICATORS).tolist()
    means = {j: _level_means(numbers(x[:, is_number]), _codes(x, j), levels[j]) for j in large}

    def terms(rows: FloatArray) -> FloatArray:
        indicators = [rows[:, [j]] == np.arange(1, levels[j]) for j in small]
        of_levels = [means[j][_codes(rows, j)] for j in large]
        return np.hstack([numbers(rows[:, is_number]), *indicators, *of_levels])

    coefficients = _LASSO.coefficients(terms(x), y, is_binary, seed)
    effects: dict[int, FloatArray] = {}

    def linear_predictor(rows: FloatArray) -> FloatArray:
        linear: FloatArray = coefficients[0] + terms(rows) @ coefficients[1:]
        for j, of_levels in effects.items():
            linear += of_levels[_codes(rows, j)]
        return linear

    for j in large:
        effects[j] = level_effects(_codes(x, j), levels[j], y, linear_predictor(x), is_binary)
    return linear_predictor


def _codes(x: FloatArray, column: int) -> IntArray:
    return x[:, column].astype(np.intp)


def _level_means(numbers: FloatArray, codes: IntArray, count: int) -> FloatArray:
    """The means of `numbers`, `(n, q)`, in each level, `(count, q)`, or else in all the rows."""
    sums = np.zeros((count, numbers.shape[1]))
    np.add.at(sums, codes, numbers)
    sizes = np.bincount(codes, minlength=count)[:, None]
    return np.where(sizes > 0, sums / np.maximum(sizes, 1), numbers.mean(axis=0))


def _without_tails(x: FloatArray) -> Callable[[FloatArray], FloatArray]:
    """From rows of numbers, like those of `x`, `(n, q)`, to terms that have no tails.

    Trees cannot undo a wild extrapolation, so each number is held within Tukey's fences. Given rows
    enough, it enters again held within its outer deciles: then the lasso can let its effect level
    off.
    """
    least, low, lower, upper, high, most = np.quantile(x, [0, 0.1, 0.25, 0.75, 0.9, 1], axis=0)
    # The fences of a rare indicator would make it constant.
    reach = np.where(upper > lower, _FENCE * (upper - lower), np.inf)
    fences = np.maximum(lower - reach, least), np.minimum(upper + reach, most)
    has_tails = (low < high) & ((least < low) | (high < most))
    enters_twice = has_tails & (len(x) >= _ROWS_TO_ENTER_TWICE * np.count_nonzero(has_tails))

    return lambda rows: np.hstack([rows.clip(*fences), rows.clip(low, high)[:, enters_twice]])
