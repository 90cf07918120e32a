"""`solve`: the sample size at which a metric reaches a target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from simstudy.commands.crossing import find_crossing
from simstudy.commands.inspection import PathInput, select
from simstudy.commands.results import results_folder
from simstudy.commands.running import run_loaded
from simstudy.data import Array
from simstudy.errors import InputError, suggest
from simstudy.monitor import Monitor
from simstudy.plan.entries import labelled
from simstudy.plan.measures import build_all
from simstudy.plan.plan import DEFAULT_REPLICATES
from simstudy.results.display import scenario_text
from simstudy.spec.load import StudyInput, load_study
from simstudy.spec.study import Precision

if TYPE_CHECKING:
    import pandas as pd

_LEAST_REPLICATES = 200


@attrs.frozen
class _Runs:
    """One estimator in one setting, run at whatever sizes the search asks for."""

    study: StudyInput
    changes: dict[str, Any]
    keys: dict[str, Any]
    estimator: str
    metric: str
    replicates: int
    folder: Path
    options: dict[str, Any]

    def summary(self, sizes: Sequence[int], share: float) -> list[dict[str, Any]]:
        count = max(round(self.replicates * share), min(self.replicates, _LEAST_REPLICATES))
        changes = self.changes | {"sample_sizes": list(sizes), "replicates": count}
        context = attrs.evolve(
            load_study(self.study, changes),
            keep=lambda label, shown, _: {"generator": label, **shown} == self.keys,
        )
        results = run_loaded(context, self.folder, report=False, quiet=True, **self.options)
        rows = results.arrow("summary").to_pylist()
        return [x for x in rows if (x["metric"], x["estimator"]) == (self.metric, self.estimator)]

    def curve(self, estimand: str, sizes: Sequence[int], share: float) -> tuple[Array, Array]:
        by_size = {x["n"]: x for x in self.summary(sizes, share) if x["estimand"] == estimand}
        pairs = [[by_size.get(n, {}).get(name) for n in sizes] for name in ("value", "mcse")]
        values, errors = np.array(pairs, dtype=float)
        return values, errors


def solve(
    study: StudyInput,
    metric: str,
    target: float,
    *,
    estimator: str | None = None,
    generator: str | None = None,
    factors: Mapping[str, Any] | None = None,
    between: tuple[int, int] = (4, 100_000),
    replicates: int | None = None,
    out: PathInput | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    quiet: bool = True,
) -> pd.DataFrame:
    """For each generator, level and estimator: `n`, with a 95% interval from `lower` to `upper`.

    Where the target is out of reach, `message` says so.
    """
    import pandas as pd

    context, monitor = load_study(study), Monitor(quiet)
    spec, is_score = context.study, metric in labelled(context.study.scores)
    own = {label: entry for label, (entry, _) in labelled(spec.metrics or []).items()}
    metrics = {"failure_rate": None} if is_score else {metric: own.get(metric)}
    is_share = not is_score and build_all(context, "metric", "metrics", metrics)[metric].proportion
    if not 1 <= between[0] < between[1]:
        raise InputError("the sizes to search must rise, from 1 or more")
    if is_share and not 0 < target < 1:
        raise InputError(f"a target for {metric} lies between 0 and 1")
    entries = {label: entry for label, (entry, _) in labelled(spec.estimators).items()}
    if estimator is not None and estimator not in entries:
        raise InputError(f'the study has no estimator "{estimator}"{suggest(estimator, entries)}')
    stated = spec.replicates.min if isinstance(spec.replicates, Precision) else spec.replicates
    count = replicates or stated or DEFAULT_REPLICATES
    start = int(np.median(spec.sample_sizes or 100))
    name = context.path and context.path.with_stem(f"{context.path.stem}-solve")
    (folder, scratch) = results_folder(name, out)
    options = {"workers": workers, "scheduler": scheduler}
    settings = ({"generator": label, **x.shown} for label, x in select(context, generator, factors))
    rows = []
    for keys in {tuple(each.items()): each for each in settings}.values():
        for label in [estimator] if estimator else entries:
            chosen = {each: entries[each] for each in (label, spec.reference or label)}
            changes: dict[str, Any] = {"estimators": chosen, "metrics": metrics}
            changes |= {"criteria": [], "exclude": []}
            runs = _Runs(study, changes, keys, label, metric, count, folder, options)
            for estimand in [row["estimand"] for row in runs.summary([start], 0.25)]:
                found = find_crossing(
                    partial(runs.curve, estimand), target, is_share, start, between
                )
                case = keys | {"estimator": label, "estimand": estimand}
                rows.append(case | {"metric": metric, "target": target} | found._asdict())
                answer = f"n = {found.n:.0f} (95% interval {found.lower:.0f} to {found.upper:.0f})"
                monitor.say(f"{scenario_text(case)}: {found.message or answer}")
    if scratch:
        scratch.cleanup()
    return pd.DataFrame(rows)
