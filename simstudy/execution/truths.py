"""The truths that are one number for a law: computed once, kept apart from the fits."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.execution.dispatcher import Errand
from simstudy.execution.jobs import TruthJob, TruthWanted
from simstudy.interfaces.metric import mean_of
from simstudy.plan.plan import Plan
from simstudy.results.cells import cell_segments, successful
from simstudy.results.derive import rows_key
from simstudy.results.store import Store
from simstudy.tables.atomic import write_whole

_JOBS = 64


class TruthKeeper:
    """Fills in `manifest.truths`, from its own file or by errands."""

    def __init__(self, plan: Plan, store: Store, folder: Path) -> None:
        self.plan, self.store, self.folder = plan, store, folder
        self.path = folder / "store" / "truths.json"
        self.outstanding = 0
        try:
            self.known: dict[str, list[Any]] = json.loads(self.path.read_bytes())
        except (OSError, ValueError):
            self.known = {}

    def lacking(self) -> list[Errand]:
        """Errands for every estimand that is asked for, declared, or already among the rows."""
        wanted = {}
        for position, sample in enumerate(self.plan.scenarios):
            stored = [entry.estimand for key in sample.cells for entry in self.store.entries(key)]
            for name in sample.law_truths(stored):
                if name not in self.plan.manifest.truths.get(sample.generator.truth_key, {}):
                    wanted[sample.generator.truth_key, name] = TruthWanted(position, name, math.inf)
        return self._errands(wanted.values())

    def refinements(self) -> list[Errand]:
        """Errands for the truths whose error is over a tenth of that of some bias."""
        # Finding them reads every row, so a finished study remembers the answer.
        rows = rows_key(self.plan.manifest, self.store)
        if self.known.get("refined", [None])[0] != rows:
            self.known["refined"] = [rows, *self._too_rough()]
            write_whole(self.path, json.dumps(self.known))
        return self._errands(TruthWanted(*each) for each in self.known["refined"][1:])

    def _too_rough(self) -> Iterable[TruthWanted]:
        manifest, wanted = self.plan.manifest, dict[tuple[str, str], TruthWanted]()
        for position, scenario in zip(self.plan.scenario_of, manifest.scenarios):
            errors = {
                k: se for k, (_, se) in manifest.truths.get(scenario.law, {}).items() if se > 0
            }
            for estimator in scenario.cells if errors else ():
                for name, segment in cell_segments(
                    self.store, manifest, scenario, estimator
                ).items():
                    values = successful(segment, manifest.alpha).estimate
                    needed = mean_of(values).mcse / 10 if len(values) > 1 else math.inf
                    if 1e-12 * np.abs(values).max(initial=0) < needed < errors.get(name, 0):
                        tolerance = 2.0 ** math.floor(math.log2(needed))
                        asked = TruthWanted(position, name, tolerance)
                        key = scenario.law, name
                        wanted[key] = min(wanted.get(key, asked), asked, key=lambda x: x.tolerance)
        return wanted.values()

    def _name(self, wanted: TruthWanted) -> str:
        law = self.plan.scenarios[wanted.sample].generator
        return f"{law.truth_key} {wanted.estimand} {wanted.tolerance}"

    def _errands(self, wanted: Iterable[TruthWanted]) -> list[Errand]:
        unknown = []
        for each in wanted:
            if self._name(each) in self.known:
                self._adopt({each: self.known[self._name(each)]})
            else:
                unknown.append(each)
        step = math.ceil(len(unknown) / _JOBS) or 1
        chunks = [unknown[start : start + step] for start in range(0, len(unknown), step)]
        self.outstanding += len(chunks)
        return [self._errand(chunk) for chunk in chunks]

    def _errand(self, chunk: list[TruthWanted]) -> Errand:
        def collect(values: list[list[float]]) -> None:
            self._adopt(dict(zip(chunk, values)))
            self.outstanding -= 1
            if not self.outstanding:
                write_whole(self.path, json.dumps(self.known))
                self.plan.manifest.save(self.folder)

        return TruthJob(chunk), collect

    def _adopt(self, values: Mapping[TruthWanted, list[float]]) -> None:
        for wanted, value in values.items():
            law = self.plan.scenarios[wanted.sample].generator
            self.known[self._name(wanted)] = value
            self.plan.manifest.truths.setdefault(law.truth_key, {})[wanted.estimand] = value
