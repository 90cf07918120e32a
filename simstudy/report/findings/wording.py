"""Numbers and lists, as a sentence has them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

from simstudy.report.alerts import listed

#: A ratio beyond this may come from the floor under an RMSE of 0, or the cap on a wild error.
BILLIONS = 2e9


def figure(value: float) -> str:
    """Three significant digits, with an exponent only for the very small or large."""
    return f"{float(f'{value:.3g}'):z,g}"


def proportion(value: float) -> str:
    """`0.415`."""
    return f"{value:.3f}"


def times(ratio: float, rounding: Callable[[float], int] = round) -> str:
    """`1.07 times`, `2.4 times` or `280 times`. A bound is rounded by `math.ceil`."""
    if ratio >= BILLIONS:
        return "billions of times"
    if not ratio > 0:
        return f"{ratio:g} times"
    unit = 0.01 if ratio < 1.2 else 10.0 ** (math.floor(math.log10(ratio)) - 1)
    return f"{rounding(ratio / unit) * unit:,.10g} times"


def signed(value: float, decimals: int) -> str:
    """`+0.25`, or `+5e+147` for a wild value."""
    return f"{value:+z.{decimals}f}" if abs(value) < BILLIONS else f"{value:+.3g}"


def percent(share: float) -> str:
    """`81%`, with decimals only where they keep it from reading as none or all."""
    nearest_end = min(share, 1 - share)
    decimals = 0
    if 0 < nearest_end < 0.1:
        decimals = 1 - math.floor(math.log10(100 * nearest_end))
    return f"{round(100 * share, decimals):g}%"


def span(texts: Iterable[str]) -> str:
    """`0.93 to 0.96`, from the lowest and the highest, or one of them if they read alike."""
    return " to ".join(dict.fromkeys(texts))


def subject(names: Sequence[str], singular: str, plural: str) -> str:
    """`a is`, or `a and b are`."""
    return f"{listed(names)} {singular if len(names) == 1 else plural}"


def sentence(*phrases: str) -> str:
    """The phrases that are not empty, with a full stop."""
    return joined(*phrases) + "."


def joined(*phrases: str) -> str:
    """The phrases that are not empty, with spaces between."""
    return " ".join(filter(None, phrases))
