"""The entries under a study's `tables:`, which lay out tables for a paper."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Annotated, Any

import attrs

from simstudy.data.schema import as_number
from simstudy.errors import InputError
from simstudy.interfaces import Between
from simstudy.spec.sharing import level_text

Decimals = Annotated[int, Between(0, 8)]

#: The columns of the summary that, besides the scenario's, say what a figure is of.
FIGURE_KEYS = ("estimand", "estimator", "metric")
#: What a table shows the number of failed fits as, beside its metrics.
FAILED = "failed"
#: The names of the tables that every report has. A study's own table may take the place of one.
SUMMARY_TABLE, CRITERIA_TABLE = "summary", "criteria"

#: Safe on every file system, and in LaTeX's \input and \label.
_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d")


@attrs.frozen
class TableLayout:
    """How to lay out one table of the summary's figures.

    Attributes:
        rows: What the rows run over, outermost first: factors, `n`, `generator`, `estimand`,
            `estimator` or `metric`. Whatever else varies is added, so nothing is averaged.
        columns: The same for the columns. `metric` comes last, unless it is placed.
        metrics: The metrics and scores to show. By default those of the report's summary.
        where: The level, or the list of levels, to show of each factor that is named.
        labels: The text to show for a metric, factor, level, estimator or estimand. Under a
            factor's name, a mapping labels the levels of that factor alone.
        digits: The number of decimal places, for all metrics or by metric. By default as many as
            the Monte Carlo errors warrant.
        scale: What to multiply the figures by, for all metrics or by metric.
        caption: The table's caption.
        mcse: Whether each figure has its Monte Carlo error. If not, a note gives the largest.
    """

    rows: list[str] = attrs.field(factory=list)
    columns: list[str] = attrs.field(factory=list)
    metrics: list[str] = attrs.field(factory=list)
    where: dict[str, Any] = attrs.field(factory=dict)
    labels: dict[str, str | dict[str, str]] = attrs.field(factory=dict)
    digits: Decimals | dict[str, Decimals] | None = None
    scale: float | dict[str, float] = 1.0
    caption: str = ""
    mcse: bool = True

    def __attrs_post_init__(self) -> None:
        _check_no_repeats(self.rows, "rows")
        _check_no_repeats(self.columns, "columns")
        _check_no_repeats(self.metrics, "metrics")
        for position, name in enumerate(self.columns):
            if name in self.rows:
                cause = f'"{name}" is in both "rows" and "columns"; keep it in one'
                raise InputError(cause, "columns", position)
        scales = self.scale.values() if isinstance(self.scale, dict) else [self.scale]
        if not all(0 < scale < math.inf for scale in scales):
            raise InputError('"scale" must be a number above 0, such as 100', "scale")

    def digits_of(self, metric: str) -> int | None:
        """A metric's number of decimal places, or None if it is left to the errors."""
        return self.digits.get(metric) if isinstance(self.digits, dict) else self.digits

    def scale_of(self, metric: str) -> float:
        """What a metric's figures are multiplied by."""
        return self.scale.get(metric, 1.0) if isinstance(self.scale, dict) else self.scale

    def label_of(self, factor: str, level: object) -> str | None:
        """The study's text for a level of a factor, if it gives one."""
        of_factor = self.labels.get(factor)
        labels = list(self.labels.items())
        if isinstance(of_factor, dict):
            labels = [*of_factor.items(), *labels]
        for written, text in labels:
            if isinstance(text, str) and names_level(written, level):
                return text
        return None

    def heading_of(self, factor: str) -> str:
        """The text for the factor itself."""
        label = self.label_of(factor, factor)
        return factor if label is None else label


def names_level(written: object, level: object) -> bool:
    """Whether what a study wrote is this level of the results. YAML's keys are always text."""
    if isinstance(level, bool):
        return str(written).lower() == str(level).lower()
    if isinstance(level, int | float):
        return as_number(str(written)) == level
    return written == level or level_text(written) == level


def check_table_names(names: Iterable[str]) -> None:
    """Refuse a name that cannot be that of a file of its own on every system."""
    taken = {name: name for name in (SUMMARY_TABLE, CRITERIA_TABLE)}
    for name in names:
        if not _FILE_NAME.fullmatch(name):
            raise InputError(
                f'the table "{name}" needs a name that is safe for a file: up to 64 of the letters '
                'a to z, digits, "_" and "-", as in "table_1". Its title goes under "caption"',
                name,
            )
        if _WINDOWS_DEVICE.fullmatch(name.lower()):
            raise InputError(f'Windows allows no file called "{name}"; rename the table', name)
        other = taken.setdefault(name.lower(), name)
        if other != name:
            cause = f'the tables "{other}" and "{name}" would share a file on some systems'
            raise InputError(f'{cause}; rename "{name}"', name)


def _check_no_repeats(names: list[str], key: str) -> None:
    for position, name in enumerate(names):
        if name in names[:position]:
            raise InputError(f'"{key}" lists "{name}" twice; remove one', key, position)
