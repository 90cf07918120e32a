"""DoubleML's interactive regression model."""

import doubleml
import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression

import simstudy


@simstudy.estimator(estimand="ate")
def double_ml(data: simstudy.Dataset, *, folds: int = 5) -> simstudy.Estimate:
    # DoubleML draws its folds from NumPy's global generator, which is seeded for each call.
    table = doubleml.DoubleMLData.from_arrays(data.covariates, data.outcome, data.treatment)
    learners = LinearRegression(), LogisticRegression(C=np.inf)
    fit = doubleml.DoubleMLIRM(table, *learners, n_folds=folds).fit()
    return simstudy.Estimate(fit.coef[0], se=fit.se[0])
