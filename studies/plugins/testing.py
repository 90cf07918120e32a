"""Two testing procedures. Neither makes an estimate."""

from typing import Literal

import numpy as np

import simstudy


@simstudy.estimator
def many_tests(
    data: simstudy.Dataset, *, rule: Literal["step_up", "bonferroni"], q: float = 0.05
) -> simstudy.Estimate:
    """Each row is a hypothesis, with its p-value as the outcome."""
    p, m = data.outcome, len(data)
    threshold = q / m
    if rule == "step_up":
        bounds = q * np.arange(1, m + 1) / m
        threshold = bounds[np.sort(p) <= bounds].max(initial=0)
    selected = p <= threshold
    return simstudy.Estimate(
        diagnostics={"discoveries": selected.sum()}, extra={"selected": selected}
    )


@simstudy.estimator
def sequential_test(
    data: simstudy.Dataset, *, last_bound: float, shape: float = 0, looks: int = 5
) -> simstudy.Estimate:
    """A z-test of a mean with unit variance, which stops at |z| > last_bound (n / rows)^shape."""
    rows = np.arange(1, looks + 1) * len(data) // looks
    z = data.outcome.cumsum()[rows - 1] / np.sqrt(rows)
    stops = np.abs(z) > last_bound * (len(data) / rows) ** shape
    return simstudy.Estimate(
        reject=stops.any(), diagnostics={"sample_size": rows[stops].min(initial=len(data))}
    )
