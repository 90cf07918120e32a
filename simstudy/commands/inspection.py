"""Looking at a study without running it: `check`, `estimate`, `sample` and `save`."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import attrs
import numpy as np

from simstudy.commands.results import check_destination, results_folder
from simstudy.commands.running import announce, executor_for
from simstudy.cores import core_count
from simstudy.data import Batch
from simstudy.data.schema import find_label
from simstudy.errors import InputError, suggest
from simstudy.execution.check import CheckResult, try_plan
from simstudy.fit.fitter import Fitter
from simstudy.fit.truths import law_truth
from simstudy.interfaces import LawTruth
from simstudy.interfaces.fitted import ARRAYS, FACTS, write_fitted
from simstudy.monitor import Monitor
from simstudy.plan.measures import settings_of
from simstudy.plan.plan import grid_of, make_plan
from simstudy.plan.resolver import Resolver
from simstudy.plan.scenario import Cell, ResolvedEstimator, ResolvedGenerator
from simstudy.results.display import label_text, scenario_text
from simstudy.results.folder import check_ours
from simstudy.spec.context import StudyContext
from simstudy.spec.grid import Point
from simstudy.spec.load import StudyInput, load_study

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
PathInput = str | os.PathLike[str]
MAX_SAMPLE = 100_000_000


@contextlib.contextmanager
def resolver_for(
    context: StudyContext, monitor: Monitor, results: PathInput | None
) -> Iterator[Resolver]:
    """Fitted generators are shared with the study's results folder, if it may be written."""
    folder, scratch = results_folder(context.path, results)
    try:
        check_ours(folder)
    except InputError:
        if results is not None:
            raise
        yield Resolver(context, None, monitor)
        return
    with scratch or contextlib.nullcontext():
        yield Resolver(context, folder, monitor)


def check(
    study: StudyInput,
    *,
    results: PathInput | None = None,
    workers: int | None = None,
    quiet: bool = False,
) -> CheckResult:
    """Validate a study, try everything in it, and forecast its time."""
    context, monitor = load_study(study), Monitor(quiet)
    with resolver_for(context, monitor, results) as resolver:
        plan = make_plan(resolver)
    announce(plan, monitor, context.registry)
    with contextlib.closing(executor_for(plan, context, workers, None, None)) as executor:
        trial = try_plan(plan, executor)
    for (label, estimand), values in trial.truths.items():
        shown = ", ".join(f"{value:.6g}" for value in values[:8]) + ", ..." * (len(values) > 8)
        monitor.say(f"  truth of {estimand} under {label}: {shown}")
    for failure in trial.failures:
        monitor.say(f"  failed: {failure}")
    cores = workers or core_count()
    forecast = timedelta(seconds=math.ceil(trial.seconds / cores))
    least = "at least " if plan.precision else ""
    monitor.say(f"The study is valid. It would take {least}about {forecast} on {cores} worker(s).")
    return trial


def select(
    context: StudyContext, generator: str | None, factors: Mapping[str, Any] | None
) -> list[tuple[str, Point]]:
    """The study's scenarios, narrowed to one generator and to some factors' levels."""
    found = grid_of(context)
    keys = [
        {"generator": label, "n": point.values.get("n"), **point.shown} for label, point in found
    ]
    return narrowed(found, keys, {"generator": generator, **(factors or {})})


def narrowed(
    items: Sequence[T], keys: Sequence[Mapping[str, Any]], wanted: Mapping[str, Any]
) -> list[T]:
    """The items whose keys have the `wanted` levels. A level may be given as text."""
    pairs = list(zip(items, keys))
    for name, level in wanted.items():
        if name not in keys[0]:
            raise InputError(f'there is no factor "{name}"{suggest(name, keys[0])}')
        if level is not None:
            levels = list(dict.fromkeys(label_text(each[name]) for _, each in pairs))
            chosen = levels[find_label(levels, level, name)]
            pairs = [pair for pair in pairs if label_text(pair[1][name]) == chosen]
    return [item for item, _ in pairs]


def one_law(
    resolver: Resolver, generator: str | None, factors: Mapping[str, Any] | None, n: int | None
) -> ResolvedGenerator:
    """One generator, at the first level of each factor that is not given."""
    labels = list(resolver.context.study.generators)
    if generator is None and len(labels) > 1:
        raise InputError(f"choose a generator with --generator: {', '.join(labels)}")
    label, point = select(resolver.context, generator, factors)[0]
    level = {**point.values, **({"n": n} if n else {})}
    law = resolver.generator(label, level)
    facts = [scenario_text(law.levels), *law.describe()]
    resolver.monitor.say(f"generator {label}: {'; '.join(filter(None, facts))}")
    return law


