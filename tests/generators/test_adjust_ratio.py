"""`adjust: {risk_ratio: ...}`, judged by its own draws and by closed forms."""

import math

import numpy as np
import pytest
from scipy.special import expit

import simstudy
from tests.generators.test_adjust import OUTCOMES, drawn
from tests.studies import assert_mean, law, run, study

BINARY = "bernoulli(expit(-2 + A * (0.5 + 0.4 * W) + 0.3 * W))"


def adjusted(outcome, **adjust):
    variables = {"W": "uniform(-2, 2)", "A": "bernoulli(expit(0.6 * W))", "Y": outcome}
    return law(variables, adjust=adjust or None)


@pytest.mark.parametrize("ratio", [0.5, 1, 1.7])
@pytest.mark.parametrize("outcome", [BINARY, OUTCOMES["binary"], OUTCOMES["count"]])
def test_the_ratio_is_the_truth_and_that_of_the_draws(outcome, ratio):
    generator = adjusted(outcome, risk_ratio=ratio)
    rows, results = drawn(generator)
    assert_mean(rows["y1"] - ratio * rows["y0"], 0)
    assert (rows["y1"] % 1 == 0).all()
    achieved = results.adjustments.set_index("property").achieved
    assert achieved["risk_ratio"] == pytest.approx(ratio, rel=1e-9)

    estimator = {"use": "ipw", "estimand": ["risk_ratio", "log_risk_ratio"]}
    estimates = run(study(generator, {"ipw": estimator}, 500, 1)).estimates
    truths = dict(zip(estimates.estimand, estimates.truth))
    assert truths == {"risk_ratio": ratio, "log_risk_ratio": math.log(ratio)}


@pytest.mark.parametrize("heterogeneity", [None, 0, 0.5])
def test_conditional_ratios_keep_their_shape(heterogeneity):
    rows, _ = drawn(adjusted(BINARY, risk_ratio=0.6, heterogeneity=heterogeneity), n=200)
    w = rows["W"]
    control, treated = expit(-2 + 0.3 * w), expit(-1.5 + 0.7 * w)
    assert rows["mean0"] == pytest.approx(control)
    power = 1 if heterogeneity is None else heterogeneity
    assert np.ptp(rows["mean1"] / control / (treated / control) ** power) < 1e-12


def test_a_plasmode_takes_it():
    table = simstudy.sample(study(adjusted(BINARY)), 400)
    roles = {"treatment": "A", "outcome": "Y"}
    rows, _ = drawn({"use": "plasmode", "data": table, **roles, "adjust": {"risk_ratio": 0.7}})
    assert_mean(rows["y1"] - 0.7 * rows["y0"], 0)


@pytest.mark.parametrize(
    ("outcome", "adjust", "message"),
    [
        (OUTCOMES["binary"], {"risk_ratio": 3}, "must lie between 0 and 2"),
        (OUTCOMES["binary"], {"risk_ratio": 0}, "cannot be met"),
        (OUTCOMES["binary"], {"risk_ratio": 1.9, "heterogeneity": 0}, "out of its range"),
        (OUTCOMES["real"], {"risk_ratio": 2}, "binary or never negative"),
        (BINARY, {"risk_ratio": 2, "effect": 0.1}, "not both"),
    ],
)
def test_refusals(outcome, adjust, message):
    with pytest.raises(simstudy.InputError, match=message):
        run(study(adjusted(outcome, **adjust)))
