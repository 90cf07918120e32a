"""Tests agree with intervals, and neither mistakes rounding for a result."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import simstudy
from simstudy.data import Estimates
from simstudy.fit.inference import completed
from simstudy.interfaces import Estimand
from simstudy.spec.study import Test
from tests.studies import assert_near, law, measure, on_table, run, study

RARE = law({"W": "normal()", "A": "bernoulli(0.5)", "Y": "bernoulli(expit(0.8*A + W/2 - 2))"})
NORMAL = law({"Y": "normal(0.3, 1)"}, estimands={"mean": 0.3})
CAUSAL = ["difference_in_means", "ols", "g_computation", "ipw", "aipw", "tmle", "matching"]
CAUSAL += ["entropy_balancing", "partially_linear", "overlap_weights"]
SIDES = ["two_sided", "greater", "less"]


def noiseless(outcome):
    return law({"W": "normal()", "A": "bernoulli(expit(W/2))", "Y": outcome}, covariates=["W"])


def excludes(lower, upper, null, alternative="two_sided"):
    return ((lower > null) & (alternative != "less")) | (
        (upper < null) & (alternative != "greater")
    )


@given(st.integers(0, 999), st.integers(5, 300), st.sampled_from(SIDES), st.booleans())
def test_a_bootstraps_p_value_inverts_its_percentile_interval(seed, count, alternative, is_tied):
    rng = np.random.default_rng(seed)
    resampled = rng.normal(rng.normal(0.5, 2, size=(200, 1)), size=(200, count))
    resampled = np.round(2 * resampled) / 2 if is_tied else resampled
    lower, upper = np.quantile(resampled, [0.05, 0.95], axis=1, method="weibull")
    estimates = Estimates(resampled[:, 0], lower=lower, upper=upper, resampled=resampled)
    with np.errstate(all="ignore"):
        p_value = completed(estimates, Estimand("b"), 0.9, Test(0.5, alternative))["p_value"]
    alpha = 0.1 if alternative == "two_sided" else 0.05
    is_excluded = excludes(lower.round(9), upper.round(9), 0.5, alternative)
    assert ((p_value <= alpha) == is_excluded).all()


@pytest.mark.parametrize("missing", [{}, {"missing": "drop"}])
def test_a_ratio_and_its_logarithm_have_one_bootstrap_test(missing):
    entry = {"use": "ipw", "estimand": ["risk_ratio", "log_risk_ratio"], "resamples": 99}
    generator = RARE | {"missing": {"W": 0.1}} if missing else RARE
    rows = run(study(generator, {"boot": entry | missing}, 200, 100)).estimates
    ratio, logarithm = (rows[rows.estimand == name] for name in entry["estimand"])
    assert ((ratio.p_value <= 0.05) == excludes(ratio.lower, ratio.upper, 1)).all()
    assert 0.2 < (ratio.p_value <= 0.05).mean() < 0.8
    assert ratio.p_value.to_numpy() == pytest.approx(logarithm.p_value.to_numpy(), abs=0.002)


def only_interval(data):
    mean = data.outcome.mean()
    return simstudy.Estimate(mean, lower=mean - 0.392, upper=mean + 0.392)


@pytest.mark.parametrize(
    ("test", "power"),
    [
        ({}, stats.norm.cdf(1.5 - 1.96) + stats.norm.cdf(-1.5 - 1.96)),
        ({"value": 0.3}, 0.05),
        ({"value": 0.3, "alternative": "less", "alpha": 0.025}, 0.025),
    ],
)
def test_an_interval_alone_decides_the_test(test, power):
    entry = {"use": only_interval, "estimand": "mean"}
    results = run(study(NORMAL, {"z": entry}, 25, 2000, test=test))
    assert_near(measure(results, "rejection_rate"), power)


def test_an_interval_does_not_decide_a_test_of_another_size():
    entry = {"use": only_interval, "estimand": "mean"}
    summary = run(study(NORMAL, {"z": entry}, 25, test={"alpha": 0.01})).summary
    assert summary.value[summary.metric == "rejection_rate"].isna().all()


def test_summarize_rejects_by_intervals():
    frame = pd.DataFrame({"b": [1.0, 2, 3, 4], "low": [-1, 0.5, 0, 1], "high": [3.0, 4, 5, 6]})
    results = simstudy.summarize(frame, estimate="b", lower="low", upper="high")
    assert measure(results, "rejection_rate").value == 0.5


@pytest.mark.parametrize("scale", ["identity", "log"])
def test_a_p_value_agrees_with_the_estimators_own_interval(scale):
    rng = np.random.default_rng(0)
    value, se = rng.uniform(0.5, 2, 500), rng.uniform(0.05, 0.5, 500)
    lower, upper = value * rng.uniform(0.3, 0.99, 500), value * rng.uniform(1.01, 3, 500)
    estimand = Estimand("b", scale, null_value=1)
    own = completed(Estimates(value, se, None, lower, upper), estimand, 0.95, Test())
    assert ((own["p_value"] <= 0.05) == excludes(lower, upper, 1)).all()

    wald = completed(Estimates(value, se), estimand, 0.95, Test())
    again = Estimates(value, se, None, wald["lower"], wald["upper"])
    assert completed(again, estimand, 0.95, Test())["p_value"] == pytest.approx(wald["p_value"])


@pytest.mark.parametrize("outcome", ["0.1 + 0*W", "1e6/3 + 0*W", "7.3 * W + 0.1"])
def test_rounding_noise_is_no_rejection_and_no_miss(outcome):
    generator = noiseless(outcome)
    exact = ["ols", "g_computation", "aipw", "entropy_balancing", "partially_linear"]
    estimators = {name: name for name in (CAUSAL if "0*" in outcome else exact) if name != "tmle"}
    estimators["regression"] = {"use": "regression", "estimand": "ate"}
    estimators["resampled"] = {"use": "ols", "resamples": 20}
    if "0*" not in outcome:
        del estimators["entropy_balancing"]  # It is exact only to its solver's tolerance.
    rows = run(study(generator, estimators, 60, 50)).estimates
    assert (rows.status == "ok").all()
    assert (rows.p_value == 1).all()
    assert ((rows.lower <= 0) & (rows.upper >= 0)).all()


def test_a_functions_noise_on_a_constant_outcome_is_no_rejection():
    def least_squares(data):
        x = np.column_stack([np.ones(len(data)), data.treatment, data["W"]])
        slopes = np.linalg.lstsq(x, data.outcome)[0]
        return simstudy.Estimate(slopes[1], np.std(data.outcome - x @ slopes) / 5)

    generator = noiseless("0.7 + 0*W")
    results = run(study(generator, {"f": least_squares}, 50, 100))
    assert measure(results, "rejection_rate").value == 0
    assert measure(results, "coverage").value == 1


def test_an_exact_effect_is_rejected_and_covered():
    generator = noiseless("0.3*A + W")
    results = run(study(generator, ["ols"], 50, 100))
    assert measure(results, "rejection_rate").value == 1
    assert measure(results, "coverage").value == 1


def test_a_ratio_with_no_error():
    generator = noiseless("0.7 + 0*W")
    entry = {"use": "g_computation", "estimand": ["risk_ratio", "log_risk_ratio"]}
    rows = run(study(generator, {"g": entry}, 50)).estimates
    assert (rows.p_value == 1).all()
    assert ((rows.lower <= rows.truth) & (rows.truth <= rows.upper)).all()


def test_tiny_units_are_not_noise():
    rng = np.random.default_rng(0)
    dose = rng.normal(size=50)
    frame = pd.DataFrame({"A": dose * 1e13, "Y": dose + rng.normal(size=50)})
    entries = {"regression": {"use": "regression"}, "partially_linear": "partially_linear"}
    rows = on_table(frame, entries)
    assert rows.estimate.to_numpy() * 1e13 == pytest.approx(stats.linregress(dose, frame.Y).slope)
    assert (rows.p_value < 1e-4).all()


def test_a_trial_with_no_events_stays_in_the_denominator():
    generator = law({"A": "randomize(0.5)", "Y": "bernoulli(0.002 + 0.05*A)"})
    results = run(study(generator, ["difference_in_means", "ols"], 40, 1000))
    for name in ("difference_in_means", "ols"):
        power = measure(results, "rejection_rate", estimator=name)
        assert power.used == 1000
        # Both reject only with 4 or more events among the 20 treated, and none among the others.
        assert_near(power, stats.binom.sf(3, 20, 0.052) * 0.998**20)


def test_an_undefined_test_does_not_reject_and_an_undefined_interval_does_not_cover():
    frame = pd.DataFrame({"b": [5.0, 5, 5, 5], "se": [1, 1, 1, np.nan]})
    results = simstudy.summarize(frame, estimate="b", se="se", truth=5)
    for metric in ("rejection_rate", "coverage"):
        assert measure(results, metric)[["value", "used"]].tolist() == [0.75, 4]


@pytest.mark.parametrize("estimand", ["risk_ratio", "rate_ratio", "hazard_ratio"])
def test_a_functions_ratio_is_tested_against_one(estimand):
    def ratio(data):
        arms = [data.outcome[data.treatment == arm] for arm in (1, 0)]
        value = arms[0].mean() / arms[1].mean()
        return simstudy.Estimate(
            value, value * np.sqrt(sum((1 - y.mean()) / y.sum() for y in arms))
        )

    generator = law({"A": "bernoulli(0.5)", "Y": "bernoulli(0.4)"})
    generator["estimands"] = {"rate_ratio": 1, "hazard_ratio": 1}
    results = run(study(generator, {"r": {"use": ratio, "estimand": estimand}}, 200, 1000))
    assert_near(measure(results, "rejection_rate"), 0.05)
