"""`manifest.json`: the resolved study, and which stored cells are its current results."""

from __future__ import annotations

import copy
import json
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from simstudy.errors import InputError
from simstudy.results.migrations import FORMAT_VERSION, migrated_manifest
from simstudy.spec.sharing import as_json, without_paths
from simstudy.tables.atomic import write_whole

FORMAT = "simstudy results"
FILE = "manifest.json"
#: The manifest of a run that has not ended. `FILE` goes on describing the tables beside it.
PENDING = Path("store", "pending.json")


class NewerFormatError(InputError):
    """The results were written by a later release, in a format that this one does not know."""


@attrs.define
class ScenarioRecord:
    """One generator, with one value of each factor, at one sample size.

    Attributes:
        generator: The generator's label.
        n: The sample size, if it is known.
        factors: The value of each factor.
        law: The key of the law, which the scenarios that differ only in n share.
        cells: The key under which the store holds each estimator's fits.
        estimands: The estimands that each estimator declares.
        replicates: How many replicates the results cover.
        settled: False while more replicates may be needed.
        imprecise: Whether the last look fell short of a precision target.
        refit_laws: The keys of the further simulators' laws, if the generator has refits.
        is_learned: Whether the law was learned from a real table.
    """

    generator: str
    n: int | None
    factors: dict[str, Any]
    law: str
    cells: dict[str, str]
    estimands: dict[str, list[str]]
    replicates: int
    settled: bool = True
    imprecise: bool = False
    refit_laws: list[str] = attrs.field(factory=list)
    is_learned: bool = False

    @property
    def laws(self) -> list[str]:
        """The key of each simulator's law, in the order in which they take turns."""
        return [self.law, *self.refit_laws]

    @property
    def keys(self) -> dict[str, Any]:
        """The values of the columns that name the scenario in every table."""
        return {"generator": self.generator, "n": self.n, **self.factors}


