"""Two ways to select covariates. Each answers with what it selected, and with its predictions."""

import numpy as np
from sklearn.linear_model import LassoCV

import simstudy


@simstudy.estimator
def lasso(data: simstudy.Dataset, *, refit: bool = False) -> simstudy.Estimate:
    """The cross-validated lasso, or least squares on what it selects."""
    slopes = LassoCV(alphas=30, eps=0.01).fit(data.covariates, data.outcome).coef_
    return _answer(data, _least_squares(data, slopes != 0) if refit else slopes)


@simstudy.estimator
def significance(data: simstudy.Dataset) -> simstudy.Estimate:
    """Least squares on the covariates whose |t| is above 2 in the full model."""
    x = data.covariates - data.covariates.mean(axis=0)
    slopes = _least_squares(data, np.ones(x.shape[1], dtype=bool))
    variance = np.var(data.outcome - x @ slopes, ddof=1 + len(slopes))
    se = np.sqrt(variance * np.diag(np.linalg.inv(x.T @ x)))
    return _answer(data, _least_squares(data, np.abs(slopes) > 2 * se))


def _least_squares(data: simstudy.Dataset, selected: np.ndarray) -> np.ndarray:
    x = data.covariates[:, selected]
    slopes = np.zeros(len(selected))
    slopes[selected] = np.linalg.lstsq(x - x.mean(axis=0), data.outcome)[0]
    return slopes


def _answer(data: simstudy.Dataset, slopes: np.ndarray) -> simstudy.Estimate:
    intercept = np.mean(data.outcome - data.covariates @ slopes)
    return simstudy.Estimate(
        diagnostics={"size": np.count_nonzero(slopes)},
        extra={"selected": slopes != 0, "predict": lambda new: intercept + new.covariates @ slopes},
    )
