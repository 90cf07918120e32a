import time

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import simstudy
from simstudy.interfaces import FitStatus
from simstudy_plugins.numerics.glm import fluctuate
from tests.studies import assert_near, law, measure, on_table, run, study

NAMES = ["difference_in_means", "ols", "g_computation", "ipw", "aipw", "tmle"]
ALL = {name: name for name in NAMES}
BINARY = law(
    {"W": "normal(0, 1)", "A": "bernoulli(expit(W/2))", "Y": "bernoulli(expit(A + W - 1))"}
)


def table(seed=0, n=200, binary=False):
    rng = np.random.default_rng(seed)
    w1, w2 = rng.normal(size=(2, n))
    a = rng.binomial(1, special.expit(0.6 * w1))
    y = a + w1 + 0.5 * a * w2 + rng.normal(size=n)
    return pd.DataFrame({"W1": w1, "W2": w2, "A": a, "Y": (y > 0.5) * 1 if binary else y})


def numbers(rows):
    assert (rows.status == "ok").all(), rows.message
    return rows[["estimate", "se", "lower", "upper"]].to_numpy()


@given(st.integers(0, 1000), st.integers(-9, 9), st.integers(0, 5), st.booleans())
def test_scale_and_redundant_columns_change_nothing(seed, power, offset, binary):
    plain = table(seed, binary=binary)
    other = plain.assign(W1=(plain.W1 + 10.0**offset) * 10.0**power)
    other = other.assign(copy=plain.W2, total=plain.W1 - 3 * plain.W2, constant=7.1, zero=0)
    assert numbers(on_table(other, ALL)) == pytest.approx(numbers(on_table(plain, ALL)), abs=1e-8)


@pytest.mark.parametrize(
    "labels", [(1, 2), (-1, 1), (False, True), ("No", "Yes"), ("control", "active"), ("0", "1")]
)
def test_the_spelling_of_a_treatment_changes_nothing(labels):
    plain = table()
    spelt = plain.assign(A=[labels[a] for a in plain.A])
    assert numbers(on_table(spelt, ALL)) == pytest.approx(numbers(on_table(plain, ALL)), abs=1e-12)


def test_an_unclear_treatment_must_be_explained():
    plain = table()
    spelt = plain.assign(A=np.where(plain.A, "aspirin", "warfarin"))
    with pytest.raises(simstudy.InputError, match="treated: warfarin"):
        on_table(spelt, ALL)
    explained = on_table(spelt, ALL, treated="aspirin")
    assert numbers(explained) == pytest.approx(numbers(on_table(plain, ALL)), abs=1e-12)


@pytest.mark.parametrize("quasi", [False, True])
def test_separation_is_a_failed_row(quasi):
    frame = table()
    frame = frame.assign(R=frame.A * (frame.W2 > 1.5)) if quasi else frame.assign(A=frame.W1 > 0)
    rows = on_table(
        frame,
        {"ipw": "ipw", "ols": "ols", "warn": {"use": "ipw", "on_separation": "warn", "clip": 0.01}},
        covariates=list(frame.columns.drop(["A", "Y"])),
    )
    assert list(rows.status) == ["error", "ok", "ok"]
    assert "separation" in rows.message["ipw"]
    assert "separation" in rows.warning["warn"]
    assert np.isnan(rows.estimate["ipw"])


def test_an_empty_arm_fails_alone():
    rare = law({"W": "normal(0, 1)", "A": "bernoulli(0.1)", "Y": "normal(A + W, 1)"})
    rows = run(study(rare, ALL, n=25, replicates=200)).estimates
    empty = rows[rows.message == "the treated arm is empty"]
    assert set(empty.groupby("replicate").size()) == {len(NAMES)}
    assert stats.binomtest(empty.replicate.nunique(), 200, 0.9**25).pvalue > 1e-3
    assert (rows[rows.estimator == "ols"].status == "ok").sum() == 200 - empty.replicate.nunique()


