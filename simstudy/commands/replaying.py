"""`replay`: one stored fit again, in this process."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from simstudy.commands.inspection import PathInput, narrowed
from simstudy.data import Batch, Dataset
from simstudy.data.columns import ERROR
from simstudy.data.status import debugging
from simstudy.errors import InputError, suggest
from simstudy.fit.fitter import Fitter
from simstudy.monitor import Monitor
from simstudy.plan.plan import make_plan
from simstudy.plan.resolver import Resolver
from simstudy.results.cells import with_truth
from simstudy.results.display import scenario_text
from simstudy.results.folder import PARTS
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.results.store import Store
from simstudy.spec.load import StudyInput, load_study

if TYPE_CHECKING:
    import pandas as pd


@attrs.frozen
class Replay:
    """`data` is None if the generator failed. `table` holds the rows, in Arrow."""

    title: str
    data: Dataset | None
    table: Any

    @property
    def estimates(self) -> pd.DataFrame:
        from simstudy.tables.export import plain

        return plain(self.table).to_pandas()


def replay(
    folder: PathInput,
    *,
    estimator: str | None = None,
    replicate: int | None = None,
    generator: str | None = None,
    n: int | None = None,
    factors: Mapping[str, Any] | None = None,
    pdb: bool = False,
    study: StudyInput | None = None,
) -> Replay:
    """Repeat one replicate: by default the first that failed, for every estimator.

    It runs the study's plugins. Give `study` if that was a dictionary that held objects.
    """
    from simstudy.results.estimates_file import estimates_table

    folder, monitor = Path(folder), Monitor(quiet=True)
    manifest = Manifest.load(folder)
    if not manifest.study:
        raise InputError(f"{folder} holds results made elsewhere, which cannot be replayed")
    wanted = {"generator": generator, "n": n, **(factors or {})}
    scenarios = narrowed(manifest.scenarios, [each.keys for each in manifest.scenarios], wanted)
    if estimator is not None and estimator not in scenarios[0].cells:
        raise InputError(
            f'the study has no estimator "{estimator}"{suggest(estimator, scenarios[0].cells)}'
        )
    labels = [estimator] if estimator else list(scenarios[0].cells)
    scenario, replicate = _chosen(
        scenarios, labels, replicate, Store(folder / PARTS, manifest.timeout)
    )

    def is_wanted(label: str, shown: Mapping[str, Any], size: int | None) -> bool:
        return (label, shown) == (scenario.generator, scenario.factors) and size in (
            None,
            scenario.n,
        )

    context = load_study(
        study or manifest.study, folder=Path(manifest.study_folder or "."), is_stored=not study
    )
    plan = make_plan(Resolver(attrs.evolve(context, keep=is_wanted), folder, monitor))
    sample, keys = plan.scenarios[0], plan.manifest.scenarios[0].cells
    if changed := [label for label in labels if keys[label] != scenario.cells[label]]:
        monitor.warn(
            f"the code, data or libraries behind {', '.join(changed)} changed since the run"
        )
    settings, rows, view = plan.settings, [], None
    with debugging(pdb):
        (data,) = sample.draw([replicate])
        fitter = Fitter(settings, sample.generator)
        for label in labels:
            cell = sample.cells[keys[label]]
            if isinstance(data, Batch):
                view = Dataset.view(
                    data, 0, fitter.request(cell, data).streams, settings.confidence
                )
            for segment in fitter.rows(cell, data):
                segment.estimand = segment.estimand or cell.estimands.names[0]
                rows.append((scenario.keys, label, with_truth(segment, manifest, scenario)))
    return Replay(
        scenario_text({**scenario.keys, "replicate": replicate}), view, estimates_table(rows)
    )


def _chosen(
    scenarios: list[ScenarioRecord], labels: list[str], replicate: int | None, store: Store
) -> tuple[ScenarioRecord, int]:
    for scenario in scenarios:
        outcomes = [store.outcomes(scenario.cells[label], scenario.replicates) for label in labels]
        failed = np.flatnonzero((np.array(outcomes) == ERROR).any(axis=0)) + 1
        if len(failed) and (replicate is None or replicate in failed):
            return scenario, replicate or int(failed[0])
    if replicate is not None and not 1 <= replicate <= scenarios[0].replicates:
        raise InputError(f"replicates run from 1 to {scenarios[0].replicates}")
    return scenarios[0], replicate or 1
