"""The treatment's model: a multinomial logit, which for two arms is a logistic regression.

    log P(A = a | W) / P(A = 0 | W) = logit_a(W)

Each arm but the control has a logit, which is a sum of terms of the covariates.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simstudy.interfaces import FloatArray
from simstudy_plugins.generators.learned.confounding.fluctuation import fit_correction, linked_mean
from simstudy_plugins.generators.learned.confounding.terms import Combination, Correction
from simstudy_plugins.generators.learned.distributions import softmax
from simstudy_plugins.generators.learned.network import Float32Array

#: The arms' fits against the control are already near the joint maximum, so few sweeps reach it.
_SWEEPS = 4


def against_control(treatment: FloatArray, arm_count: int) -> list[FloatArray]:
    """For each arm but the control: 1 in its rows, 0 in the control's and NaN in the rest, `(n,)`.

    A logistic regression of one has that arm's logit (Begg and Gray, 1984).
    """
    return [
        np.where(np.isin(treatment, (0, arm)), treatment == arm, np.nan)
        for arm in range(1, arm_count)
    ]


def fit_logits(
    directions: Sequence[Sequence[Combination]], inputs: Float32Array, treatment: FloatArray
) -> list[Correction]:
    """Each arm's logit along its own directions, by maximum likelihood.

    Given the other logits, an arm's is that of a logistic regression with an offset.
    """
    logits = [
        fit_correction(arm_directions, inputs, indicator, linked_mean("logistic"))
        for arm_directions, indicator in zip(
            directions, against_control(treatment, len(directions) + 1)
        )
    ]
    if len(logits) == 1:
        return logits
    for _ in range(_SWEEPS):
        for index, arm_directions in enumerate(directions):
            others = [logit.at(inputs) for logit in logits[:index] + logits[index + 1 :]]
            mean = linked_mean("logistic", -np.log1p(np.exp(others).sum(axis=0)))
            indicator = np.where(np.isnan(treatment), np.nan, treatment == index + 1)
            logits[index] = fit_correction(arm_directions, inputs, indicator, mean)
    return logits


def arm_chances(logits: Sequence[Correction], inputs: Float32Array) -> FloatArray:
    """P(A = a | W), `(arms, replicates, n)`, from inputs of `(replicates, inputs, n)`."""
    values = [logit.at(inputs) for logit in logits]
    return softmax(np.array([np.zeros_like(values[0]), *values]))
