"""Numbers and lists, as a sentence has them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from simstudy.report.alerts import listed


def figure(value: float) -> str:
    """Three significant digits, with an exponent only for the very small or large."""
    return f"{float(f'{value:.3g}'):z,g}"


def proportion(value: float) -> str:
    """`0.415`."""
    return f"{value:.3f}"


def times(ratio: float) -> str:
    """`1.07 times`, `2.4 times` or `280 times`."""
    digits = 3 if ratio < 2 else 2
    return f"{float(f'{ratio:.{digits}g}'):,g} times"


def percent(share: float) -> str:
    """`81%`, with decimals only where they keep it from reading as none or all."""
    nearest_end = min(share, 1 - share)
    decimals = 0
    if 0 < nearest_end < 0.1:
        decimals = 1 - math.floor(math.log10(100 * nearest_end))
    return f"{round(100 * share, decimals):g}%"


def span(texts: Iterable[str]) -> str:
    """`0.93 to 0.96`, from the lowest and the highest as text, or one of them if they read alike."""
    return " to ".join(dict.fromkeys(texts))


def subject(names: Sequence[str], singular: str, plural: str) -> str:
    """`a is`, or `a and b are`."""
    return f"{listed(names)} {singular if len(names) == 1 else plural}"


def in_brackets(*phrases: str) -> str:
    """` (one, another)`, without the phrases that are empty."""
    text = ", ".join(filter(None, phrases))
    return f" ({text})" if text else ""


def sentence(*phrases: str) -> str:
    """The phrases that are not empty, with a full stop."""
    return " ".join(filter(None, phrases)) + "."
