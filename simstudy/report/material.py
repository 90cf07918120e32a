"""What a report is made from: a folder's tables and rows, arranged for reading."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs

from simstudy.errors import InputError, suggest
from simstudy.interfaces import Rows
from simstudy.results import display
from simstudy.results.cells import cell_segments, successful
from simstudy.results.folder import PARTS
from simstudy.results.index import DerivedIndex
from simstudy.results.manifest import Manifest, ScenarioRecord
from simstudy.results.store import Store

#: The most summary rows that the figures and findings read. The tables' files have them all.
MOST_ROWS = 200_000
_SHOWN_TROUBLES = 8

TextTable = tuple[list[str], list[list[str]], int]


@attrs.frozen(eq=False)
class Case:
    """One scenario and estimand. `rows` has the summary's, by metric and then estimator."""

    scenario: ScenarioRecord
    estimand: str
    labels: dict[str, Any]
    rows: dict[str, dict[str, display.Row]] = attrs.field(factory=dict)

    def title(self, without: str = "") -> str:
        named = {k: v for k, v in self.labels.items() if k != without}
        bare = [str(named.pop(key)) for key in ("generator", "estimand") if key in named]
        return ", ".join(filter(None, [*bare, display.scenario_text(named)]))

    def known(self, metric: str) -> dict[str, display.Row]:
        return {
            k: row for k, row in self.rows.get(metric, {}).items() if display.is_known(row["value"])
        }


@attrs.frozen(eq=False, slots=False)
class ReportData:
    folder: Path
    manifest: Manifest
    state: DerivedIndex
    arrow: Callable[[str], Any]
    where: Mapping[str, Any] = attrs.field(factory=dict)

    def narrowed(self, where: Mapping[str, Any]) -> ReportData:
        known = [*(self.manifest.scenarios[0].keys if self.manifest.scenarios else ()), "estimand"]
        for name in where.keys() - known:
            raise InputError(f'there is no factor "{name}"{suggest(name, known)}')
        return attrs.evolve(self, where=where) if where else self

    def table(self, name: str, most: int = MOST_ROWS) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = self.arrow(name).slice(0, most).to_pylist()
        return rows

    @cached_property
    def estimators(self) -> list[str]:
        return list(
            dict.fromkeys(label for each in self.manifest.scenarios for label in each.cells)
        )

    @cached_property
    def headline(self) -> list[str]:
        manifest = self.manifest
        return display.chosen_metrics(
            list(manifest.metrics), [*manifest.own_metrics, *manifest.scores]
        )

    @cached_property
    def cases(self) -> list[Case]:
        """Their labels leave out what they all share, but for n."""
        scenarios = {tuple(each.keys.values()): each for each in self.manifest.scenarios}
        rows, found = self.table("summary"), {}
        names = [*display.key_names(rows), "estimand"]
        for row in rows:
            if (key := tuple(row[name] for name in names)) not in found:
                found[key] = Case(scenarios[key[:-1]], key[-1], dict(zip(names, key)))
            found[key].rows.setdefault(row["metric"], {})[row["estimator"]] = row
        cases = [x for x in found.values() if all(x.labels[k] == v for k, v in self.where.items())]
        shared = [k for k in names if k != "n" and len({case.labels[k] for case in cases}) == 1]
        return [
            attrs.evolve(x, labels={k: v for k, v in x.labels.items() if k not in shared})
            for x in cases
        ]

    def having(self, metric: str) -> list[Case]:
        return [case for case in self.cases if case.known(metric)]

    @cached_property
    def _store(self) -> Store:
        return Store(self.folder / PARTS, self.manifest.timeout)

    def fits(self, case: Case, most: int = 5000) -> dict[str, Rows]:
        """Each estimator's successful rows, among the first `most` replicates."""
        scenario = attrs.evolve(case.scenario, replicates=min(case.scenario.replicates, most))
        found = {}
        for estimator in scenario.cells:
            segment = cell_segments(self._store, self.manifest, scenario, estimator).get(
                case.estimand
            )
            if segment and len(rows := successful(segment, self.manifest.alpha)):
                found[estimator] = rows
        return found

    def summary_table(self, name: str, most: int) -> tuple[TextTable, str]:
        table = self.arrow(name)
        limit = most * len({*table.slice(0, 200)["metric"].to_pylist()})
        caption = "Monte Carlo errors are in brackets."
        if len(table) > limit:
            caption += f" These are the first {most} rows; {name}.csv has them all."
        return display.wide(table.slice(0, limit).to_pylist(), self.headline), caption

    def tables(self, most: int) -> list[tuple[TextTable, str]]:
        """The summary and the criteria, with captions."""
        found = [self.summary_table("summary", most)]
        if self.manifest.criteria:
            caption = (
                '"differs" marks an adjusted p-value under 0.05. '
                '"genuine" is what genuine rows get.'
            )
            found.append((display.criteria_table(self.manifest.criteria), caption))
        return [(table, caption) for table, caption in found if table[1]]

    def gaps(self) -> list[str]:
        state, notes = self.state, list(self.state.warnings)
        if state.partial:
            notes.insert(
                0,
                (
                    f"PARTIAL: this summary is partial, with {state.fits_done:,} "
                    f"of {state.fits_total:,} fits done."
                ),
            )
        if short := sum(each.imprecise and each.settled for each in self.manifest.scenarios):
            notes.append(f'{short} scenario(s) reached "max" short of the precision asked.')
        return notes

    def notes(self) -> list[str]:
        notes, troubles = self.gaps(), list(map(attrs.asdict, self.state.failures))
        for each in troubles[:_SHOWN_TROUBLES]:
            first, message = display.scenario_text(each["first"]), each["message"].split("\n")[0]
            notes.append(
                f"{each['estimator']}: {each['count']} x {each['status']}: "
                f"{message} [first: {first}]"
            )
        if len(troubles) > _SHOWN_TROUBLES:
            notes.append("More kinds of failure or warning are in estimates.parquet.")
        return notes
