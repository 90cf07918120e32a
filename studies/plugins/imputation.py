"""Multiple imputation of Z by a Bayesian linear regression, combined by Rubin's rules."""

import numpy as np

import simstudy


def _least_squares(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Coefficients, the inverse Gram matrix, and the residual sum of squares."""
    inverse = np.linalg.inv(x.T @ x)
    coefficients = inverse @ (x.T @ y)
    return coefficients, inverse, ((y - x @ coefficients) ** 2).sum()


@simstudy.estimator(estimand="slope")
def multiple_imputation(data: simstudy.Dataset, *, imputations: int = 10) -> simstudy.Estimate:
    x, z, y, rng = data["X"], data["Z"].copy(), data.outcome, data.rng
    lost, predictors = np.isnan(z), np.column_stack([np.ones(len(x)), x, y])
    centre, inverse, squares = _least_squares(predictors[~lost], z[~lost])
    root, slopes, variances = np.linalg.cholesky(inverse), [], []
    for _ in range(imputations):
        sd = np.sqrt(squares / rng.chisquare((~lost).sum() - 3))
        drawn = centre + sd * root @ rng.normal(size=3)
        z[lost] = predictors[lost] @ drawn + sd * rng.normal(size=lost.sum())
        fit, unscaled, residual = _least_squares(np.column_stack([predictors[:, :2], z]), y)
        slopes.append(fit[1])
        variances.append(unscaled[1, 1] * residual / (len(y) - 3))
    within, between = np.mean(variances), (1 + 1 / imputations) * np.var(slopes, ddof=1)
    df = (imputations - 1) * (1 + within / between) ** 2
    return simstudy.Estimate(np.mean(slopes), se=np.sqrt(within + between), df=df)
