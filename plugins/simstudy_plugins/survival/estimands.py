"""Contrasts of the arms' survival curves. With T(a) the uncensored time in arm a,

survival_difference(t) = P(T(1) > t) - P(T(0) > t)
rmst_difference(t)     = E[min(T(1), t)] - E[min(T(0), t)]
"""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import Enum
from functools import partial

import attrs
import numpy as np

from simstudy.interfaces import Estimand, FloatArray, InputError
from simstudy_plugins.causal.estimands import TransformedDifference


class Summary(Enum):
    """What is taken from a survival curve at a time t."""

    SURVIVAL = "the chance of surviving past t"
    RESTRICTED_MEAN = "the mean time survived up to t"

    def of(self, times: FloatArray, horizon: float) -> FloatArray:
        """The values of uncensored times whose mean is this summary, in their shape."""
        if self is Summary.SURVIVAL:
            return np.where(np.isnan(times), np.nan, times > horizon)
        return np.minimum(times, horizon)

    def widths(self, times: FloatArray, horizon: float) -> FloatArray:
        """What each step of a curve counts for, where it drops only at these sorted times.

        The summary is `of` the first time, plus the sum of each width times the curve's height
        just after its time. The widths have the shape of the times.
        """
        values = self.of(times, horizon)
        return np.diff(values, append=1.0 if self is Summary.SURVIVAL else horizon)


@attrs.frozen(kw_only=True)
class SurvivalEstimand(TransformedDifference):
    """The difference between two arms in a `summary` of their curves, over everyone.

    Attributes:
        summary: What is compared.
        time: The time t. It is None only until a study's name for the estimand gives it.
        arm: With several arms, the label of the one that is set against the control.
    """

    summary: Summary
    time: float | None = None

    def transform(self) -> Callable[[FloatArray], FloatArray] | None:
        """From uncensored times to the values whose mean is the summary."""
        return None if self.time is None else partial(self.summary.of, horizon=self.time)

    @property
    def survival_time(self) -> float | None:
        """The time of a difference in survival."""
        return self.time if self.summary is Summary.SURVIVAL else None

    def at(self, argument: float) -> Estimand:
        """The estimand at a time, as in `survival_difference(36)`."""
        if not 0 < argument < math.inf:
            raise InputError(f'the time of "{self.name}" must be above 0')
        return attrs.evolve(self, time=argument)

    def of_arm(self, label: str) -> Estimand:
        """The estimand of one arm against the control."""
        return attrs.evolve(self, arm=label)


SURVIVAL_ESTIMANDS = (
    SurvivalEstimand("survival_difference", summary=Summary.SURVIVAL),
    SurvivalEstimand("rmst_difference", summary=Summary.RESTRICTED_MEAN),
)
