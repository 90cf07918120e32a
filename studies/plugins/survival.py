"""Three proportional-hazards fits, on statsmodels."""

import numpy as np
import statsmodels.api as sm
from scipy.optimize import minimize_scalar

import simstudy


def _given_shape(data: simstudy.Dataset, shape: float) -> sm.GLM:
    """With a Weibull shape fixed, the likelihood is a Poisson one with exposure t**shape."""
    x = sm.add_constant(data["X"].astype(float))
    return sm.GLM(data["event"], x, sm.families.Poisson(), offset=shape * np.log(data["time"]))


@simstudy.estimator(estimand="log_hazard_ratio")
def exponential(data: simstudy.Dataset) -> simstudy.Estimate:
    fit = _given_shape(data, 1).fit()
    return simstudy.Estimate(fit.params[1], se=fit.bse[1])


@simstudy.estimator(estimand="log_hazard_ratio")
def weibull(data: simstudy.Dataset) -> simstudy.Estimate:
    x, event, time = data["X"], data["event"], data["time"]

    def profile(shape: float) -> float:
        exposure = np.bincount(x, time**shape)
        total = event.sum() * np.log(shape) + shape * np.log(time) @ event
        return np.bincount(x, event) @ np.log(exposure) - total

    shape = minimize_scalar(profile, bounds=(0.05, 20), options={"xatol": 1e-8}).x
    fit = _given_shape(data, shape).fit()
    terms = np.column_stack([fit.model.exog, np.log(time)])
    information = (terms.T * fit.mu) @ terms + np.diag([0, 0, event.sum() / shape**2])
    se = np.sqrt(np.linalg.inv(information)[1, 1])
    return simstudy.Estimate(fit.params[1], se=se, diagnostics={"shape": shape})


@simstudy.estimator(estimand="log_hazard_ratio")
def cox(data: simstudy.Dataset) -> simstudy.Estimate:
    fit = sm.PHReg(data["time"], data["X"][:, None].astype(float), status=data["event"]).fit()
    return simstudy.Estimate(fit.params[0], se=fit.bse[0])
