"""Covariates that determine a table's treatment or outcome, and so must not be taken by default.

Only exact relations count, and only where chance could hardly have made them: in a small table, or
with a category that has a level for nearly every row, one column often fits another by luck.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from simstudy.interfaces import Batch, BoolArray, FloatArray, InputError, IntArray

#: The chance of stopping a table whose covariates are all independent of the column judged.
_FALSE_ALARM = 1e-5
#: Bands of a number, such as low, middle and high, are at most this many.
_MOST_BANDS = 20
#: Numbers with more values than this for each of the other column's are no recoding of it.
_CODES_PER_VALUE = 2
#: With more rows alike, a column may only mark a small group that is extreme, such as one state.
_MOST_ALIKE = 0.95
#: Relations are first sought in this many rows, so that a wide table costs little.
_SCREENED_ROWS = 256
_MOST_SUMMANDS = 64
#: A sum is exact if its residuals are under this fraction of the spread, which allows for rounding.
_ROUNDING = 1e-3
#: An exact sum needs this many distinct rows for each term, and this many more.
_ROWS_PER_TERM, _SPARE_ROWS = 2, 10
#: A term with under this fraction of its sum of squares left is a sum of those already chosen.
_COLLINEAR = 1e-12


def refuse_leaks(table: Batch) -> None:
    """Raise `InputError` if covariates determine the treatment or the outcome of this table."""
    schema = table.schema
    if not schema.covariates:
        return
    names = np.array(schema.covariates)
    covariates = np.array([table[name][0] for name in schema.covariates])
    is_category = np.array([schema.columns[name].kind == "category" for name in names])
    for role in ("treatment", "outcome", "event"):
        if role not in schema.roles:
            continue
        target = table.role(role)[0]
        rows = _independent_rows(table, target)
        if len(rows) == 0 or target[rows[0]] == target[rows[-1]]:
            continue
        for columns, relation in _leaks(covariates[:, rows], is_category, target[rows]):
            quoted = ", ".join(f'"{name}"' for name in names[columns])
            raise InputError(
                f'{quoted} {relation} the {role} "{schema.role(role)}", and is a covariate only by '
                'default; list under "covariates:" the columns to adjust for',
                "covariates",
            )


def _independent_rows(table: Batch, target: FloatArray) -> IntArray:
    """The rows that have the target, in its order. Only one a cluster, if it is the cluster's."""
    rows = np.flatnonzero(~np.isnan(target))
    if "cluster" in table.schema.roles:
        clusters = table.role("cluster")[0, rows]
        _, firsts, cluster_of = np.unique(clusters, return_index=True, return_inverse=True)
        if np.array_equal(target[rows], target[rows[firsts]][cluster_of]):
            rows = rows[firsts]
    return rows[np.argsort(target[rows])]


def _leaks(
    covariates: FloatArray, is_category: BoolArray, target: FloatArray
) -> Iterator[tuple[list[int], str]]:
    """The positions of covariates, `(p, n)`, that leak a sorted target, `(n,)`, and how they do."""
    unlikely = math.log(_FALSE_ALARM / len(covariates))
    is_observed = ~np.isnan(covariates)
    for column in np.flatnonzero(~is_observed.all(axis=1)).tolist():
        if _log_chance_of_one_value(target, is_observed[column]) < unlikely:
            yield [column], "is missing for all but one value of"

    screened = _spread_rows(len(target))
    x = covariates[:, screened]
    y = np.where(np.isnan(x), np.nan, target[screened])
    for column in np.flatnonzero(_is_function(y, x, is_category)).tolist():
        rows = is_observed[column]
        if _log_chance(target[rows], covariates[column, rows], is_category[column]) < unlikely:
            yield [column], "determines"
    for column in np.flatnonzero(_is_function(x, y, np.False_)).tolist():
        rows = is_observed[column]
        values = covariates[column, rows]
        commonest = np.unique(values, return_counts=True)[1].max(initial=0)
        if commonest > _MOST_ALIKE * len(values):
            continue
        if _log_chance(values, target[rows], np.False_) < unlikely:
            yield [column], "is a threshold or a recoding of"

    numeric = np.flatnonzero(~is_category)
    if summands := _summands(covariates[numeric], target):
        yield numeric[summands].tolist(), "(as a weighted sum) determines"


def _spread_rows(count: int) -> IntArray:
    """Positions from the first of `count` rows to the last."""
    return np.linspace(0, count - 1, min(count, _SCREENED_ROWS)).round().astype(np.int64)


