"""The grid of sample sizes and factors."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from simstudy.data.cache import content_key
from simstudy.data.columns import NOT_FACTORS
from simstudy.errors import InputError, under
from simstudy.expressions import Expression
from simstudy.plugins.options import Reader
from simstudy.spec.sharing import level_text
from simstudy.spec.study import SampleSize, Study

MAX_SCENARIOS = 100_000


@attrs.frozen
class Point:
    """One level of a factor, or a point of the grid, which is one level of every factor.

    Attributes:
        shown: Each factor's level, and each value of a bundle, as the results show it: a number,
            true or false, or text. A point of the grid leaves out `n`, which has its own column.
        values: What each name stands for in options and expressions, with `n` and with the names
            that a bundle sets.
    """

    shown: Mapping[str, Any]
    values: Mapping[str, Any]


def points(study: Study) -> list[Point]:
    """Every combination of levels, with the sample size varying fastest."""
    factors = _levels_by_factor(study)
    _check_names_are_set_once(factors)
    scenarios = math.prod(map(len, factors.values())) * len(study.generators)
    if scenarios > MAX_SCENARIOS:
        cause = f"the grid has {scenarios:,} scenarios, and the limit is {MAX_SCENARIOS:,}"
        raise InputError(cause, "factors")
    return [_combined(levels) for levels in itertools.product(*factors.values())]


def is_excluded(study: Study, values: Mapping[str, Any]) -> bool:
    """Whether any of the study's conditions under `exclude` holds, where names have `values`."""
    for index, text in enumerate(study.exclude):
        with under("exclude", index):
            names = Expression(text).reads(values)
            condition = Expression(text, bound={name: values[name] for name in names})
            if condition.constant():
                return True
    return False


def _levels_by_factor(study: Study) -> dict[str, list[Point]]:
    """Each factor's levels, with the sample sizes as a last factor `n`."""
    factors = {}
    for factor, written in study.factors.items():
        with under("factors", factor):
            factors[factor] = _levels(factor, written)
    if study.sample_sizes:
        with under("sample_sizes"):
            if "n" in factors:
                raise InputError('give "sample_sizes" or a factor "n", not both')
            factors["n"] = _levels("n", study.sample_sizes)
    return factors


def _check_names_are_set_once(factors: Mapping[str, list[Point]]) -> None:
    set_by: dict[str, str] = {}
    for factor, levels in factors.items():
        for name in levels[0].values:
            if name in set_by:
                raise InputError(f'"{name}" is set by two factors', "factors", set_by[name])
            set_by[name] = factor


def _combined(levels: Iterable[Point]) -> Point:
    shown: dict[str, Any] = {}
    values: dict[str, Any] = {}
    for level in levels:
        shown.update(level.shown)
        values.update(level.values)
    shown.pop("n", None)
    return Point(shown, values)


def _levels(factor: str, written: Mapping[str, Any] | Sequence[Any]) -> list[Point]:
    if factor in NOT_FACTORS and factor != "n":
        raise InputError(f'a factor cannot be called "{factor}", which is a column of results')
    if not written:
        raise InputError(f'factor "{factor}" has no levels')
    if isinstance(written, Mapping):
        return _labelled_levels(factor, written)
    return _listed_levels(factor, written)


def _labelled_levels(factor: str, written: Mapping[str, Any]) -> list[Point]:
    """Levels written as `label: value`, or as bundles: `label: {name: value, ...}`."""
    levels = []
    for label, value in written.items():
        values = {factor: label, **value} if isinstance(value, Mapping) else {factor: value}
        with under(label):
            levels.append(Point({factor: label}, _with_valid_n(values)))
    if any(level.values.keys() != levels[0].values.keys() for level in levels):
        raise InputError(f'every level of "{factor}" must set the same names')
    # A bundle's values are columns of the results too, unless such a column is there already.
    columns = {
        name: _labels([_plain(level.values[name]) for level in levels])
        for name in levels[0].values
        if name != factor and name not in NOT_FACTORS
    }
    return [
        Point({**level.shown, **{name: x[row] for name, x in columns.items()}}, level.values)
        for row, level in enumerate(levels)
    ]


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _listed_levels(factor: str, written: Sequence[Any]) -> list[Point]:
    """Levels written as a list, which are shown as themselves."""
    values = [_plain(value) for value in written]
    labels = _labels(values)
    levels = [
        Point({factor: label}, _with_valid_n({factor: value}))
        for label, value in zip(labels, values)
    ]
    if len(set(labels)) < len(labels):
        raise InputError(f'"{factor}" has the same level twice')
    return levels


def _with_valid_n(values: dict[str, Any]) -> dict[str, Any]:
    if "n" not in values:
        return values
    return values | {"n": Reader().field("n", values["n"], SampleSize)}


def _labels(values: list[Any]) -> Sequence[float | str]:
    """Levels as the results show them: all of one type, so that they can share a column."""
    types = set(map(type, values))
    if types in ({bool}, {int}):
        return values
    if types <= {int, float}:
        return [float(value) for value in values]

    labels = [getattr(value, "__name__", None) or level_text(value) for value in values]
    counts = Counter(labels)
    if len(counts) == len(labels) or len(set(map(content_key, values))) < len(values):
        return labels
    # Different levels can read alike: text abbreviates an array inside a level, or a data frame.
    return [
        f"{label} (level {number})" if counts[label] > 1 else label
        for number, label in enumerate(labels, start=1)
    ]
