"""Numbers, scenarios and tables as text for people to read."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from simstudy.spec.sharing import level_text

T = TypeVar("T")

#: A row of one of the results' tables, by column.
Row = Mapping[str, Any]

#: A Monte Carlo error below this fraction of its value is only rounding.
_ROUNDING_ERROR = 1e-12
#: Outside these numbers of decimal places, a value is written with an exponent.
_FEWEST_DECIMALS, _MOST_DECIMALS = -4, 8
_DIGITS = 6
#: The columns that are shown for single fits, with their significant digits.
_FIT_DIGITS = {
    **dict.fromkeys(("truth", "estimate", "se", "lower", "upper", "p_value"), _DIGITS),
    "rows_used": 15,
    "effective_size_treated": _DIGITS,
    "effective_size_control": _DIGITS,
}


class TextTable(NamedTuple):
    """A table whose first `label_columns` columns hold labels, and whose others hold numbers."""

    header: list[str]
    body: list[list[str]]
    label_columns: int


def is_known(value: float | None) -> bool:
    """Whether a table's cell holds a number."""
    return value is not None and not math.isnan(value)


def significant(value: float | None, digits: int) -> str:
    """A number to so many significant digits, or nothing if it is not known."""
    return f"{value:.{digits}g}" if is_known(value) else ""


def rounded(value: float | None, mcse: float | None) -> str:
    """`0.0123 (0.0045)`: both to the second significant digit of the error."""
    if value is None or not math.isfinite(value):
        return significant(value, 4)
    if not mcse or not math.isfinite(mcse) or mcse < _ROUNDING_ERROR * abs(value):
        return significant(value, 4)

    two_digit_mcse = float(f"{mcse:.1e}")
    decimals = 1 - math.floor(math.log10(two_digit_mcse))
    if not _FEWEST_DECIMALS <= decimals <= _MOST_DECIMALS:
        exponent = math.floor(math.log10(max(abs(value), mcse)))
        return f"{value:.{max(exponent + decimals, 0)}e} ({mcse:.1e})"
    places = max(decimals, 0)
    return f"{round(value, decimals):z.{places}f} ({round(mcse, decimals):.{places}f})"


def with_errors(value: float | None, mcse: float | None, refit_sd: float | None) -> str:
    """`0.0123 (0.0045) [0.021]`, with the spread over the refits only if it is known."""
    text = rounded(value, mcse)
    return f"{text} [{significant(refit_sd, 2)}]" if text and is_known(refit_sd) else text


def label_text(value: Any) -> str:
    """A factor's value, without the noise of a float's last digits."""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def scenario_text(keys: Mapping[str, Any]) -> str:
    """`generator=law, n=100`, without the keys that have no value."""
    texts = {name: _level_text(value) for name, value in keys.items() if value is not None}
    return ", ".join(f"{name}={text}" for name, text in texts.items() if text)


def _level_text(value: object) -> str:
    return label_text(value) if isinstance(value, int | float) else level_text(value)


def aligned(table: TextTable) -> str:
    """A table for the terminal, with labels to the left and numbers to the right."""
    widths = [max(map(len, column)) for column in zip(table.header, *table.body)]
    rule = ["-" * width for width in widths]
    lines = []
    for row in (table.header, rule, *table.body):
        cells = [
            cell.ljust(width) if position < table.label_columns else cell.rjust(width)
            for position, (cell, width) in enumerate(zip(row, widths))
        ]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def estimates_text(rows: Sequence[Row]) -> str:
    """Single fits, as `estimate` and `replay` show them."""
    labels = [*_varying_keys(rows), "estimator", "estimand"]
    numbers = [name for name in _FIT_DIGITS if any(is_known(row.get(name)) for row in rows)]
    numbers += [name for name in _answers_without_estimate(rows) if name not in numbers]
    body = [
        [
            *(label_text(row[name]) for name in labels),
            *(significant(row.get(name), _FIT_DIGITS.get(name, _DIGITS)) for name in numbers),
            row["message"],
        ]
        for row in rows
    ]
    return aligned(TextTable([*labels, *numbers, ""], body, len(labels)))


def _varying_keys(rows: Sequence[Row]) -> list[str]:
    """The generator and the factors, where they tell these fits apart."""
    columns = list(rows[0]) if rows else []
    keys = itertools.takewhile(lambda name: name not in ("replicate", "estimator"), columns)
    return [name for name in keys if len({row[name] for row in rows}) > 1]


def _answers_without_estimate(rows: Sequence[Row]) -> list[str]:
    """The decisions, diagnostics and scores of the fits that have no estimate."""
    names = []
    for row in rows:
        if not is_known(row["estimate"]):
            columns = list(row)
            others = columns[columns.index("seconds") + 1 : columns.index("warning")]
            names += [name for name in others if is_known(row[name])]
    return list(dict.fromkeys(names))


def evenly(items: Sequence[T], most: int) -> list[T]:
    """At most so many of the items, spread from the first to the last. Of one, it is the last."""
    if len(items) <= most or most == 1:
        return list(items[-most:])
    last = len(items) - 1
    return [items[round(i * last / (most - 1))] for i in range(most)]
