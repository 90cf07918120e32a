"""Covariates that determine one another. A network would only approximate these rules.

A derived column is wholly a function of others, and is computed, not learnt. A forcing rule
settles a column in some rows only. The classes' fields are the keys of the stored format.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np

from simstudy.interfaces import Batch, BoolArray, Column, FloatArray, IntArray
from simstudy_plugins.generators.learned.marginal import Marginal, decimals_of, rounded

#: A rule is believed only if its log-probability by chance is under this. A lookup replaces a
#: whole network, so it needs more evidence.
_FORCING_LOG_CHANCE, _LOOKUP_LOG_CHANCE = -10.0, -30.0
#: A column with no value in more rows than this cannot give a forcing rule its evidence.
_FEW_REPEATS = 10
#: Most pairs of columns are ruled out by their first rows, at a fraction of the cost.
_SCREENED_ROWS = 200
#: Unless it is monotone, a lookup with more keys would hardly cover the unseen ones.
_MOST_KEYS = 300
#: A monotone relation over more steps than this is evidence enough.
_FEW_STEPS = 10
#: A curve whose correlation is this near 1 is a line, which an identity keeps beyond the data too.
_NEGLIGIBLE_CURVATURE = 1e-12
#: A linear identity is sought only with this many more rows than columns.
_SPARE_ROWS = 20
#: On standardised columns: the residual variance under which an identity is tried, and the slope
#: under which a column is left out of it.
_NEGLIGIBLE_VARIANCE, _NEGLIGIBLE_SLOPE = 1e-3, 1e-3
#: An identity may miss by one unit of the last decimal, and by this many SDs (single precision).
_IDENTITY_TOLERANCE = 1e-5


@attrs.frozen
class Lookup:
    """A column as a function of one other.

    Attributes:
        source: The other column.
        keys: Values of the source, in order. None stands for a missing value.
        values: This column's value at each key.
        smooth: Whether to interpolate between keys, and not take the next key's value.
        decimals: What an interpolated value is rounded to.
    """

    source: str
    keys: list[float | None]
    values: list[float | None]
    smooth: bool
    decimals: int | None

    def compute(self, columns: Mapping[str, FloatArray]) -> FloatArray:
        """The derived column, in the shape of the others."""
        keys: FloatArray = np.array(self.keys, dtype=float)
        values: FloatArray = np.array(self.values, dtype=float)
        source = columns[self.source]
        if self.smooth:
            return rounded(np.interp(source, keys, values), self.decimals)
        positions: IntArray = np.searchsorted(keys, source).clip(max=len(keys) - 1)
        return values[positions]


@attrs.frozen
class LinearIdentity:
    """A column as `intercept + sum(slope * x)`, rounded to `decimals`.

    With `logs` the identity is between logarithms: a product of powers, such as a body mass index.
    """

    slopes: dict[str, float]
    intercept: float
    logs: bool
    decimals: int | None

    def compute(self, columns: Mapping[str, FloatArray]) -> FloatArray:
        """The derived column, in the shape of the others."""
        total = np.zeros(())
        for name, slope in self.slopes.items():
            total = total + slope * (np.log(columns[name]) if self.logs else columns[name])
        total = self.intercept + total
        return rounded(np.exp(total) if self.logs else total, self.decimals)


Derivation: TypeAlias = Lookup | LinearIdentity


class ForcingRule(NamedTuple):
    """Where `source` equals `key`, a column is `value`: non-smokers smoke 0 cigarettes.

    None stands for a missing key or value.
    """

    source: str
    key: float | None
    value: float | None

    def applies(self, columns: Mapping[str, FloatArray]) -> BoolArray:
        """The rows that this rule settles."""
        source = columns[self.source]
        return np.isnan(source) if self.key is None else np.equal(source, self.key)

    def enforce(self, column: FloatArray, columns: Mapping[str, FloatArray]) -> FloatArray:
        """`column`, with this rule's value in the rows that it settles."""
        value = math.nan if self.value is None else self.value
        return np.where(self.applies(columns), value, column)