@attrs.define
class Manifest:
    """All that it takes, besides the store, to make a study's tables and report.

    Attributes:
        title: The study's title.
        scenarios: Its scenarios, in the order of the tables.
        metrics: Each metric's `use:` entry, by label.
        level: The confidence level of the intervals.
        alpha: The level at which tests reject.
        reference: The label of the estimator that relative metrics compare with.
        bundled: The key columns that only spell out a bundle's level.
        aims: The study's aims, in its author's words.
        scores: The labels of its scores.
        own_metrics: The labels of the metrics that only the study's own code can compute.
        timeout: The time limit of a fit, in seconds.
        null: The value that every test is against, if the study sets one.
        default_estimand: The name of the rows of an estimator that names no estimand.
        null_values: The null values of the known estimands, where they are not 0.
        declared_null_values: The same for declared estimands, by law.
        figures: Figures of the simulated data, each with a `name`, a `caption` and `panels`.
        truths: `[truth, standard error]`, by law and then estimand.
        achieved: `[asked, achieved]` for what `adjust` sets, by law and then property.
        criteria: The criteria's results, each with the fields of a `CriterionRecord`.
        resolved: Phrases that say what was decided, by kind of plugin and then label.
        variants: The same phrases at each level of the factors that a plugin reads, as a list of
            `{levels, facts}`. Empty in results that did not record them.
        definitions: What each metric, score and criterion measures, by kind and then label.
        study: The study as it was written, but for its data and its absolute paths. Empty for
            rows that were computed elsewhere.
        study_folder: In format 1, the folder that the study's paths are relative to.
        versions: The version of each package that the results depend on.
        data: The checksum of each data file.
        criterion_keys: The keys of the criteria's stored results, or None if they are not known.
        fitted: The checksums of the fitted generators in use, or None if they are not known.
        tables: The fields of each `TableLayout` of the study, by the table's name.
    """

    title: str
    scenarios: list[ScenarioRecord]
    metrics: dict[str, Any]
    level: float = 0.95
    alpha: float = 0.05
    reference: str | None = None
    aims: list[str] = attrs.field(factory=list)
    scores: list[str] = attrs.field(factory=list)
    own_metrics: list[str] = attrs.field(factory=list)
    timeout: float | None = None
    null: float | None = None
    default_estimand: str = ""
    null_values: dict[str, float] = attrs.field(factory=dict)
    declared_null_values: dict[str, dict[str, float]] = attrs.field(factory=dict)
    figures: list[dict[str, Any]] = attrs.field(factory=list)
    truths: dict[str, dict[str, list[float]]] = attrs.field(factory=dict)
    achieved: dict[str, dict[str, list[Any]]] = attrs.field(factory=dict)
    criteria: list[dict[str, Any]] = attrs.field(factory=list)
    resolved: dict[str, dict[str, list[str]]] = attrs.field(factory=dict)
    study: dict[str, Any] = attrs.field(factory=dict)
    study_folder: str | None = None
    versions: dict[str, str | None] = attrs.field(factory=dict)
    data: dict[str, str] = attrs.field(factory=dict)
    criterion_keys: list[str] | None = None
    fitted: list[str] | None = None
    bundled: list[str] = attrs.field(factory=list)
    variants: dict[str, dict[str, list[dict[str, Any]]]] = attrs.field(factory=dict)
    definitions: dict[str, dict[str, str]] = attrs.field(factory=dict)
    tables: dict[str, dict[str, Any]] = attrs.field(factory=dict)
    _fixed_text: str | None = attrs.field(default=None, init=False, eq=False, repr=False)

    @property
    def key_names(self) -> list[str]:
        """The columns that name a scenario in every table."""
        return list(self.scenarios[0].keys) if self.scenarios else ["generator", "n"]

    @property
    def fits_total(self) -> int:
        """How many fits the study asks for."""
        return sum(scenario.replicates * len(scenario.cells) for scenario in self.scenarios)

    @property
    def installed_metrics(self) -> dict[str, Any]:
        """The entries of the metrics that need none of the study's own code."""
        return {k: entry for k, entry in self.metrics.items() if k not in self.own_metrics}

    @property
    def has_refits(self) -> bool:
        """Whether any scenario's replicates are shared among several simulators."""
        return any(scenario.refit_laws for scenario in self.scenarios)

    def law_truths(self, scenario: ScenarioRecord, estimand: str) -> list[list[float]]:
        """`[truth, standard error]` under each of a scenario's laws. Empty unless all have one."""
        truths = [self.truths.get(law, {}).get(estimand, []) for law in scenario.laws]
        return truths if all(truths) else []

    def null_value(self, scenario: ScenarioRecord, estimand: str) -> float:
        """The value that an estimand's tests are against."""
        if self.null is not None:
            return self.null
        declared = self.declared_null_values.get(scenario.law, {})
        return declared.get(estimand, self.null_values.get(estimand, 0.0))

    def text(self) -> str:
        """The content of `manifest.json`. One that was loaded keeps its text, and its format."""
        if self._fixed_text is not None:
            return self._fixed_text
        fields = {"format": FORMAT, "format_version": FORMAT_VERSION}
        fields |= attrs.asdict(self, recurse=False, filter=lambda field, _: field.init)
        fields["criteria"] = list(map(_without_paths, self.criteria))
        # One field a line: the standard library indents five times more slowly than it writes.
        lines = (
            f' "{name}": {json.dumps(value, default=_for_json)}' for name, value in fields.items()
        )
        return "{\n" + ",\n".join(lines) + "\n}\n"

    def fixed(self) -> Manifest:
        """A copy that keeps the present text, which is slow to make for a large grid."""
        manifest = copy.copy(self)
        manifest._fixed_text = self.text()
        return manifest

    def save(self, folder: Path) -> None:
        """Record a run that is under way. Tables of an earlier one keep their own manifest."""
        text = self.text()
        write_whole(folder / PENDING, text)
        if not (folder / FILE).exists():
            write_whole(folder / FILE, text)

    def clear_pending(self, folder: Path) -> None:
        """Record that this run has ended. The record of any later run stays."""
        pending = folder / PENDING
        if pending.exists() and pending.read_bytes() == self.text().encode():
            pending.unlink()

    @classmethod
    def load(cls, folder: Path) -> Manifest:
        """The manifest of a folder's tables, of this release or any earlier one."""
        return cls._read(folder, Path(FILE))

    @classmethod
    def latest(cls, folder: Path) -> Manifest:
        """The manifest of a folder's latest run, which may be going on or have been stopped."""
        try:
            return cls._read(folder, PENDING)
        except InputError:
            return cls.load(folder)

    @classmethod
    def _read(cls, folder: Path, name: Path) -> Manifest:
        try:
            text = (folder / name).read_bytes().decode()
            fields = json.loads(text)
        except (OSError, ValueError) as error:
            raise InputError(f"{folder} is not a simstudy results folder: {error}") from None
        if not isinstance(fields, dict) or fields.pop("format", None) != FORMAT:
            raise InputError(f"{folder} is not a simstudy results folder")
        version = fields.pop("format_version")
        if version not in range(1, FORMAT_VERSION + 1):
            raise NewerFormatError(f"{folder} was written by a newer simstudy; upgrade to read it")
        fields = migrated_manifest(fields, version)
        scenarios = [ScenarioRecord(**record) for record in fields.pop("scenarios")]
        manifest = cls(scenarios=scenarios, **fields)
        manifest._fixed_text = text
        return manifest


def _without_paths(criterion: dict[str, Any]) -> dict[str, Any]:
    return criterion | {"failure": without_paths(criterion.get("failure", ""))}


def _for_json(value: object) -> object:
    """What stands for a value that JSON lacks."""
    if isinstance(value, ScenarioRecord):
        return attrs.asdict(value, recurse=False)
    if isinstance(value, np.ndarray):  # A plugin's figure may have its points so.
        return value.tolist()
    return as_json(value)
