"""Types for a plugin's options, beyond Python's own."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

import attrs

from simstudy.errors import InputError

#: What a package may offer.
Kind = Literal["generator", "estimator", "learner", "metric", "score", "criterion", "estimand"]


@attrs.frozen
class Between:
    """Limits on a number, as in `Annotated[float, Between(0, 1)]`. `strictly` bars the ends."""

    low: float = -math.inf
    high: float = math.inf
    strictly: bool = False

    def check(self, value: float) -> None:
        """Raise `InputError` if the value is outside the limits."""
        is_on_an_end = value in (self.low, self.high)
        if self.low <= value <= self.high and not (self.strictly and is_on_an_end):
            return
        words = ("above", "below") if self.strictly else ("at least", "at most")
        ends = zip(words, (self.low, self.high))
        limits = " and ".join(f"{word} {end:g}" for word, end in ends if math.isfinite(end))
        raise InputError(f"must be {limits}, not {value:g}")


Count = Annotated[int, Between(1, 1e9)]
Positive = Annotated[float, Between(0, strictly=True)]
Share = Annotated[float, Between(0, 1, strictly=True)]


@attrs.frozen
class Function:
    """An option that names a function in one of the study's plugin files. `call` is that one."""

    call: Callable[..., Any]


class OptionGroup:
    """Options that several plugins share, as a frozen attrs class.

    A plugin takes them all as one field or parameter, such as `models: NuisanceOptions`. The study
    writes them beside the plugin's own, with no nesting. A subclass may list in `omitted` those
    that the study cannot set.
    """

    __slots__ = ()

    omitted: ClassVar[tuple[str, ...]] = ()
