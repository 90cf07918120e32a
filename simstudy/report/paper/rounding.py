"""Figures as text, with the same number of decimal places down a column."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

NO_VALUE = "\N{EM DASH}"

#: An error that needs more decimal places than this sets nobody else's.
_MOST_DECIMALS = 6
#: From this size on a figure has an exponent, so that it does not widen its whole column.
_HUGE = 1e6
#: So has one with an error of this size, in a column whose decimals are of no use to it.
_WILD_ERROR = 1e3
#: An error under this fraction of its value, or of 1, may be only the computer's rounding.
_ROUNDING_ERROR = 1e-12
#: The significant digits of a figure that has no error.
_DIGITS = 3


class Figure(NamedTuple):
    """A value with its Monte Carlo error and its SD over the refits, each NaN if unknown."""

    value: float
    mcse: float = math.nan
    refit_sd: float = math.nan

    def times(self, scale: float) -> Figure:
        """In other units."""
        if scale == 1:
            return self
        return Figure(self.value * scale, self.mcse * scale, self.refit_sd * scale)

    @property
    def has_error(self) -> bool:
        """Whether the Monte Carlo error can tell how many of the value's digits matter."""
        return _ROUNDING_ERROR * abs(self.value) < self.mcse < math.inf


def steady_decimals(figures: Sequence[Figure]) -> int | None:
    """The decimal places for a column, or None if its figures are too small for any.

    They are the fewest at which its least Monte Carlo error is 2 or more in the last place. So a
    wild estimator costs the others no digit. With no errors, the median value has three digits.
    """
    errors = [figure.mcse for figure in figures if figure.has_error]
    sizes = [abs(figure.value) for figure in figures if math.isfinite(figure.value)]
    if max([*errors, *sizes], default=0) < _ROUNDING_ERROR:
        return 0
    if errors:
        needed = [_place_of(error / 2) for error in errors]
    elif all(size.is_integer() for size in sizes):
        return 0
    else:
        needed = [_place_of(median_low(size for size in sizes if size)) + _DIGITS - 1]

    feasible = [decimals for decimals in needed if decimals <= _MOST_DECIMALS]
    if feasible:
        return max(0, *feasible)
    if max(sizes, default=0) >= 10 ** (_DIGITS - _MOST_DECIMALS):
        return _MOST_DECIMALS
    return None


def warranted_decimals(figure: Figure, steady: int | None) -> int | None:
    """Its column's decimal places, or None if it is so wild that an exponent suits it better."""
    return None if steady and figure.mcse >= _WILD_ERROR else steady


def figure_text(figure: Figure, decimals: int | None, with_mcse: bool = True) -> str:
    """`-0.012 (0.003) [0.020]`: the value, and the error and the refits' SD where it has them."""
    if math.isnan(figure.value):
        return NO_VALUE
    if not math.isfinite(figure.value):
        return number_text(figure.value, decimals)

    exponent_digits = 2
    if figure.has_error and figure.value:
        places_to_error = _place_of(figure.mcse) - _place_of(abs(figure.value))
        exponent_digits = min(max(places_to_error + 1, exponent_digits), _MOST_DECIMALS)
    text = number_text(figure.value, decimals, exponent_digits)
    if with_mcse and not math.isnan(figure.mcse):
        text += f" ({number_text(figure.mcse, decimals, exponent_digits=1)})"
    if not math.isnan(figure.refit_sd):
        text += f" [{number_text(figure.refit_sd, decimals, exponent_digits=1)}]"
    return text


def number_text(number: float, decimals: int | None, exponent_digits: int = 2) -> str:
    """To so many decimal places, and never `-0.00`; or as `1.2e12`, to `exponent_digits`."""
    if math.isinf(number):
        return "\N{INFINITY}" if number > 0 else "-\N{INFINITY}"
    if decimals is not None and abs(number) < _HUGE:
        return f"{number:z.{decimals}f}"
    if number == 0:
        return "0"
    mantissa, exponent = f"{number:.{exponent_digits - 1}e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def _place_of(size: float) -> int:
    """The decimal place of a positive number's first digit: 2 for 0.03, and -1 for 30."""
    return -math.floor(math.log10(size))
