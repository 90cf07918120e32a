"""Learned simulators keep the confounding that main-terms models miss, and invent none."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import simstudy
from simstudy_plugins.generators.learned.confounding.fluctuation import solve_shifts
from simstudy_plugins.generators.learned.confounding.regression import Regression, ScoreTests
from simstudy_plugins.generators.learned.confounding.terms import Correction, Ramp
from tests.advice import LAWS, large_sample_biases, simulated_units, table_of
from tests.studies import assert_near, measure, on_table, run, study


def test_the_large_sample_biases_are_those_of_the_estimators():
    table = table_of(LAWS["product"], 100_000, seed=1)
    rows = on_table(table, {"ols": "ols", "aipw": {"use": "aipw", "clip": 0.01}})
    for name, bias in large_sample_biases(
        LAWS["product"](100_000, np.random.default_rng(1))
    ).items():
        assert rows.estimate[name] - 0.3 == pytest.approx(bias, abs=4 * rows.se[name])


@pytest.mark.parametrize(
    ("use", "name", "missed"),
    [
        ("autoregressive", "product", ["W1 * W2", "W3 * W4"]),
        ("causal_vae", "ushape", ["W2**2"]),
    ],
)
def test_a_simulator_has_the_bias_that_its_table_shows(use, name, missed):
    table = table_of(LAWS[name], 2000, seed=1)
    right = {"use": "ols", "terms": [*table.columns[:-2], *missed]}
    estimates = on_table(table, {"ols": "ols", "right": right}).estimate
    bias = large_sample_biases(simulated_units(use, table, 40_000, holdout=0))["ols"]
    assert bias == pytest.approx(estimates["ols"] - estimates["right"], rel=0.2)


def test_a_saved_generator_keeps_the_bias_and_knows_its_truth(tmp_path):
    table = table_of(LAWS["cutoff"], 2000, seed=1)
    generator = {"use": "autoregressive", "data": table, "treatment": "A", "outcome": "Y"}
    simstudy.save(study(generator | {"covariates_from": "data"}), tmp_path)
    oracle = {"use": "ipw", "propensity_model": "oracle"}
    spec = study({"use": "saved", "path": tmp_path}, {"ols": "ols", "oracle": oracle}, 1000, 200)
    results = run(spec)
    assert_near(measure(results, "bias", estimator="oracle"), 0)
    # The law's is 0.049, and one table's has a standard deviation of about 0.01.
    assert measure(results, "bias", estimator="ols").value == pytest.approx(0.049, abs=0.02)


def test_shifts_on_the_logit_are_a_logistic_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 3000))
    y = 1.0 * (rng.random(3000) < expit(x[0] - 0.5 * x[1]))
    y[:500] = np.nan
    reference = LogisticRegression(C=np.inf, fit_intercept=False).fit(x.T[500:], y[500:])
    assert solve_shifts(x, y, expit) == pytest.approx(reference.coef_[0], abs=2e-3)


@pytest.mark.parametrize("is_binary", [False, True])
def test_useless_terms_are_rarely_significant_despite_skew_and_unequal_noise(is_binary):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    y = 1.0 * (rng.random(1000) < expit(x - 3)) if is_binary else x * rng.normal(1, 1, 1000)
    regression = Regression.fit(np.array([np.ones(1000), x]), y)
    useless = (x * rng.normal(size=(2000, 1000)) ** 3).astype(np.float32)
    rate = np.mean(ScoreTests(regression, useless).statistics() > 3.84)
    assert 0.005 < rate < 0.05 + 4 * np.sqrt(0.05 * 0.95 / 2000)


@given(st.integers(0, 10_000))
def test_a_correction_is_its_formula_after_it_is_stored(seed):
    x = np.random.default_rng(seed).normal(size=(2, 3, 20)).astype(np.float32)
    terms = {(): 0.5, (Ramp(0, 0, 1), Ramp(1)): 2.0, (Ramp(2, high=-0.5),): -1.0}
    stored = json.dumps(Correction(terms, (-1, 2)).to_stored(), allow_nan=False)
    formula = 0.5 + 2 * x[:, 0].clip(0, 1) * x[:, 1] - np.minimum(x[:, 2] + 0.5, 0)
    assert Correction.from_stored(json.loads(stored)).at(x) == pytest.approx(
        formula.clip(-1, 2), abs=1e-5
    )
