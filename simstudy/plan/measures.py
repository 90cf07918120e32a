"""Building the plugins that judge: a study's metrics, scores and criteria."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import attrs

from simstudy.errors import InputError, suggest
from simstudy.expressions import Expression
from simstudy.interfaces import Criterion, Kind, Metric, Sampler, SimulatorCriterion
from simstudy.plan.builder import Builder
from simstudy.plan.common_options import CriterionOptions
from simstudy.plan.entries import labelled, split_use
from simstudy.plan.provenance import Subject
from simstudy.plan.resolver import Levels, Resolver
from simstudy.plan.scenario import Advice, Cell, CriterionTask, Settings
from simstudy.plugins.content import digest
from simstudy.results.expression_metric import ExpressionMetric, is_expression
from simstudy.spec.context import StudyContext
from simstudy.spec.study import Precision


def default_entries(context: StudyContext, kind: Kind) -> list[str]:
    """The built-in plugins of a kind, and the study's own."""
    registry = context.registry
    return [x for x in registry.names(kind) if registry.find(kind, x).origin in ("simstudy", None)]


def _entries(
    context: StudyContext, kind: Kind, key: str, entries: Mapping[str, Any] | list[Any]
) -> Iterator[tuple[str, Any, AbstractContextManager[None]]]:
    """Each label and entry under one of the study's keys, with the place to blame for it."""
    with context.place.at(key).blame():
        by_label = labelled(entries)
    for label, entry in by_label.items():
        yield label, entry.written, context.place.at(key, entry.position).blame(f'{kind} "{label}"')


def build_all(
    context: StudyContext, kind: Kind, key: str, entries: Mapping[str, Any] | list[Any]
) -> dict[str, Any]:
    """The plugins listed under one of the study's keys, by label."""
    built = {}
    for label, written, blame in _entries(context, kind, key, entries):
        with blame:
            built[label] = build_one(context, kind, written)
    return built


def build_one(context: StudyContext, kind: Kind, written: Any) -> Any:
    """The plugin of one entry. A metric may be an expression instead."""
    if kind == "metric" and is_expression(written):
        return ExpressionMetric(Expression(written))
    return Builder(context).plugin(kind, *split_use(written, kind))


def settings_of(context: StudyContext) -> Settings:
    """What holds for every fit of the study."""
    study = context.study
    scores = build_all(context, "score", "scores", study.scores)
    return Settings(study.level, study.test, scores, study.timeout)


def study_metrics(context: StudyContext) -> tuple[dict[str, Metric], dict[str, Any]]:
    """The metrics that the study lists or has a precision target for, and their entries."""
    study, place = context.study, context.place
    defaults = default_entries(context, "metric")
    listed = study.metrics or defaults
    metrics = build_all(context, "metric", "metrics", listed)
    written = {label: entry.written for label, entry in labelled(listed).items()}
    targets = study.replicates.mcse if isinstance(study.replicates, Precision) else {}
    scores = labelled(study.scores)
    for name in targets:
        if name in written or name in scores:
            continue
        if name not in defaults:
            cause = f'no metric is called "{name}"{suggest(name, [*written, *scores, *defaults])}'
            cause += f' (for a diagnostic, add "{name}: mean({name})" under "metrics:")'
            raise InputError(cause, place=place.at("replicates", "mcse", name))
        metrics |= build_all(context, "metric", "replicates", [name])
        written[name] = name
    if study.reference is None:
        for label in [label for label, metric in metrics.items() if metric.paired]:
            if study.metrics or label in targets:
                cause = f'metric "{label}" needs "reference:", the estimator to compare with'
                raise InputError(cause, place=place.at("metrics"))
            del metrics[label], written[label]
    return metrics, written


def study_criteria(
    context: StudyContext, entries: Mapping[str, Any] | list[Any]
) -> dict[str, tuple[CriterionOptions, Any]]:
    """Each criterion's common options and plugin, by label."""
    criteria = {}
    for label, written, blame in _entries(context, "criterion", "criteria", entries):
        with blame:
            criteria[label] = Builder(context).with_common("criterion", written, CriterionOptions)
    return criteria


def criterion_tasks(
    resolver: Resolver, generators: Sequence[tuple[str, Levels]]
) -> list[CriterionTask]:
    """A task for each criterion and size, on each fit of a generator that it can judge."""
    context = resolver.context
    by_fit: dict[tuple[str, str], list[Levels]] = {}
    for label, levels in generators:
        key, sampler = resolver.base_sampler(label, levels)
        if sampler.genuine and (sampler.genuine.test or sampler.is_learned):
            by_fit.setdefault((label, key), []).append(levels)
    if not by_fit:
        return []
    entries = context.study.criteria
    if entries is None:
        entries = default_entries(context, "criterion")
    criteria, tasks = study_criteria(context, entries), []
    for (generator, fit_key), alike in by_fit.items():
        sampler = resolver.base_sampler(generator, alike[0])[1]
        has_other_fits = sum(label == generator for label, _ in by_fit) > 1
        setting = _setting(resolver, generator, alike) if has_other_fits else ""
        for label, (options, criterion) in criteria.items():
            if not _applies(criterion, sampler):
                continue
            criterion_key = resolver.provenance.key(Subject("criterion", label), criterion)
            advice = None
            if isinstance(criterion, SimulatorCriterion):
                advice_key, advice = _advice(resolver, generator, alike[0])
                criterion_key = digest(criterion_key, advice_key)
            for size in options.sizes or [None]:
                key = digest(fit_key, criterion_key, size, label)
                streams = resolver.streams("criteria", label, size)
                tasks.append(
                    CriterionTask(
                        key, generator, setting, label, criterion, size, sampler, streams, advice
                    )
                )
    return tasks


def _applies(criterion: Criterion, sampler: Sampler) -> bool:
    if isinstance(criterion, SimulatorCriterion):
        return criterion.applies_to(sampler.schema)
    return sampler.genuine is not None and sampler.genuine.test is not None


def _advice(resolver: Resolver, label: str, levels: Levels) -> tuple[str, Advice]:
    """A generator's simulators and the estimators at these levels, with a key of them all."""
    generator = resolver.generator(label, levels)
    key, refits = resolver.base_refits(label, levels)
    cells = []
    for name in resolver.estimator_entries:
        estimator = resolver.estimator(name, levels)
        estimands, _ = resolver.match(estimator, generator)
        # Only the estimates are compared, so their errors need no bootstrap.
        options = attrs.evolve(estimator.options, resamples=0)
        cells.append(Cell("", attrs.evolve(estimator, options=options), estimands))
        key = digest(key, name, estimator.key, estimands.names)
    samplers = (resolver.base_sampler(label, levels)[1], *refits)
    return key, Advice(generator, samplers, tuple(cells))


def _setting(resolver: Resolver, generator: str, alike: Sequence[Levels]) -> str:
    """The levels that all the uses of one fit share, as text."""
    first, *others = (resolver.generator(generator, levels).levels for levels in alike)
    key = resolver.context.fingerprints.key
    shared = [name for name in first if all(key(x[name]) == key(first[name]) for x in others)]
    return ", ".join(f"{name}={first[name]}" for name in shared)
