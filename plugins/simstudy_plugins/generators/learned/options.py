"""The options and types that the learned generators pass to their training."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Literal, TypeAlias

import attrs

from simstudy.interfaces import Between, Count, OptionGroup

Device: TypeAlias = Literal["cpu", "cuda"]
LatentSize = Annotated[int, Between(1, 1000)]
Refits = Annotated[int, Between(1, 100)]
Tries = Annotated[int, Between(1, 10_000)]

#: Called during a fit with the fraction of it that is done.
Progress: TypeAlias = Callable[[float], None]


@attrs.frozen(kw_only=True)
class Sizes(OptionGroup):
    """The sizes of the networks, and the length of their training.

    Attributes:
        width: The units in each of a network's two hidden layers. By default 32, or 16 for a
            conditional network on under 500 rows.
        components: The normal components in the mixture that a conditional network gives.
        steps: The most training steps. By default they grow with the table, up to 2000.
    """

    width: Annotated[int, Between(1, 1024)] | None = None
    components: Annotated[int, Between(1, 32)] = 3
    steps: Count | None = None
