"""The causal estimands that are functions of the two arms' means."""

from __future__ import annotations

from collections.abc import Callable

import attrs
import numpy as np

from simstudy.expressions import logit
from simstudy.interfaces import Array


@attrs.frozen
class Contrast:
    """`value` and `gradient` take the means of `arms`, in that order."""

    arms: tuple[int, ...]
    value: Callable[..., Array]
    gradient: Callable[..., tuple[Array, ...]]


def _exponential(log: Contrast) -> Contrast:
    return Contrast(
        log.arms,
        lambda *means: np.exp(log.value(*means)),
        lambda *means: tuple(np.exp(log.value(*means)) * slope for slope in log.gradient(*means)),
    )


DIFFERENCE = Contrast((1, 0), lambda one, zero: one - zero, lambda one, zero: (1.0, -1.0))
_LOG_RISK_RATIO = Contrast(
    (1, 0), lambda one, zero: np.log(one) - np.log(zero), lambda one, zero: (1 / one, -1 / zero)
)
_LOG_ODDS_RATIO = Contrast(
    (1, 0),
    lambda one, zero: logit(one) - logit(zero),
    lambda one, zero: (1 / (one * (1 - one)), -1 / (zero * (1 - zero))),
)
CONTRASTS = {
    "mean_treated": Contrast((1,), lambda mean: mean, lambda mean: (1.0,)),
    "mean_control": Contrast((0,), lambda mean: mean, lambda mean: (1.0,)),
    "risk_ratio": _exponential(_LOG_RISK_RATIO),
    "odds_ratio": _exponential(_LOG_ODDS_RATIO),
    "log_risk_ratio": _LOG_RISK_RATIO,
    "log_odds_ratio": _LOG_ODDS_RATIO,
}
DIFFERENCES = ("ate", "att", "ato", "sample_ate", "conditional_ate", "cluster_ate")
