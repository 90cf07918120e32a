"""The values of a treatment that has arms."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.interfaces import FloatArray
from simstudy_plugins.causal.potential_outcomes import Arm


@attrs.frozen
class Arms:
    """The treatment's `values` as the declared expressions see them, with the control first."""

    values: tuple[float, ...]

    def __len__(self) -> int:
        return len(self.values)

    def value(self, arm: Arm) -> FloatArray:
        """The treatment's value in an arm, or in each unit's arm."""
        return np.asarray(np.take(self.values, np.asarray(arm, dtype=np.intp)), dtype=float)

    def coded(self, value: FloatArray) -> FloatArray:
        """The inverse of `value`. With two arms it turns the treatment's mean to the propensity."""
        if len(self) > 2:
            return codes(value, self.values)
        if self.values == (0, 1):
            return value
        control, treated = self.values
        # Adding 0 turns -0.0 into 0.0.
        return (value - control) / (treated - control) + 0.0


def codes(values: FloatArray, labels: tuple[float, ...]) -> FloatArray:
    """The position of each value among the labels."""
    if labels == tuple(range(len(labels))):
        return values
    order = np.argsort(labels)
    return order[np.searchsorted(labels, values, sorter=order)].astype(float)