def _steps(y: FloatArray, x: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The changes in y and in x from row to row, in the order of x. Those at gaps are NaN."""
    order = np.argsort(x, axis=-1)
    y_steps = np.diff(np.take_along_axis(y, order, axis=-1))
    return y_steps, np.diff(np.take_along_axis(x, order, axis=-1))


def _is_monotone(steps: FloatArray) -> BoolArray:
    return np.asarray(~(steps > 0).any(axis=-1) | ~(steps < 0).any(axis=-1))


def _is_function(y: FloatArray, x: FloatArray, x_is_category: BoolArray | np.bool_) -> BoolArray:
    """Whether y is a recoding of x, bands of it, or rises or falls with it, on the last axis."""
    y_steps, x_steps = _steps(y, x)
    is_single_valued = ~((x_steps == 0) & (y_steps != 0)).any(axis=-1)
    x_values = 1 + (x_steps > 0).sum(axis=-1)
    y_values = 1 + (np.diff(np.sort(y)) > 0).sum(axis=-1)
    y_runs = 1 + (np.abs(y_steps) > 0).sum(axis=-1)

    is_recoding = x_values <= _CODES_PER_VALUE * y_values
    is_banded = y_runs == y_values
    is_simple = (y_values <= _MOST_BANDS) & (is_recoding | is_banded)
    return np.asarray(is_single_valued & (x_is_category | is_simple | _is_monotone(y_steps)))


def _log_chance(y: FloatArray, x: FloatArray, x_is_category: np.bool_) -> float:
    """The log of the chance that a shuffled y would be such a function of x; 0 if it is none.

    Say that y has K values and x has L. Of y's distinct shuffles, 2 are monotone, K! are bands,
    and at most K^L are recodings. Where L is large, the chance of a recoding is nearer to

        the product over x's values, each on m rows, of the sum over y's shares p of p^m
    """
    if len(y) < 2 or not _is_function(y, x, x_is_category):
        return 0.0
    y_counts, x_counts = (np.unique(values, return_counts=True)[1] for values in (y, x))
    log_shuffles = math.lgamma(len(y) + 1) - sum(math.lgamma(k + 1) for k in y_counts.tolist())
    y_steps, _ = _steps(y, x)
    if not x_is_category and _is_monotone(y_steps):
        return math.log(2) - log_shuffles
    if not x_is_category and np.count_nonzero(y_steps) < len(y_counts):
        return math.lgamma(len(y_counts) + 1) - log_shuffles
    log_recodings = len(x_counts) * math.log(len(y_counts))
    sizes, repeats = np.unique(x_counts, return_counts=True)
    log_single_valued = np.logaddexp.reduce(sizes[:, None] * np.log(y_counts / len(y)), axis=1)
    return min(log_recodings - log_shuffles, float(repeats @ log_single_valued))


def _log_chance_of_one_value(target: FloatArray, is_chosen: BoolArray) -> float:
    """The log of the chance that so many random rows all have their one value; 0 if they differ."""
    chosen = target[is_chosen]
    if len(chosen) == 0 or np.ptp(chosen) > 0:
        return 0.0
    drawn = np.arange(len(chosen))
    alike = np.count_nonzero(target == chosen[0])
    return float(np.log((alike - drawn) / (len(target) - drawn)).sum())


def _summands(covariates: FloatArray, target: FloatArray) -> list[int]:
    """The covariates of which the target is a weighted sum, if it is one."""
    columns, rows = _complete_block(~np.isnan(covariates))
    if len(columns) == 0:
        return []
    rows = rows[_spread_rows(len(rows))]
    tolerance = _ROUNDING * float(np.ptp(np.quantile(np.unique(target), [0.25, 0.75])))
    chosen = columns[_forward_selection(covariates[columns][:, rows], target[rows], tolerance)]
    if len(chosen) == 0:
        return []

    # Columns that were chosen on the way may have no part in the sum, and their gaps hide rows.
    chosen = chosen[_terms_of_sum(covariates[chosen], target, tolerance)]
    if len(chosen) == 0:
        return []
    return sorted(chosen[_terms_of_sum(covariates[chosen], target, tolerance)].tolist())


def _complete_block(is_observed: BoolArray) -> tuple[IntArray, IntArray]:
    """The columns with the fewest gaps that leave enough rows complete, and those rows."""
    columns = np.argsort(-is_observed.sum(axis=1), kind="stable")
    is_complete = np.logical_and.accumulate(is_observed[columns])
    enough = min(_SCREENED_ROWS, is_observed.shape[1] / 2)
    count = np.count_nonzero(is_complete.sum(axis=1) >= enough)
    if count == 0:
        return columns[:0], columns[:0]
    return columns[:count], np.flatnonzero(is_complete[count - 1])


def _forward_selection(x: FloatArray, y: FloatArray, tolerance: float) -> list[int]:
    """Rows of x, `(p, n)`, added by least squares until they fit y; none if they never do."""
    x, residuals = x - x.mean(axis=1, keepdims=True), y - y.mean()
    least_squares = _COLLINEAR * np.vecdot(x, x)
    squares = np.vecdot(x, x)  # Of the part of each row that those chosen do not explain.
    basis = np.empty((0, len(y)))
    chosen: list[int] = []
    while residuals.std() > tolerance:
        is_new = squares > least_squares
        if len(chosen) == min(_MOST_SUMMANDS, len(y) // _ROWS_PER_TERM) or not is_new.any():
            return []
        gain = (x @ residuals) ** 2 / np.where(is_new, squares, np.inf)
        chosen.append(int(np.where(is_new, gain, -1).argmax()))
        direction = x[chosen[-1]] - (basis @ x[chosen[-1]]) @ basis
        direction /= np.linalg.norm(direction)
        basis = np.vstack([basis, direction])
        residuals = residuals - (residuals @ direction) * direction
        squares = squares - (x @ direction) ** 2
    return chosen


def _terms_of_sum(x: FloatArray, y: FloatArray, tolerance: float) -> BoolArray:
    """Which rows of x, `(p, n)`, count in a sum that equals y on every complete row, if any do."""
    is_complete = ~np.isnan(x).any(axis=0)
    # Repeated rows are no more evidence than one.
    distinct = np.unique(np.vstack([y, x])[:, is_complete], axis=1)
    centred = distinct - distinct.mean(axis=1, keepdims=True)
    y, x = centred[0], centred[1:] / centred[1:].std(axis=1, keepdims=True)
    slopes = np.linalg.lstsq(x.T, y)[0]
    is_term = np.abs(slopes) > tolerance
    is_exact = (y - slopes @ x).std() <= tolerance
    # A rare event can be matched by a few rare covariates, so its commonest value is no evidence.
    informative_rows = len(y) - np.unique(y, return_counts=True)[1].max()
    is_beyond_chance = informative_rows >= _ROWS_PER_TERM * is_term.sum() + _SPARE_ROWS
    counted: BoolArray = is_term & is_exact & is_beyond_chance
    return counted
