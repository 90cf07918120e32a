"""What a results folder records about a study."""

from __future__ import annotations

from typing import Any

from simstudy.plan.entries import split_use
from simstudy.plan.resolver import Resolver
from simstudy.plugins.content import LIBRARIES, version
from simstudy.plugins.registry import Registry
from simstudy.results.manifest import Manifest, ScenarioRecord


def study_manifest(
    resolver: Resolver, records: list[ScenarioRecord], metric_entries: dict[str, Any]
) -> Manifest:
    """The manifest of these scenarios, with all that the study itself states."""
    context = resolver.context
    study = context.study
    aims = [study.aims] if isinstance(study.aims, str) else study.aims
    known = resolver.known_estimands
    return Manifest(
        context.title,
        records,
        metric_entries,
        study.level,
        study.alpha,
        study.reference,
        aims=[aim for aim in aims if aim],
        own_metrics=_own_metrics(context.registry, metric_entries),
        timeout=study.timeout,
        null=study.test.value,
        default_estimand=resolver.default_estimand.name,
        null_values={name: x.null_value for name, x in known.items() if x.null_value},
        study=dict(context.written),
        study_folder=str(context.folder),
        versions={name: version(name) for name in ("simstudy", *LIBRARIES)},
        data={file.path: table.digest for file, table in context.tables.items()},
    )


def _own_metrics(registry: Registry, entries: dict[str, Any]) -> list[str]:
    """The labels of the metrics that no installed package offers."""
    installed = [name for name in registry.names("metric") if registry.find("metric", name).origin]
    return [
        label
        for label, written in entries.items()
        if split_use(written, "metric")[0] not in installed
    ]
