"""What the copula that joins a law's two potential outcomes achieves."""

from __future__ import annotations

import numpy as np

from simstudy_plugins.causal.known_law import KnownLaw

#: For each property of a law: what was asked for, if anything, and what resulted.
Achieved = dict[str, tuple[float | str | None, float]]


def measure_correlations(law: KnownLaw) -> Achieved:
    """The correlation of the two potential outcomes' noise, and that of the outcomes."""
    scores = []
    outcomes = []
    for noise in law.integrator.noise(refinement=0):
        units = law.potential_outcomes(noise, {})
        scores.append([score.ravel() for score in units.outcome_scores()])
        outcomes.append([units.outcome(arm).ravel() for arm in (0, 1)])
    residual = float(np.corrcoef(np.concatenate(scores, axis=1))[0, 1])
    marginal = float(np.corrcoef(np.concatenate(outcomes, axis=1))[0, 1])
    return {
        "residual_correlation": (law.noise_correlation, residual),
        "marginal_correlation": (None, marginal),
    }
