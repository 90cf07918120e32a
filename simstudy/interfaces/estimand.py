"""Estimands: the quantities that estimators aim at and generators know the truth of."""

from __future__ import annotations

from typing import Literal

import attrs

Scale = Literal["identity", "log"]


@attrs.frozen
class Estimand:
    """A quantity to estimate. Its name is only a label: no meaning is read from the spelling.

    A subclass says what the quantity means, as `simstudy_plugins.causal.CausalEstimand` does. A
    package makes one known by offering `Component("estimand", name, estimand)`.

    Attributes:
        name: Its name in the study file and in the results.
        scale: The scale on which Wald intervals and tests are made: `log` for a ratio.
        null_value: The value that a test is against, unless the study's `test` gives another.
    """

    name: str
    scale: Scale = "identity"
    null_value: float = 0.0

    def at(self, argument: float) -> Estimand | None:
        """What `NAME(argument)` means, as in `survival_difference(36)`, or None if nothing."""
        return None

    def of_arm(self, label: str) -> Estimand | None:
        """What `NAME[label]` means, as in `ate[high]`, or None if nothing."""
        return None