class _Factor(NamedTuple):
    """A column's distinct values, with NaN as one of them, and each row's position among them."""

    levels: FloatArray
    codes: IntArray

    @classmethod
    def of(cls, column: FloatArray) -> _Factor:
        return cls(*np.unique(column, return_inverse=True))


class _Dependence(NamedTuple):
    """How one column's code depends on another's. Each array is `(levels of the source,)`.

    Attributes:
        target_code: A code of the target that was seen with this level.
        is_constant: Whether no other was.
        log_chance: The log-probability of that, were the columns independent.
    """

    target_code: IntArray
    is_constant: BoolArray
    log_chance: FloatArray

    @classmethod
    def of(cls, source: IntArray, target: IntArray) -> _Dependence:
        target_code = np.zeros(source.max() + 1, dtype=np.intp)
        target_code[source] = target
        exceptions = np.bincount(source, weights=target_code[source] != target)
        frequency = np.bincount(target)[target_code].clip(1) / len(target)
        return cls(target_code, exceptions == 0, (np.bincount(source) - 1) * np.log(frequency))


def find_derived_columns(table: Batch, names: Sequence[str]) -> dict[str, Derivation]:
    """The covariates that are functions of others, in an order in which they can be computed."""
    derived: dict[str, Derivation] = dict(_find_lookups(table, names))
    numeric = [name for name in names if _is_complete_numeric(table.schema.columns[name])]

    candidates = [name for name in numeric if name not in derived]
    derived.update(_find_identities(table, candidates, logs=False))
    candidates = [name for name in numeric if name not in derived and table[name].min() > 0]
    derived.update(_find_identities(table, candidates, logs=True))
    # A rule's source may itself have been found to be derived, but only by a later rule.
    return dict(reversed(derived.items()))


def _find_lookups(table: Batch, names: Sequence[str]) -> dict[str, Lookup]:
    """Try each column, from the fewest values up, as a function of one that is not yet derived."""
    factors = {name: _Factor.of(table[name][0]) for name in names}
    is_numeric = {name: _is_complete_numeric(table.schema.columns[name]) for name in names}
    most_values_first = sorted(names, key=lambda name: -len(factors[name].levels))
    screen = _LookupScreen([factors[name] for name in most_values_first])
    lookups: dict[str, Lookup] = {}
    for target in reversed(most_values_first):
        if len(factors[target].levels) == 1:
            continue
        for position in screen.possible_sources(factors[target]):
            source = most_values_first[position]
            if source == target or source in lookups:
                continue
            are_numeric = is_numeric[source] and is_numeric[target]
            lookup = _as_lookup(source, factors[source], factors[target], are_numeric)
            if lookup is not None:
                lookups[target] = lookup
                break
    return lookups


class _LookupScreen:
    """Pairs of rows that rule out most sources of a lookup, for all the columns at once.

    The pairs are neighbours in a source's order. If it has few values, a lookup is the same in two
    rows that tie. If it has many, a lookup is monotone, and never both rises and falls.
    """

    def __init__(self, sources: Sequence[_Factor]) -> None:
        codes = np.array([source.codes[:_SCREENED_ROWS] for source in sources])
        self._rows = codes.argsort(axis=-1)
        self._is_tie = np.diff(np.sort(codes)) == 0
        self._has_few_keys = np.array([len(source.levels) <= _MOST_KEYS for source in sources])

    def possible_sources(self, target: _Factor) -> IntArray:
        """The positions of the sources that these rows leave possible."""
        steps = np.diff(target.codes[self._rows])
        is_function = ~(self._is_tie & (steps != 0)).any(axis=1)
        is_monotone = (steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)
        return np.flatnonzero(is_function & (self._has_few_keys | is_monotone))


