"""The lasso as a selector, and two scores that read what it selected."""

from typing import Any

import numpy as np
from sklearn.linear_model import LassoCV

import simstudy
from simstudy.interfaces import Hidden


@simstudy.estimator(estimand="first")
def lasso_selection(data: simstudy.Dataset, *, refit: bool = False) -> simstudy.Estimate:
    x, y = data.covariates, data.outcome
    slopes, se = LassoCV(alphas=30, eps=0.01).fit(x, y).coef_, None
    selected = slopes != 0
    if refit and selected.any():
        chosen = x[:, selected] - x[:, selected].mean(axis=0)
        inverse = np.linalg.pinv(chosen.T @ chosen)
        slopes[selected] = inverse @ chosen.T @ y
        variance = np.var(y - x @ slopes, ddof=1 + selected.sum())
        se = np.sqrt(variance * inverse[0, 0]) if selected[0] else 0.0
    intercept = np.mean(y - x @ slopes)
    extra = {"selected": selected, "predict": lambda new: intercept + new.covariates @ slopes}
    return simstudy.Estimate(slopes[0], se=se, extra=extra)


@simstudy.score
def true_positives(extra: Any, hidden: Hidden) -> float | None:
    return (hidden["beta"][0] != 0)[extra["selected"]].sum() if "selected" in extra else None


@simstudy.score
def false_positives(extra: Any, hidden: Hidden) -> float | None:
    return (hidden["beta"][0] == 0)[extra["selected"]].sum() if "selected" in extra else None
