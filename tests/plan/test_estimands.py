"""An estimand's meaning, scale and null value are declared, and never read from its name."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import simstudy
from simstudy import InputError
from tests.studies import assert_near, law, measure, on_table, run, study

BINARY = {"W": "normal(0, 1)", "A": "bernoulli(expit(W / 2))", "Y": "bernoulli(expit(A + W - 1))"}


def ratio_of_one(data):
    """Its logarithm is exactly normal about 0."""
    estimate = np.exp(data.outcome.mean())
    return simstudy.Estimate(estimate, se=estimate / np.sqrt(len(data)))


@pytest.mark.parametrize("use", ["aipw", "ols", "difference_in_means", "matching", "regression"])
def test_a_built_in_refuses_an_estimand_whose_meaning_it_does_not_know(use):
    generator = law(estimands={"atc": "mean((y1 - y0) * (1 - A)) / mean(1 - A)"})
    with pytest.raises(InputError, match=r"atc.*\{atc: "):
        run(study(generator, {use: {"use": use, "estimand": "atc"}}))


def test_an_answer_is_scored_against_another_truth_under_that_name():
    generator = law(estimands={"duration_gap": 3, "beta": 4})
    asked = ["ate", {"duration_gap": "ate"}, {"beta": "ate"}]
    rows = run(study(generator, {"aipw": {"use": "aipw", "estimand": asked}})).estimates
    assert (rows.status == "ok").all()
    wide = rows.pivot(index="replicate", columns="estimand")
    assert wide.truth.iloc[0].to_dict() == pytest.approx(
        {"ate": 1, "duration_gap": 3, "beta": 4}, abs=1e-4
    )
    for column in ("estimate", "lower", "p_value"):
        assert wide[column].duration_gap.equals(wide[column].ate)


@pytest.mark.parametrize(
    ("name", "truth"),
    [("hazard_ratio", 1), ("rate_ratio", 1), ("gain", {"truth": 1, "scale": "log"})],
)
def test_a_ratio_is_tested_against_one_on_the_log_scale(name, truth):
    generator = law({"Y": "normal(0, 1)"}, estimands={name: truth})
    results = run(study(generator, {"r": {"use": ratio_of_one, "estimand": name}}, 10, 1000))
    rows = results.estimates
    assert rows.p_value.tolist() == pytest.approx(
        2 * stats.norm.sf(abs(np.log(rows.estimate)) * 10**0.5)
    )
    assert_near(measure(results, "rejection_rate"), 0.05)
    assert results.manifest.null_value(results.manifest.scenarios[0], name) == 1


@pytest.mark.parametrize("name", ["log_hazard_ratio", "duration_gap", "aspect_ratio"])
def test_no_scale_is_read_from_a_spelling(name):
    generator = law({"Y": "normal(-1, 1)"}, estimands={name: -1})
    rows = run(study(generator, {"m": {"use": "mean", "estimand": {name: "mean"}}}, 10)).estimates
    assert rows.p_value.tolist() == pytest.approx(2 * stats.t.sf(abs(rows.estimate / rows.se), 9))


def test_a_declared_null_value_is_tested_against_and_changing_it_refits(tmp_path):
    for null in (0.5, 2):
        generator = law(estimands={"ate": {"null_value": null}})
        results = run(study(generator), tmp_path)
        rows = results.estimates
        assert rows.truth.tolist() == pytest.approx([1] * 20, abs=1e-4)
        assert rows.p_value.tolist() == pytest.approx(
            2 * stats.norm.sf(abs(rows.estimate - null) / rows.se)
        )
        assert results.manifest.null_value(results.manifest.scenarios[0], "ate") == null


@pytest.mark.parametrize(
    ("estimands", "estimand", "keys", "message"),
    [
        ({"ate": {"scale": "log"}}, "ate", {}, "identity scale"),
        ({"g": {"truth": 2, "scale": "log"}}, {"g": "ate"}, {}, "log scale"),
        ({"g": {"truth": 2, "scale": "log", "null_value": 0}}, "ate", {}, "above 0"),
        ({"g": {"truth": 2, "estimator": "ols"}}, "ate", {}, "not both"),
        ({}, {"nothing": "ate"}, {}, 'no truth called "nothing"'),
        ({}, "risk_ratio", {"test": {"value": 0}}, "cannot be tested against 0"),
    ],
)
def test_contradictions_are_refused(estimands, estimand, keys, message):
    estimators = {"aipw": {"use": "aipw", "estimand": estimand}}
    with pytest.raises(InputError, match=message):
        run(study(law(BINARY, estimands=estimands), estimators, **keys))


def test_a_regressions_ratio_is_the_exponential_of_its_coefficient():
    frame = simstudy.sample(study(law(BINARY)), 300)
    entry = {"use": "regression", "coefficients": {"gain": "A"}}
    row = on_table(frame, {"r": entry}, estimands={"gain": {"scale": "log"}}).iloc[0]
    fit = smf.logit("Y ~ A + W", frame).fit(disp=0)
    expected = np.exp([fit.params["A"], *fit.conf_int().loc["A"]])
    assert [row.estimate, row.lower, row.upper] == pytest.approx(expected, rel=1e-5)
    assert row.p_value == pytest.approx(fit.pvalues["A"], rel=1e-4)


def test_the_marginal_odds_ratio_is_refused_beside_other_terms():
    entry = {"use": "regression", "estimand": "odds_ratio"}
    with pytest.raises(InputError, match=r"marginal.*conditional"):
        run(study(law(BINARY), {"r": entry}))
    crude = {"r": entry | {"terms": ["A"]}, "d": entry | {"use": "difference_in_means"}}
    rows = on_table(simstudy.sample(study(law(BINARY)), 300), crude)
    assert rows.estimate["r"] == pytest.approx(rows.estimate["d"])
