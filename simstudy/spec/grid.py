"""The grid of sample sizes and factors."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from simstudy.data.columns import RESERVED
from simstudy.errors import InputError, under
from simstudy.expressions import Expression
from simstudy.plugins.options import Reader
from simstudy.spec.study import SampleSize, Study

MAX_SCENARIOS = 100_000


@attrs.frozen
class Point:
    """`shown` has each factor's level as the results show it; `values`, what names stand for."""

    shown: Mapping[str, Any]
    values: Mapping[str, Any]


def points(study: Study) -> list[Point]:
    """Every combination of levels, with the sample size varying fastest."""
    axes = {name: _levels(name, levels) for name, levels in study.factors.items()}
    if study.sample_sizes:
        if "n" in axes:
            raise InputError('give "sample_sizes" or a factor "n", not both', "sample_sizes")
        axes["n"] = _levels("n", study.sample_sizes, "sample_sizes")
    owners: dict[str, str] = {}
    for factor, levels in axes.items():
        for name in levels[0].values:
            if owners.setdefault(name, factor) != factor:
                raise InputError(f'"{name}" is set by two factors', "factors", owners[name])
    count = math.prod(map(len, axes.values())) * len(study.generators)
    if count > MAX_SCENARIOS:
        cause = f"the grid has {count:,} scenarios, and the limit is {MAX_SCENARIOS:,}"
        raise InputError(cause, "factors")
    return [
        Point(
            {k: v for level in levels for k, v in level.shown.items() if k != "n"},
            {k: v for level in levels for k, v in level.values.items()},
        )
        for levels in itertools.product(*axes.values())
    ]


def is_excluded(study: Study, values: Mapping[str, Any]) -> bool:
    for index, text in enumerate(study.exclude):
        with under("exclude", index):
            rule = Expression(text)
            if Expression(text, {name: values[name] for name in rule.reads(values)}).constant():
                return True
    return False


def _levels(name: str, levels: Any, *keys: str) -> list[Point]:
    with under(*keys or ("factors", name)):
        if name in RESERVED and name != "n":
            raise InputError(f'a factor cannot be called "{name}", which is a column of results')
        if not levels:
            raise InputError(f'factor "{name}" has no levels')
        if isinstance(levels, Mapping):
            found = [_bundle(name, label, values) for label, values in levels.items()]
            if any(point.values.keys() != found[0].values.keys() for point in found):
                raise InputError(f'every level of "{name}" must set the same names')
        else:
            values = [x.tolist() if isinstance(x, np.generic | np.ndarray) else x for x in levels]
            pairs = zip(_shown(values), values)
            found = [Point({name: shown}, _sized({name: value})) for shown, value in pairs]
        if len({point.shown[name] for point in found}) < len(found):
            raise InputError(f'"{name}" has the same level twice')
        return found


def _bundle(name: str, label: str, values: Any) -> Point:
    with under(label):
        named = {name: label, **values} if isinstance(values, Mapping) else {name: values}
        return Point({name: label}, _sized(named))


def _sized(values: dict[str, Any]) -> dict[str, Any]:
    return values | {"n": Reader().field("n", values["n"], SampleSize)} if "n" in values else values


def _shown(values: list[Any]) -> list[Any]:
    """Levels as one type, so that they can share a column."""
    if all(isinstance(x, bool) for x in values) or all(type(x) is int for x in values):
        return values
    if all(type(x) in (int, float) for x in values):
        return [float(x) for x in values]
    return [getattr(x, "__name__", None) or str(x) for x in values]
