"""`assess`: the criteria, on a synthetic table that other software made."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import product
from typing import Any

from simstudy.commands.imported import open_table, refuse_study_folder, write_results
from simstudy.commands.results import Results, results_folder
from simstudy.errors import InputError
from simstudy.fit.criteria import judge
from simstudy.interfaces import SimulatorCriterion
from simstudy.monitor import Monitor
from simstudy.plan.builder import Builder
from simstudy.plan.manifest import definitions
from simstudy.plan.measures import default_entries
from simstudy.random_state import keeping_random_state
from simstudy.results.folder import PARTS, claimed
from simstudy.results.manifest import Manifest
from simstudy.results.store import Store
from simstudy.spec.context import StudyContext
from simstudy.streams import Streams
from simstudy.tables import Roles


@keeping_random_state()
def assess(
    train: Any,
    test: Any,
    synthetic: Any,
    *,
    treatment: str | None = None,
    outcome: str | None = None,
    covariates: Sequence[str] | None = None,
    categorical: Sequence[str] = (),
    treated: str | None = None,
    control: str | None = None,
    event: str | None = None,
    criteria: Sequence[str] = (),
    sizes: Sequence[int] = (),
    seed: int = 0,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    na: Sequence[str | float] = (),
    out: str | os.PathLike[str] | None = None,
    report: bool | None = None,
    quiet: bool = True,
) -> Results:
    """How like genuine rows a synthetic table is. Each table is a file or a data frame.

    Args:
        train: The genuine rows from which the generator learnt.
        test: Genuine rows that it never saw.
        synthetic: The rows that it made.
        treatment, outcome, covariates, categorical, treated, control, event: The columns' roles, as
            for any generator that starts from a table.
        criteria: The names of the criteria. By default, those that a study applies.
        sizes: The numbers of synthetic rows to judge. By default, all of them.
        seed: The seed of the criteria's random numbers.
        sheet, decimal, encoding, na: How to read the tables, as under a study's `data:`.
        out: A folder for the results.
        report: Whether to write the report. By default it is written if there is an `out`.
        quiet: Whether to keep from printing progress and how the tables were read.
    """
    monitor = Monitor(quiet)
    builder = Builder(StudyContext())
    names = criteria or default_entries(builder.context, "criterion")
    plugins = {name: builder.plugin("criterion", name, {}) for name in names}
    for name in [name for name in plugins if isinstance(plugins[name], SimulatorCriterion)]:
        if criteria:
            raise InputError(f'"{name}" needs a generator to draw from; use it in a study')
        del plugins[name]

    roles = Roles(
        treatment=treatment,
        outcome=outcome,
        covariates=None if covariates is None else tuple(covariates),
        categorical=tuple(categorical),
        treated=treated,
        control=control,
        event=event,
    )
    tables = [open_table(table, sheet, decimal, encoding, na) for table in (train, test, synthetic)]
    (train_rows, test_rows, synthetic_rows), notes = roles.load(tables)
    monitor.say("; ".join([f"columns: {', '.join(train_rows.columns)}", *notes]))
    if not all(1 <= size <= synthetic_rows.n for size in sizes):
        raise InputError(f"a size must be between 1 and the {synthetic_rows.n} synthetic rows")

    manifest = Manifest("Synthetic rows against genuine ones", [], {})
    manifest.definitions["criteria"] = definitions(plugins)
    tasks = list(product(plugins, sizes or [synthetic_rows.n]))
    folder, scratch = results_folder(None, out)
    with claimed(folder):
        refuse_study_folder(folder)
        with monitor.bar("judging") as show_progress:
            for done, (name, size) in enumerate(tasks, start=1):
                streams = Streams().child(seed, name, size)
                result = judge(plugins[name], train_rows, test_rows, synthetic_rows, size, streams)
                labels = {"generator": "synthetic", "criterion": name, "setting": ""}
                manifest.criteria.append(labels | result)
                show_progress(done / len(tasks))
        wants_report = out is not None if report is None else report
        return write_results(folder, manifest, Store(folder / PARTS), scratch, wants_report)