def _as_lookup(
    source_name: str, source: _Factor, target: _Factor, are_numeric: bool
) -> Lookup | None:
    """The target as a table of the source's few values or a monotone curve, if it is either."""
    if len(source.levels) < len(target.levels):
        return None
    dependence = _Dependence.of(source.codes, target.codes)
    if not dependence.is_constant.all():
        return None

    steps = np.diff(dependence.target_code)
    is_monotone = bool((steps >= 0).all() or (steps <= 0).all())
    is_curve = are_numeric and is_monotone and len(steps) > _FEW_STEPS
    is_beyond_chance = dependence.log_chance.sum() <= _LOOKUP_LOG_CHANCE
    is_table = is_beyond_chance and len(source.levels) <= _MOST_KEYS
    if not (is_curve or is_table):
        return None
    # A curve with long flat stretches is a grouping, such as age bands, with nothing in between.
    if is_curve and len(target.levels) > len(source.levels) / 2:
        values = target.levels[dependence.target_code]
        if abs(np.corrcoef(source.levels, values)[0, 1]) > 1 - _NEGLIGIBLE_CURVATURE:
            return None
        return _curve(source_name, source, values)
    return _table(source_name, source, target, dependence.target_code)


def _curve(source_name: str, source: _Factor, values: FloatArray) -> Lookup:
    """The curve through `values`, taken at keys among which is none that only one row has."""
    keys = Marginal.of(source.levels[source.codes]).blurred().values
    keys = keys[(keys >= source.levels[0]) & (keys <= source.levels[-1])]
    at_keys = np.interp(keys, source.levels, values)
    first_key, first_value = _extension(keys[::-1], at_keys[::-1])
    last_key, last_value = _extension(keys, at_keys)
    return Lookup(
        source=source_name,
        keys=[first_key, *keys.tolist(), last_key],
        values=[first_value, *at_keys.tolist(), last_value],
        smooth=True,
        decimals=decimals_of(values),
    )


def _extension(keys: FloatArray, values: FloatArray) -> tuple[float, float]:
    """A point far along a curve's last stretch, since draws go beyond its last key.

    A curve that is never negative and is falling gets only halfway to 0.
    """
    run, rise = keys[-1] - keys[-2], values[-1] - values[-2]
    stretches = (keys[-1] - keys[0]) / run
    if rise < 0 <= values.min():
        stretches = min(stretches, values[-1] / 2 / -rise)
    return float(keys[-1] + stretches * run), float(values[-1] + stretches * rise)


def _table(
    source_name: str, source: _Factor, target: _Factor, target_code: IntArray
) -> Lookup | None:
    """The last key of each run of one value, with no key or value that only one row has.

    Such a value is left out. Such a key moves halfway to the next one, where no row is.
    """
    keys = source.levels
    halfway = np.r_[keys[:-1] + np.diff(keys) / 2, np.nan]
    halfway = np.nan_to_num(halfway, nan=sys.float_info.max)
    keys = np.where((np.bincount(source.codes) == 1) & ~np.isnan(keys), halfway, keys)

    is_shared = np.bincount(target.codes)[target_code] > 1
    if not is_shared.any():
        return None
    keys, target_code = keys[is_shared], target_code[is_shared]
    ends_run = np.r_[np.diff(target_code) != 0, True]
    values = target.levels[target_code[ends_run]]
    return Lookup(source_name, _with_none(keys[ends_run]), _with_none(values), False, None)


def _find_identities(table: Batch, names: list[str], logs: bool) -> dict[str, LinearIdentity]:
    """Columns that are linear in earlier ones, or in their logarithms, up to their rounding."""
    if len(names) < 2 or table.n < len(names) + _SPARE_ROWS:
        return {}
    matrix = table.matrix(names)[0].T
    if logs:
        matrix = np.log(matrix)
    centre = matrix.mean(axis=0)
    sd = matrix.std(axis=0) + 1e-300
    standardised = (matrix - centre) / sd
    correlation = standardised.T @ standardised / table.n

    def regression(target: int, predictors: list[int]) -> LinearIdentity:
        slopes = np.linalg.lstsq(standardised[:, predictors], standardised[:, target])[0]
        slopes = slopes * sd[target] / sd[predictors]
        return LinearIdentity(
            slopes={names[k]: slope for k, slope in zip(predictors, slopes.tolist())},
            intercept=float(centre[target] - slopes @ centre[predictors]),
            logs=logs,
            decimals=decimals_of(table[names[target]][0]),
        )

    # The squares of Cholesky's diagonal are the variances that the earlier columns leave.
    ridge = _NEGLIGIBLE_VARIANCE**3 * np.eye(len(names))
    residual_variances = np.linalg.cholesky(correlation + ridge).diagonal() ** 2

    identities = {}
    independent = [0]
    for target, name in enumerate(names[1:], start=1):
        predictors = []
        if residual_variances[target] < 2 * _NEGLIGIBLE_VARIANCE:
            predictors = _collinear_with(correlation, target, independent)
        if predictors:
            identity = regression(target, predictors)
            if _holds_in_every_row(identity, name, table):
                identities[name] = identity
                continue
        independent.append(target)
    return identities