def test_welch_and_student_intervals_are_scipys():
    frame = table(n=15)
    rows = on_table(frame, {kind: {"use": NAMES[0], "se": kind} for kind in ("welch", "pooled")})
    for kind, row in rows.iterrows():
        test = stats.ttest_ind(
            frame.Y[frame.A == 1], frame.Y[frame.A == 0], equal_var=kind == "pooled"
        )
        assert (row.lower, row.upper, row.p_value) == pytest.approx(
            (*test.confidence_interval(), test.pvalue)
        )


def test_ratios_of_observed_risks_have_the_textbook_intervals():
    frame = table(binary=True)
    entry = {"use": "g_computation", "covariates": [], "estimand": ["risk_ratio", "odds_ratio"]}
    rows = on_table(frame, {"crude": entry})
    counts = sm.stats.Table2x2(pd.crosstab(frame.A, frame.Y).to_numpy()[::-1, ::-1])
    assert rows.estimate.tolist() == pytest.approx([counts.riskratio, counts.oddsratio])
    assert rows[["lower", "upper"]].to_numpy() == pytest.approx(
        np.array([counts.riskratio_confint(), counts.oddsratio_confint()])
    )
    assert rows.p_value.tolist() == pytest.approx(
        [counts.riskratio_pvalue(), counts.oddsratio_pvalue()]
    )


@pytest.mark.parametrize(
    "estimand",
    ["ate", "att", "mean_treated", "mean_control", "risk_ratio", "log_odds_ratio", "odds_ratio"],
)
def test_right_models_cover_a_binary_outcomes_estimands(estimand):
    entries = {name: {"use": name, "estimand": estimand} for name in NAMES[2:]}
    oracle = {"propensity_model": "oracle", "outcome_model": "oracle"}
    entries["oracle"] = {**entries["aipw"], **oracle}
    results = run(study(BINARY, entries, n=1000, replicates=500))
    for name in entries:
        assert_near(measure(results, "coverage", estimator=name), 0.95)
        assert_near(measure(results, "median_bias", estimator=name), 0)
        assert_near(measure(results, "relative_se_error", estimator=name), 0)


def test_sample_estimands_have_a_truth_for_each_replicate():
    entry = {"use": "aipw", "estimand": ["sample_ate", "conditional_ate"]}
    rows = run(study(estimators={"aipw": entry}, replicates=500)).estimates
    truths = rows.pivot(index="replicate", columns="estimand", values="truth")
    assert truths.sample_ate.to_numpy() == pytest.approx(truths.conditional_ate.to_numpy())
    assert truths.sample_ate.std() == pytest.approx(0.5 / 10, rel=4 / np.sqrt(1000))


def test_the_fluctuation_converges_where_plain_newton_steps_do_not():
    column, offset = np.array([[1.0, 1, 1, 60]]), np.array([[0.0, 0, 0, -7.6]])
    response, notes = np.array([[0.5, 0.4, 0.6, 0.9]]), FitStatus()
    step = fluctuate([column], response, None, offset, notes, lenient=False)
    root = optimize.brentq(
        lambda e: (column * (response - special.expit(offset + e * column))).sum(), -5, 5
    )
    assert not notes.failures
    assert step.item() == pytest.approx(root, abs=1e-10)


def test_a_shared_fit_is_made_once_and_charged_to_each_user():
    calls = []

    @simstudy.learner
    class Counting(simstudy.interfaces.Learner):
        def predict(self, problem):
            calls.extend(problem.batch.streams.replicates)
            time.sleep(0.002 * len(problem.batch))
            return simstudy.interfaces.Prediction([np.full(problem.batch.shape, 0.5)])

        def __repr__(self):
            return "Counting"

    entries = {
        name: {"use": name, "propensity_model": "Counting", "folds": 1} for name in NAMES[3:]
    }
    rows = run(study(estimators=entries, replicates=10)).estimates
    assert sorted(calls) == list(range(1, 11))
    assert (rows.seconds >= 0.002).all()
