"""What a results folder records about a study."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from simstudy.plan.entries import split_use
from simstudy.plan.resolver import Resolver
from simstudy.plugins.content import LIBRARIES, version
from simstudy.plugins.docstrings import definition
from simstudy.plugins.registry import Registry
from simstudy.results.expression_metric import ExpressionMetric, is_expression
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.spec.context import StudyContext
from simstudy.spec.sharing import shareable, without_paths


def study_manifest(
    resolver: Resolver, records: list[ScenarioRecord], metric_entries: dict[str, Any]
) -> Manifest:
    """The manifest of these scenarios, with all that the study itself states."""
    context = resolver.context
    study = context.study
    aims = [study.aims] if isinstance(study.aims, str) else study.aims
    known = resolver.known_estimands
    return Manifest(
        without_paths(context.title),
        records,
        {label: x if is_expression(x) else shareable(x) for label, x in metric_entries.items()},
        study.level,
        study.alpha,
        study.reference,
        bundled=[name for name in records[0].factors if name not in study.factors],
        aims=[without_paths(aim) for aim in aims if aim],
        own_metrics=_own_metrics(context.registry, metric_entries),
        timeout=study.timeout,
        null=study.test.value,
        default_estimand=resolver.default_estimand.name,
        null_values={name: x.null_value for name, x in known.items() if x.null_value},
        study={key: shareable(entry) for key, entry in context.written.items()},
        versions={name: version(name) for name in ("simstudy", *LIBRARIES)},
        data=_data_checksums(context),
    )


def definitions(plugins: Mapping[str, object]) -> dict[str, str]:
    """The docstring of each metric, score or criterion, by label. An expression defines itself."""
    return {
        label: without_paths(definition(plugin))
        for label, plugin in plugins.items()
        if not isinstance(plugin, ExpressionMetric)
    }


class Variants:
    """What each generator and estimator resolved, at each level of the factors that it reads."""

    def __init__(self) -> None:
        self._facts: dict[tuple[str, str], dict[tuple[tuple[str, Any], ...], dict[str, None]]] = {}

    def add(
        self,
        kind: str,
        label: str,
        facts: Sequence[str],
        reads: Iterable[str],
        keys: Mapping[str, Any],
    ) -> None:
        """Record the facts of a plugin that reads these names, in a scenario with these keys."""
        levels = tuple((name, keys[name]) for name in reads if name in keys)
        by_levels = self._facts.setdefault((kind, label), {})
        by_levels.setdefault(levels, {}).update(dict.fromkeys(facts))

    def for_manifest(self) -> dict[str, dict[str, list[dict[str, Any]]]]:
        """As `Manifest.variants` has them."""
        variants: dict[str, dict[str, list[dict[str, Any]]]] = {}
        shared = cache(without_paths)  # Across a grid, most facts are the same.
        for (kind, label), by_levels in self._facts.items():
            variants.setdefault(kind, {})[label] = [
                {"levels": dict(levels), "facts": list(map(shared, facts))}
                for levels, facts in by_levels.items()
            ]
        return variants


def _data_checksums(context: StudyContext) -> dict[str, str]:
    """Files whose paths differ only in the folders that are left out are numbered."""
    checksums: dict[str, str] = {}
    for number, (file, table) in enumerate(context.tables.items(), start=1):
        name = without_paths(file.path)
        if checksums.get(name, table.digest) != table.digest:
            name = f"{name} ({number})"
        checksums[name] = table.digest
    return checksums


def _own_metrics(registry: Registry, entries: dict[str, Any]) -> list[str]:
    """The labels of the metrics that no installed package offers."""
    installed = [name for name in registry.names("metric") if registry.find("metric", name).origin]
    return [
        label
        for label, written in entries.items()
        if not is_expression(written) and split_use(written, "metric")[0] not in installed
    ]
