"""The summary as people read it: a row for each estimator, rounded to its Monte Carlo error."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from simstudy.data.columns import SUMMARY

#: Shown unless the study lists few metrics of its own.
HEADLINE = ("bias", "empirical_se", "rmse", "model_se", "coverage", "rejection_rate")
_FEW = 8

T = TypeVar("T")
Row = Mapping[str, Any]


def is_known(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def rounded(value: float | None, mcse: float | None) -> str:
    """`0.0123 (0.0045)`: both to the second significant digit of the error."""
    if value is None or not is_known(value):
        return ""
    if not mcse or not math.isfinite(mcse) or not math.isfinite(value) or mcse < 1e-12 * abs(value):
        return f"{value:.4g}"
    digits = 1 - math.floor(math.log10(float(f"{mcse:.1e}")))
    if not -4 <= digits <= 8:
        precision = math.floor(math.log10(max(abs(value), mcse))) + digits
        return f"{value:.{max(precision, 0)}e} ({mcse:.1e})"
    value, mcse = (round(x, digits) + 0.0 for x in (value, mcse))
    return f"{value:.{max(digits, 0)}f} ({mcse:.{max(digits, 0)}f})"


def key_names(rows: Sequence[Row]) -> list[str]:
    """The columns that name a scenario."""
    return [name for name in rows[0] if name not in (*SUMMARY, "partial")] if rows else []


def chosen_metrics(labels: Sequence[str], own: Sequence[str]) -> list[str]:
    if len(labels) <= _FEW:
        return list(dict.fromkeys([*labels, *own]))
    return [*(label for label in labels if label in HEADLINE and label not in own), *own]


def wide(rows: Sequence[Row], metrics: Sequence[str]) -> tuple[list[str], list[list[str]], int]:
    """A header, the rows of text under it, and how many of the columns are labels."""
    keys = [*key_names(rows), "estimator", "estimand"]
    keys = [k for k in keys if k in ("n", "estimator") or len({row[k] for row in rows}) > 1]
    keys = [k for k in keys if any(row[k] is not None for row in rows)]
    cells: dict[tuple[Any, ...], dict[str, str]] = {}
    for row in rows:
        cell = cells.setdefault(tuple(row[name] for name in keys), {})
        cell["failed"] = str(row["failed"] or "")
        if row["metric"] in metrics:
            cell[row["metric"]] = rounded(row["value"], row["mcse"])
    shown = [name for name in (*metrics, "failed") if any(x.get(name) for x in cells.values())]
    body = [
        [*map(label_text, key), *(x.get(name, "") for name in shown)] for key, x in cells.items()
    ]
    return [*keys, *shown], body, len(keys)


def label_text(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def aligned(header: Sequence[str], body: Sequence[Sequence[str]], labels: int) -> str:
    widths = [max(map(len, column)) for column in zip(header, *body)]
    lines = [header, ["-" * width for width in widths], *body]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index < labels else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(line, widths))
        ).rstrip()
        for line in lines
    )


def scenario_text(keys: Mapping[str, Any]) -> str:
    return ", ".join(f"{k}={label_text(v)}" for k, v in keys.items() if v not in (None, ""))


def failed_criterion(finding: Row, alpha: float = 0.05) -> bool:
    p_value = finding["p_adjusted"] if is_known(finding["p_adjusted"]) else finding["p_value"]
    return bool(p_value < alpha) or finding["statistic"].startswith("failed")


def judged(verdict: Row) -> str:
    """The generator that a verdict is about, with its setting."""
    return " ".join(filter(None, [verdict["generator"], verdict["setting"]]))


def criteria_table(verdicts: Sequence[Row]) -> tuple[list[str], list[list[str]], int]:
    numbers = ("value", "genuine", "p_value", "p_adjusted")
    body = [
        [
            judged(verdict),
            verdict["criterion"],
            str(verdict["size"]),
            finding["column"],
            finding["statistic"],
            *(f"{finding[name]:.3g}" if is_known(finding[name]) else "" for name in numbers),
            "differs" * failed_criterion(finding),
        ]
        for verdict in verdicts
        for finding in verdict["findings"]
    ]
    return ["generator", "criterion", "size", "column", "statistic", *numbers, ""], body, 5


def estimates_text(rows: Sequence[Row]) -> str:
    """Single fits, as `estimate` and `replay` show them."""
    labels = ("estimator", "estimand")
    numbers = ("truth", "estimate", "se", "lower", "upper", "p_value")
    shown = [name for name in numbers if any(is_known(row[name]) for row in rows)]
    body = [
        [
            *(row[name] for name in labels),
            *(f"{row[name]:.6g}" if is_known(row[name]) else "" for name in shown),
            row["message"],
        ]
        for row in rows
    ]
    return aligned([*labels, *shown, ""], body, len(labels))


def evenly(items: Sequence[T], most: int) -> list[T]:
    """At most so many of the items, spread from the first to the last."""
    if len(items) <= most or most == 1:
        return list(items[-most:])
    return [items[round(i * (len(items) - 1) / (most - 1))] for i in range(most)]