def _collinear_with(correlation: FloatArray, target: int, candidates: list[int]) -> list[int]:
    """The candidates that together explain nearly all of the target's variance, or none."""
    variance = correlation[target, target]
    with_target = correlation[candidates, target]
    among_candidates = correlation[np.ix_(candidates, candidates)]
    slopes = np.linalg.lstsq(among_candidates, with_target, rcond=1e-12)[0]
    if variance > 0 and variance - slopes @ with_target < _NEGLIGIBLE_VARIANCE:
        return [k for k, slope in zip(candidates, slopes) if abs(slope) > _NEGLIGIBLE_SLOPE]
    return []


def _holds_in_every_row(identity: LinearIdentity, name: str, table: Batch) -> bool:
    tolerance = _IDENTITY_TOLERANCE * table[name].std()
    if identity.decimals is not None:
        tolerance += 1.001 * 10.0**-identity.decimals
    return bool(np.abs(identity.compute(table.columns) - table[name]).max() <= tolerance)


def find_forcing_rules(columns: Mapping[str, FloatArray]) -> dict[str, list[ForcingRule]]:
    """For each column of shape `(n,)`, the rules by which the columns before it settle it."""
    # Bonferroni's correction, since every earlier column is tried.
    threshold = _FORCING_LOG_CHANCE - math.log(len(columns) + 1)
    rules: dict[str, list[ForcingRule]] = {name: [] for name in columns}
    factors = {name: _Factor.of(column) for name, column in columns.items()}
    sources: list[str] = []
    witnesses = np.zeros((0, _FEW_REPEATS), dtype=np.intp)
    source_of_witnesses = np.zeros(0, dtype=np.intp)
    for name, target in factors.items():
        if len(target.levels) > 1:
            codes = target.codes[witnesses]
            is_possible = (codes == codes[:, :1]).all(axis=1)
            for position in np.unique(source_of_witnesses[is_possible]):
                source = sources[position]
                rules[name] += _forcing_rules(source, factors[source], target, threshold)
        if np.bincount(target.codes).max() > _FEW_REPEATS:
            rows = _witnesses(target)
            witnesses = np.vstack([witnesses, rows])
            source_of_witnesses = np.r_[source_of_witnesses, np.full(len(rows), len(sources))]
            sources.append(name)
    return rules


def _witnesses(source: _Factor) -> IntArray:
    """Some rows of each repeated level, `(levels, rows)`. A rule's column is constant in them."""
    counts = np.bincount(source.codes)
    starts = counts.cumsum() - counts
    offsets = np.arange(_FEW_REPEATS) * (counts[:, None] - 1) // (_FEW_REPEATS - 1)
    rows: IntArray = source.codes.argsort(kind="stable")[starts[:, None] + offsets]
    return rows[counts > 1]


def _forcing_rules(
    source_name: str, source: _Factor, target: _Factor, log_chance_threshold: float
) -> list[ForcingRule]:
    dependence = _Dependence.of(source.codes, target.codes)
    is_rule = dependence.is_constant & (dependence.log_chance < log_chance_threshold)
    keys = _with_none(source.levels[is_rule])
    values = _with_none(target.levels[dependence.target_code[is_rule]])
    return [ForcingRule(source_name, key, value) for key, value in zip(keys, values)]


def _is_complete_numeric(column: Column) -> bool:
    return not column.labels and not column.incomplete


def _with_none(values: FloatArray) -> list[float | None]:
    """A list that JSON can hold, with None for NaN."""
    return [None if math.isnan(value) else value for value in values.tolist()]
