"""Learned simulators keep the confounding that main-terms models miss, and invent none."""

import json

import numpy as np
import pandas as pd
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
from tests.studies import assert_mean, assert_near, measure, on_table, run, study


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
        ("plasmode", "product", ["W1 * W2", "W3 * W4"]),
    ],
)
def test_a_simulator_has_the_bias_that_its_table_shows(use, name, missed):
    table = table_of(LAWS[name], 2000, seed=1)
    right = {"use": "ols", "terms": [*table.columns[:-2], *missed]}
    estimates = on_table(table, {"ols": "ols", "right": right}).estimate
    bias = large_sample_biases(simulated_units(use, table, 40_000, holdout=0))["ols"]
    assert bias == pytest.approx(estimates["ols"] - estimates["right"], rel=0.2)


def plasmode_biases(name, tables, **options):
    return np.array(
        [
            large_sample_biases(
                simulated_units("plasmode", table_of(LAWS[name], 2000, seed), 20_000, **options)
            )["ols"]
            for seed in range(tables)
        ]
    )


@pytest.mark.parametrize("name", ["ushape", "overlap", "cutoff", "kang"])
def test_most_of_a_laws_bias_is_kept(name):
    truth = large_sample_biases(LAWS[name](100_000, np.random.default_rng(0)))["ols"]
    assert plasmode_biases(name, tables=5).mean() / truth == pytest.approx(1, abs=0.3)


def test_no_bias_is_invented_where_main_terms_are_right():
    assert np.sqrt(np.mean(plasmode_biases("linear", tables=10) ** 2)) < 0.01


def test_a_flexible_learner_is_corrected_and_a_glm_is_not():
    def bias(learner):
        return plasmode_biases("product", 2, propensity_model=learner, outcome_model=learner).mean()

    assert abs(bias("glm")) < 0.02
    assert bias("boosting") == pytest.approx(plasmode_biases("product", 2).mean(), rel=0.2)


def test_a_plasmode_keeps_a_curve_in_each_of_several_arms():
    rng = np.random.default_rng(0)
    w = rng.normal(size=3000)
    arm = np.argmax(rng.gumbel([0 * w, 0.6 * w**2, 0.5 * w]), axis=0)
    table = pd.DataFrame({"W": w, "A": arm, "Y": rng.normal(arm + w**2 * (arm == 2))})
    generator = {"use": "plasmode", "data": table, "treatment": "A", "outcome": "Y"}
    rows = simstudy.sample(study(generator | {"categorical": ["A"]}), 50_000)
    tails, real_tails = rows[rows.W.abs() > 1.5], table[table.W.abs() > 1.5]
    assert_mean(real_tails.A == 1, np.mean(tails.A.astype(int) == 1), errors=2)
    assert_mean(real_tails.Y[real_tails.A == 2], tails.Y[tails.A.astype(int) == 2].mean(), errors=2)


@pytest.mark.parametrize("name", ["ushape", "product"])
def test_a_confounder_is_found_among_more_covariates_than_are_searched(name):
    table = table_of(LAWS[name], 2000, seed=1)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 60))).add_prefix("X")
    narrow, wide = (
        large_sample_biases(simulated_units("plasmode", rows, 20_000))["ols"]
        for rows in (table, noise.join(table))
    )
    assert wide == pytest.approx(narrow, rel=0.2)


@pytest.mark.parametrize("n", [12, 60])
@pytest.mark.parametrize("outcome", ["A + 0.0", "1e9 * (W + A)", "1e-9 * W**2"])
def test_a_tiny_table_with_no_noise_is_fitted_on_any_scale(n, outcome):
    table = pd.DataFrame({"W": np.linspace(-1, 1, n), "same": 1.0, "A": np.arange(n) % 2})
    table["Y"] = table.eval(outcome)
    units = simulated_units("plasmode", table, 2000)
    assert np.isfinite(units).all(axis=None)
    assert_mean(table.Y, units.Y.mean(), errors=1)


def test_a_saved_generator_keeps_the_bias_and_knows_its_truth(tmp_path):
    table = table_of(LAWS["cutoff"], 2000, seed=1)
    generator = {"use": "autoregressive", "data": table, "treatment": "A", "outcome": "Y"}
    simstudy.save(study(generator | {"covariates_from": "data", "refits": 1}), tmp_path)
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
