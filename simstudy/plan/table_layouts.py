"""Checking a study's `tables:` against what its summary will hold."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from simstudy.errors import InputError, suggest, under
from simstudy.plan.entries import labelled
from simstudy.plugins.options import is_list
from simstudy.results.manifest import ScenarioRecord
from simstudy.spec.context import StudyContext
from simstudy.spec.grid import Point
from simstudy.spec.sharing import shareable, without_paths
from simstudy.spec.table_layout import FAILED, TableLayout, names_level

#: Stands among a factor's levels for those that only a later step can tell.
_UNKNOWN = None
#: A scenario's generator, n and factors, and each estimator's estimands if they are known.
_Scenario = tuple[Mapping[str, Any], Mapping[str, Sequence[str]]]


@attrs.frozen
class _Contents:
    """What the summary will have rows for.

    Attributes:
        scenarios: The study's scenarios.
        levels: The levels of each of their keys, and of `estimand`, `estimator` and `metric`.
        unlisted_metrics: The metrics that there are, but that the study does not compute.
    """

    scenarios: list[_Scenario]
    levels: dict[str, list[Any]]
    unlisted_metrics: list[str]


def check_layouts(
    context: StudyContext, grid: Sequence[tuple[str, Point]], metrics: Sequence[str]
) -> None:
    """Refuse the mistakes that show before the generators are prepared, which may be slow."""
    if context.study.tables:
        open_estimands: dict[str, list[str]] = {x: [] for x in labelled(context.study.estimators)}
        keys = [{"generator": label, "n": x.values.get("n"), **x.shown} for label, x in grid]
        _checked_layouts(context, [(x, open_estimands) for x in keys], metrics)


def stored_layouts(
    context: StudyContext, records: Sequence[ScenarioRecord], metrics: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """Each table's layout as the manifest keeps it, with `where` as lists of the true levels."""
    if not context.study.tables:
        return {}
    return _checked_layouts(context, [(x.keys, x.estimands) for x in records], metrics)


def _checked_layouts(
    context: StudyContext,
    scenarios: list[_Scenario],
    metrics: Sequence[str],
) -> dict[str, dict[str, Any]]:
    if not context.study.estimators:
        raise InputError('"tables" needs "estimators:"', place=context.place.at("tables"))
    levels = _levels(scenarios) | {"metric": [*metrics, *labelled(context.study.scores)]}
    unlisted = [name for name in context.registry.names("metric") if name not in metrics]
    contents = _Contents(scenarios, levels, unlisted)

    layouts = {}
    for name, layout in context.study.tables.items():
        with context.place.at("tables", name).blame(f'table "{name}"'):
            _check_factors(layout, contents)
            _check_metrics(layout, contents)
            with under("labels"):
                _check_labels(layout, contents)
            with under("where"):
                where = _selected_levels(layout, contents)
        layouts[name] = attrs.asdict(layout) | {
            "where": where,
            "labels": shareable(layout.labels),
            "caption": without_paths(layout.caption),
        }
    return layouts


def _levels(
    scenarios: list[_Scenario],
) -> dict[str, list[Any]]:
    first_keys, first_estimands = scenarios[0]
    levels = {name: [keys[name] for keys, _ in scenarios] for name in first_keys}
    levels["estimand"] = [
        name
        for _, by_estimator in scenarios
        for names in by_estimator.values()
        for name in _or_unknown(names)
    ]
    levels["estimator"] = list(first_estimands)
    return {name: list(dict.fromkeys(values)) for name, values in levels.items()}


def _check_factors(layout: TableLayout, contents: _Contents) -> None:
    for key, names in {"rows": layout.rows, "columns": layout.columns}.items():
        for position, name in enumerate(names):
            with under(key, position):
                _check_factor(name, contents)


def _check_factor(name: str, contents: _Contents) -> None:
    if name in contents.levels:
        return
    if name in contents.levels["metric"]:
        raise InputError(f'"{name}" is a metric, and not a factor; list it under "metrics"')
    raise InputError(f'there is no factor "{name}"{suggest(name, contents.levels)}')


def _check_metrics(layout: TableLayout, contents: _Contents) -> None:
    computed = contents.levels["metric"]
    for position, name in enumerate(layout.metrics):
        if name in computed:
            continue
        if name in contents.unlisted_metrics:
            cause = f'the study does not compute "{name}"; add it to the study\'s "metrics:"'
        else:
            cause = f'no metric is called "{name}"{suggest(name, computed)}'
            cause += f' (for a diagnostic, add "{name}: mean({name})" to the study\'s "metrics:")'
        raise InputError(cause, "metrics", position)

    for key, by_metric in {"digits": layout.digits, "scale": layout.scale}.items():
        if isinstance(by_metric, dict):
            for name in by_metric:
                if name not in computed:
                    cause = f'the study has no metric "{name}"{suggest(name, computed)}'
                    raise InputError(cause, key, name)


def _check_labels(layout: TableLayout, contents: _Contents) -> None:
    """A label may be for anything in the study, so that several tables can share their labels."""
    every_level = [level for levels in contents.levels.values() for level in levels]
    names = [*contents.levels, FAILED, *contents.unlisted_metrics, *every_level]
    for name, label in layout.labels.items():
        with under(name):
            if isinstance(label, str):
                _level(name, names, "metric, factor, level, estimator or estimand")
                continue
            _check_factor(name, contents)
            for written in label:
                with under(written):
                    _level(written, [*contents.levels[name], name], f'level of "{name}"')


def _selected_levels(layout: TableLayout, contents: _Contents) -> dict[str, list[Any]]:
    where = {}
    for name, written in layout.where.items():
        with under(name):
            _check_factor(name, contents)
            if name == "metric":
                raise InputError('choose the metrics under "metrics", and not under "where"')
            asked = written if is_list(written) else [written]
            levels = [_level(x, contents.levels[name], f'level of "{name}"') for x in asked]
            where[name] = list(dict.fromkeys(levels))
    if not any(_is_selected(keys, estimands, where) for keys, estimands in contents.scenarios):
        raise InputError('"where" selects nothing, since no results have all its levels; drop one')
    return where


def _level(written: object, levels: Sequence[Any], kind: str) -> object:
    """The level that the study means. If some are not known yet, it is taken at its word."""
    for level in levels:
        if level is not _UNKNOWN and names_level(written, level):
            return level
    if _UNKNOWN in levels:
        return str(written)
    raise InputError(f'"{written}" is no {kind}{suggest(written, levels)}')


def _is_selected(
    keys: Mapping[str, Any], estimands: Mapping[str, Sequence[str]], where: Mapping[str, list[Any]]
) -> bool:
    """Whether the scenario may have a row with all these levels."""

    def allows(name: str, level: object) -> bool:
        return level is _UNKNOWN or name not in where or level in where[name]

    return all(allows(name, level) for name, level in keys.items()) and any(
        allows("estimator", estimator) and allows("estimand", estimand)
        for estimator, names in estimands.items()
        for estimand in _or_unknown(names)
    )


def _or_unknown(estimands: Sequence[str]) -> Sequence[str | None]:
    """An estimator that declares no estimands tells them only when it is fitted."""
    if estimands:
        return estimands
    return [_UNKNOWN]
