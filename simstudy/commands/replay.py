"""`replay`: one stored replicate again, in this process."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
import numpy as np
import pyarrow as pa

from simstudy.commands.selection import Levels, narrowed, select_estimators
from simstudy.commands.stored_study import load_stored_study
from simstudy.data import Batch, Dataset
from simstudy.data.columns import ERROR
from simstudy.data.status import debugging
from simstudy.errors import InputError
from simstudy.fit.fitter import Fitter
from simstudy.monitor import Monitor
from simstudy.paths import user_path
from simstudy.plan.plan import Plan
from simstudy.plan.planner import make_plan
from simstudy.plan.resolver import Resolver
from simstudy.random_state import keeping_random_state
from simstudy.results.cells import with_truth
from simstudy.results.display import scenario_text
from simstudy.results.estimates_file import estimates_table
from simstudy.results.folder import PARTS
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.results.segment import Segment
from simstudy.results.store import Store
from simstudy.spec.context import StudyContext
from simstudy.spec.load import StudyInput, load_study
from simstudy.tables.export import plain

if TYPE_CHECKING:
    import pandas as pd


@attrs.frozen
class Replay:
    """One replicate, computed again.

    Attributes:
        title: Its scenario and its number.
        data: Its data as an estimator sees them, or None if the generator failed.
        table: Its rows, in Arrow.
    """

    title: str
    data: Dataset | None
    table: pa.Table

    @property
    def estimates(self) -> pd.DataFrame:
        """Its rows, with the columns of `Results.estimates`."""
        return plain(self.table).to_pandas()


@keeping_random_state()
def replay(
    folder: str | os.PathLike[str],
    *,
    estimator: str | None = None,
    replicate: int | None = None,
    generator: str | None = None,
    n: int | None = None,
    factors: Levels | None = None,
    pdb: bool = False,
    study: StudyInput | None = None,
) -> Replay:
    """Draw one replicate of a stored study again, and fit it in this process.

    It runs the study's plugins, as they are now, and warns if they have changed since the run.

    Of a folder that has finished results and an unfinished later run, it repeats the later.

    Args:
        folder: A results folder.
        estimator: One estimator's label. The default is all of them.
        replicate: Its number, from 1. The default is the first that failed, or else 1.
        generator: Narrows the scenarios to one generator. Of those that are left, the first in
            which the replicate failed is taken, or else the first.
        n: Narrows them to one sample size.
        factors: Narrows them to a level of each of these factors.
        pdb: Whether to open the debugger where a plugin raises.
        study: The study, which is needed if it was a dictionary that held functions or data.
    """
    folder = user_path(folder)
    manifest = Manifest.latest(folder)
    if not manifest.study:
        raise InputError(f"{folder} holds results made elsewhere, which cannot be replayed")
    wanted = {"generator": generator, "n": n, **(factors or {})}
    records = narrowed(manifest.scenarios, [record.keys for record in manifest.scenarios], wanted)
    labels = select_estimators(records[0].cells, estimator)
    record, replicate = _choose(records, labels, replicate, Store(folder / PARTS, manifest.timeout))

    context = load_study(study) if study else load_stored_study(folder, manifest)
    plan = _plan_of(record, context, folder)
    _warn_of_changes(record, plan, labels)
    with debugging(pdb):
        data, fits = _fit(plan, labels, replicate)
    rows = [(record.keys, label, with_truth(segment, manifest, record)) for label, segment in fits]
    title = scenario_text({**record.keys, "replicate": replicate})
    return Replay(title, data, estimates_table(rows, with_paths=True))


def _choose(
    records: Sequence[ScenarioRecord], labels: Sequence[str], replicate: int | None, store: Store
) -> tuple[ScenarioRecord, int]:
    """The scenario and replicate to repeat: a failure if there is one, and else the first."""
    for record in records:
        outcomes = [store.outcomes(record.cells[label], record.replicates) for label in labels]
        failed = np.flatnonzero((np.array(outcomes) == ERROR).any(axis=0)) + 1
        if replicate is None and len(failed):
            return record, int(failed[0])
        if replicate is not None and replicate in failed:
            return record, replicate
    first = records[0]
    if replicate is None:
        return first, 1
    if not 1 <= replicate <= first.replicates:
        raise InputError(f"replicates run from 1 to {first.replicates}")
    return first, replicate


def _plan_of(record: ScenarioRecord, context: StudyContext, folder: Path) -> Plan:
    """A plan of that scenario alone, so that no other generator is prepared."""

    def is_wanted(generator: str, factors: Levels, n: int | None) -> bool:
        has_size = n is None or n == record.n
        return generator == record.generator and factors == record.factors and has_size

    context = context.narrowed(is_wanted)
    return make_plan(Resolver(context, folder, Monitor(quiet=True)))


def _warn_of_changes(record: ScenarioRecord, plan: Plan, labels: Sequence[str]) -> None:
    keys = plan.manifest.scenarios[0].cells
    if changed := [label for label in labels if keys[label] != record.cells[label]]:
        names = ", ".join(changed)
        Monitor().warn(f"the code, data or libraries behind {names} changed since the run")


def _fit(
    plan: Plan, labels: Sequence[str], replicate: int
) -> tuple[Dataset | None, list[tuple[str, Segment]]]:
    """The replicate's data, and each estimator's label with its row for each estimand."""
    scenario = plan.scenarios[0]
    keys = plan.manifest.scenarios[0].cells
    fitter = Fitter(plan.settings, scenario.generator)
    (drawn,) = scenario.draw([replicate])
    data = None
    fits = []
    for label in labels:
        cell = scenario.cells[keys[label]]
        if isinstance(drawn, Batch):
            streams = fitter.request(cell, drawn).streams
            data = Dataset.view(drawn, 0, streams, plan.settings.confidence)
        for segment in fitter.rows(cell, drawn):
            segment.estimand = segment.estimand or cell.estimands.names[0]
            fits.append((label, segment))
    return data, fits
