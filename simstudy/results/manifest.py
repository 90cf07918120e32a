"""`manifest.json`: the resolved study, and which stored cells are its current results."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import attrs

from simstudy.errors import InputError
from simstudy.results.migrations import FORMAT_VERSION, migrated
from simstudy.tables.atomic import write_whole

FORMAT = "simstudy results"
FILE = "manifest.json"


@attrs.define
class ScenarioRecord:
    """`cells` and `estimands` are by estimator.

    `settled` is false while more replicates may be needed, and `imprecise` is true if the
    last look fell short of a precision target.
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

    @property
    def keys(self) -> dict[str, Any]:
        return {"generator": self.generator, "n": self.n, **self.factors}


@attrs.define
class Manifest:
    """`truths` and `achieved` are by law. `metrics` maps each label to its `use:` entry."""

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
    #: The name of the rows of an estimator that names no estimand.
    default_estimand: str = ""
    #: The null values that are not 0: those of the known estimands, and by law the declared ones.
    null_values: dict[str, float] = attrs.field(factory=dict)
    declared_null_values: dict[str, dict[str, float]] = attrs.field(factory=dict)
    #: Figures of the simulated data, each with a `name`, a `caption` and `panels`.
    figures: list[dict[str, Any]] = attrs.field(factory=list)
    truths: dict[str, dict[str, list[float]]] = attrs.field(factory=dict)
    achieved: dict[str, dict[str, list[Any]]] = attrs.field(factory=dict)
    criteria: list[dict[str, Any]] = attrs.field(factory=list)
    resolved: dict[str, dict[str, list[str]]] = attrs.field(factory=dict)
    study: dict[str, Any] = attrs.field(factory=dict)
    study_folder: str | None = None
    versions: dict[str, str | None] = attrs.field(factory=dict)
    data: dict[str, str] = attrs.field(factory=dict)

    def null_value(self, scenario: ScenarioRecord, estimand: str) -> float:
        """The value that an estimand's tests are against."""
        if self.null is not None:
            return self.null
        declared = self.declared_null_values.get(scenario.law, {})
        return declared.get(estimand, self.null_values.get(estimand, 0.0))

    def text(self) -> str:
        fields = {"format": FORMAT, "format_version": FORMAT_VERSION}
        fields |= attrs.asdict(self, recurse=False)
        # One field a line: the standard library indents five times more slowly than it writes.
        lines = (
            f' "{name}": {json.dumps(value, default=_plain)}' for name, value in fields.items()
        )
        return "{\n" + ",\n".join(lines) + "\n}\n"

    def save(self, folder: Path) -> None:
        write_whole(folder / FILE, self.text())

    @classmethod
    def load(cls, folder: Path) -> Manifest:
        try:
            fields = json.loads((folder / FILE).read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"{folder} is not a simstudy results folder: {error}") from None
        if not isinstance(fields, dict) or fields.pop("format", None) != FORMAT:
            raise InputError(f"{folder} is not a simstudy results folder")
        if (version := fields.pop("format_version")) not in range(1, FORMAT_VERSION + 1):
            raise InputError(f"{folder} was written by a newer simstudy; upgrade to read it")
        fields = migrated(fields, version)
        scenarios = [ScenarioRecord(**record) for record in fields.pop("scenarios")]
        return cls(scenarios=scenarios, **fields)


def _plain(value: Any) -> Any:
    if isinstance(value, ScenarioRecord):
        return attrs.asdict(value, recurse=False)
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return getattr(value, "__name__", f"<{type(value).__name__}>")
