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
from simstudy.data import Batch, Column
from simstudy.data.schema import find_label
from simstudy.errors import InputError, suggest
from simstudy.execution.check import CheckResult, try_plan
from simstudy.execution.jobs import law_truth
from simstudy.fit.fitter import Fitter
from simstudy.interfaces import LawTruth
from simstudy.interfaces.fitted import ARRAYS, FACTS, write_fitted
from simstudy.monitor import Monitor
from simstudy.plan.plan import describe_law, levels, make_plan, resolve_cell, settings_of
from simstudy.plan.resolver import Resolver
from simstudy.plan.scenario import Cell, Law, ResolvedEstimator
from simstudy.results.display import label_text, scenario_text
from simstudy.results.folder import check_ours
from simstudy.spec.grid import Point
from simstudy.spec.load import Loaded, StudyInput, load_study

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
PathInput = str | os.PathLike[str]
MAX_SAMPLE = 100_000_000


@contextlib.contextmanager
def workshop_for(loaded: Loaded, monitor: Monitor, results: PathInput | None) -> Iterator[Resolver]:
    """Fitted generators are shared with the study's results folder, if it may be written."""
    folder, scratch = results_folder(loaded.path, results)
    try:
        check_ours(folder)
    except InputError:
        if results is not None:
            raise
        yield Resolver(loaded, None, monitor)
        return
    with scratch or contextlib.nullcontext():
        yield Resolver(loaded, folder, monitor)


def check(
    study: StudyInput,
    *,
    results: PathInput | None = None,
    workers: int | None = None,
    quiet: bool = False,
) -> CheckResult:
    """Validate a study, try everything in it, and forecast its time."""
    loaded, monitor = load_study(study), Monitor(quiet)
    with workshop_for(loaded, monitor, results) as workshop:
        plan = make_plan(workshop)
    announce(plan, monitor, loaded.surroundings.registry)
    with contextlib.closing(executor_for(plan, loaded, workers, None, None)) as executor:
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
    loaded: Loaded, generator: str | None, factors: Mapping[str, Any] | None
) -> list[tuple[str, Point]]:
    """The study's scenarios, narrowed to one generator and to some factors' levels."""
    found = levels(loaded)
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
    workshop: Resolver, generator: str | None, factors: Mapping[str, Any] | None, n: int | None
) -> Law:
    """One generator, at the first level of each factor that is not given."""
    labels = list(workshop.loaded.study.generators)
    if generator is None and len(labels) > 1:
        raise InputError(f"choose a generator with --generator: {', '.join(labels)}")
    label, point = select(workshop.loaded, generator, factors)[0]
    level = {**point.values, **({"n": n} if n else {})}
    recipe = workshop.recipe(label, level)
    law = workshop.law(recipe, level.get("n"))
    facts = [scenario_text(recipe.data_reads), *describe_law(law)]
    workshop.monitor.say(f"generator {label}: {'; '.join(filter(None, facts))}")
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
    loaded = load_study(study)
    with workshop_for(loaded, Monitor(quiet), results) as workshop:
        law = one_law(workshop, generator, factors, n)
    if out:
        check_destination(out, loaded.inputs)
    with law.blame(), np.errstate(all="ignore"):
        law.source.check(n)
        batch = law.source.draw(n, law.streams.child("sample", seed, n))[0]
        if complete:
            batch = _completed(batch)
    if out:
        from simstudy.tables.export import batch_table, write_table

        write_table(out, batch_table(batch))
    return batch


def _completed(batch: Batch) -> Batch:
    if "y0" not in batch.schema.latent:
        raise InputError("it has no potential outcomes, so there are no complete data")
    outcome = attrs.evolve(batch.schema.columns[batch.schema.role("outcome")], incomplete=False)
    types, columns = dict(batch.schema.columns), dict(batch.columns)
    for name, column in {"y0": outcome, "y1": outcome, "propensity": Column()}.items():
        if name in batch.schema.latent:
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
    folder, loaded = Path(out), load_study(study)
    if folder.exists() and (
        folder.is_file() or {x.name for x in folder.iterdir()} - {FACTS, ARRAYS}
    ):
        raise InputError(f"{folder} holds something else; choose another folder")
    with workshop_for(loaded, Monitor(quiet), results) as workshop:
        law = one_law(workshop, generator, factors, None)
    with law.blame():
        if law.source.fitted is None:
            raise InputError("only a learned generator can be saved")
    write_fitted(folder, law.source.fitted)


def estimate_table(
    study: StudyInput, generator: str | None, out: Path | None = None, quiet: bool = True
) -> Any:
    from simstudy.results.estimates_file import estimates_table
    from simstudy.tables.export import write_table

    loaded, monitor = load_study(study), Monitor(quiet)
    labelled: dict[Any, Any] = {}
    with workshop_for(loaded, monitor, None) as workshop:
        for label, point in select(loaded, generator, None):
            methods = [workshop.method(name, point.values)[0] for name in workshop.estimators]
            law = workshop.law(workshop.recipe(label, point.values), point.values.get("n"))
            if law.source.genuine and (key := (label, *point.shown.values())) not in labelled:
                keys = {"generator": label, "n": law.source.genuine.table.n, **point.shown}
                monitor.say(f"generator {label}: {'; '.join(describe_law(law))}")
                labelled[key] = [(keys, *each) for each in _on_table(workshop, law, methods)]
    if not (rows := [each for found in labelled.values() for each in found]):
        raise InputError(
            'this needs "estimators:", and a generator with "data:"', place=loaded.place
        )
    table = estimates_table(rows)
    if out:
        check_destination(out, loaded.inputs)
        write_table(out, table)
    return table


def _on_table(workshop: Resolver, law: Law, methods: Sequence[ResolvedEstimator]) -> Iterator[Any]:
    assert law.source.genuine is not None
    table = attrs.evolve(law.source.genuine.table, streams=workshop.streams("estimate"))
    settings = attrs.evolve(settings_of(workshop.loaded), scores={})
    for method in methods:
        estimands, facts = resolve_cell(workshop, law, method)
        workshop.monitor.say(f"  estimator {method.label}: {'; '.join(facts)}")
        for segment in Fitter(settings, law).rows(Cell("", method, estimands), table, False):
            segment.estimand = name = segment.estimand or (*estimands, "ate")[0]
            # A simulator's own truth is not the real table's: only a declared one applies.
            if name in law.declared and isinstance(law.truths[name], LawTruth | ResolvedEstimator):
                truth = law_truth(law, name, math.inf, settings)
                segment.numbers |= {k: np.array([x]) for k, x in zip(("truth", "truth_se"), truth)}
            yield method.label, segment


def estimate(study: StudyInput, *, generator: str | None = None) -> pd.DataFrame:
    """The study's estimators applied to its generators' genuine tables."""
    from simstudy.tables.export import plain

    return plain(estimate_table(study, generator)).to_pandas()
