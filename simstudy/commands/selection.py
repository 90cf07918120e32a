"""Choosing among a study's generators, levels and estimators, as a command's arguments ask."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

from simstudy.data.schema import find_label
from simstudy.errors import InputError, suggest
from simstudy.plan.planner import grid_of
from simstudy.plan.resolver import Resolver
from simstudy.plan.scenario import ResolvedGenerator
from simstudy.results.display import label_text, scenario_text
from simstudy.spec.context import StudyContext
from simstudy.spec.grid import Point

T = TypeVar("T")
#: A level for each of some factors. It may be given as the text that the results show.
Levels = Mapping[str, object]


def narrowed(items: Sequence[T], keys: Sequence[Levels], wanted: Levels) -> list[T]:
    """The items whose keys have the `wanted` levels. A level of None stands for any."""
    positions = list(range(len(items)))
    for name, level in wanted.items():
        if name not in keys[0]:
            raise InputError(f'there is no factor "{name}"{suggest(name, keys[0])}')
        if level is None:
            continue
        text_at = {position: label_text(keys[position][name]) for position in positions}
        choices = list(dict.fromkeys(text_at.values()))
        chosen = choices[find_label(choices, level, name)]
        positions = [position for position, text in text_at.items() if text == chosen]
    return [items[position] for position in positions]


def select_points(
    context: StudyContext, generator: str | None, factors: Levels | None = None
) -> list[tuple[str, Point]]:
    """The study's grid, narrowed to one generator and to some factors' levels."""
    grid = grid_of(context)
    keys = [
        {"generator": label, "n": point.values.get("n"), **point.shown} for label, point in grid
    ]
    return narrowed(grid, keys, {"generator": generator, **(factors or {})})


def select_generator(
    resolver: Resolver, label: str | None, factors: Levels | None, n: int | None = None
) -> ResolvedGenerator:
    """One generator, prepared at the first level of each factor that is not given."""
    labels = list(resolver.context.study.generators)
    if label is None and len(labels) > 1:
        raise InputError(f"choose a generator with --generator: {', '.join(labels)}")
    label, point = select_points(resolver.context, label, factors)[0]
    levels = dict(point.values)
    if n is not None:
        levels["n"] = n
    generator = resolver.generator(label, levels)
    facts = [scenario_text(generator.levels), *generator.describe()]
    resolver.monitor.say(f"generator {label}: {'; '.join(filter(None, facts))}")
    return generator


def select_estimators(labels: Collection[str], label: str | None) -> list[str]:
    """The one estimator that is asked for, or else all of the study's."""
    if label is None:
        return list(labels)
    if label not in labels:
        raise InputError(f'the study has no estimator "{label}"{suggest(label, labels)}')
    return [label]