def sample_batch(
    study: StudyInput,
    n: int,
    generator: str | None,
    seed: int | None,
    complete: bool,
    factors: Mapping[str, Any] | None,
    results: PathInput | None,
    out: Path | None,
    quiet: bool,
) -> Batch:
    if not 1 <= n <= MAX_SAMPLE:
        raise InputError(f"the number of rows must be between 1 and {MAX_SAMPLE:,}")
    context = load_study(study)
    with resolver_for(context, Monitor(quiet), results) as resolver:
        law = one_law(resolver, generator, factors, n)
    if out:
        check_destination(out, context.inputs)
    with law.blame(), np.errstate(all="ignore"):
        law.sampler.check(n)
        batch = law.sampler.draw(n, law.streams.child("sample", seed, n))[0]
        if complete:
            batch = _completed(batch, context)
    if out:
        from simstudy.tables.export import batch_table, write_table

        write_table(out, batch_table(batch))
    return batch


def _completed(batch: Batch, context: StudyContext) -> Batch:
    offers = context.registry.manager.hook.simstudy_complete_data(batch=batch)
    if not offers:
        raise InputError("it has no potential outcomes, so there are no complete data")
    types, columns = dict(batch.schema.columns), dict(batch.columns)
    for offer in offers:
        for name, column in offer.items():
            shown = f"true_{name}" if name in columns else name
            types[shown], columns[shown] = column, batch.reveal(name)
    return Batch(attrs.evolve(batch.schema, columns=types), columns)


def sample(
    study: StudyInput,
    n: int,
    *,
    generator: str | None = None,
    seed: int | None = None,
    complete: bool = False,
    factors: Mapping[str, Any] | None = None,
    results: PathInput | None = None,
) -> pd.DataFrame:
    """Synthetic rows. `complete` adds `y0`, `y1` and `propensity`. `seed` leaves a fit alone."""
    return sample_batch(study, n, generator, seed, complete, factors, results, None, True).frame()


def save(
    study: StudyInput,
    out: PathInput,
    *,
    generator: str | None = None,
    factors: Mapping[str, Any] | None = None,
    results: PathInput | None = None,
    quiet: bool = True,
) -> None:
    """Write a learned generator's fit to a folder, for `use: saved` in any other study."""
    folder, context = Path(out), load_study(study)
    if folder.exists() and (
        folder.is_file() or {x.name for x in folder.iterdir()} - {FACTS, ARRAYS}
    ):
        raise InputError(f"{folder} holds something else; choose another folder")
    with resolver_for(context, Monitor(quiet), results) as resolver:
        law = one_law(resolver, generator, factors, None)
    with law.blame():
        if law.sampler.fitted is None:
            raise InputError("only a learned generator can be saved")
    write_fitted(folder, law.sampler.fitted)


def estimate_table(
    study: StudyInput, generator: str | None, out: Path | None = None, quiet: bool = True
) -> Any:
    from simstudy.results.estimates_file import estimates_table
    from simstudy.tables.export import write_table

    context, monitor = load_study(study), Monitor(quiet)
    labelled: dict[Any, Any] = {}
    with resolver_for(context, monitor, None) as resolver:
        for label, point in select(context, generator, None):
            methods = [
                resolver.estimator(name, point.values) for name in resolver.estimator_entries
            ]
            law = resolver.generator(label, point.values)
            if law.sampler.genuine and (key := (label, *point.shown.values())) not in labelled:
                keys = {"generator": label, "n": law.sampler.genuine.table.n, **point.shown}
                monitor.say(f"generator {label}: {'; '.join(law.describe())}")
                labelled[key] = [(keys, *each) for each in _on_table(resolver, law, methods)]
    if not (rows := [each for found in labelled.values() for each in found]):
        raise InputError(
            'this needs "estimators:", and a generator with "data:"', place=context.place
        )
    table = estimates_table(rows)
    if out:
        check_destination(out, context.inputs)
        write_table(out, table)
    return table


def _on_table(
    resolver: Resolver, law: ResolvedGenerator, methods: Sequence[ResolvedEstimator]
) -> Iterator[Any]:
    assert law.sampler.genuine is not None
    table = attrs.evolve(law.sampler.genuine.table, streams=resolver.streams("estimate"))
    settings = attrs.evolve(settings_of(resolver.context), scores={})
    for method in methods:
        estimands, facts = resolver.match(method, law)
        resolver.monitor.say(f"  estimator {method.label}: {'; '.join(facts)}")
        for segment in Fitter(settings, law, is_simulated=False).rows(
            Cell("", method, estimands), table
        ):
            segment.estimand = name = segment.estimand or estimands.names[0]
            # A simulator's own truth is not the real table's: only a declared one applies.
            if name in law.declared and isinstance(law.truths[name], LawTruth | ResolvedEstimator):
                truth = law_truth(law, name, math.inf)
                segment.numbers |= {k: np.array([x]) for k, x in zip(("truth", "truth_se"), truth)}
            yield method.label, segment


def estimate(study: StudyInput, *, generator: str | None = None) -> pd.DataFrame:
    """The study's estimators applied to its generators' genuine tables."""
    from simstudy.tables.export import plain

    return plain(estimate_table(study, generator)).to_pandas()
