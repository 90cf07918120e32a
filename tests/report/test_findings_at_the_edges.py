"""The findings stay true with few replicates, failures, extreme scales and unusual nulls."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simstudy
from simstudy.report.figures.answer import leading_measures
from simstudy.report.findings.evidence import student_z
from tests.report.test_findings import answer, summarized
from tests.studies import law, measure, run, said, study

TRIAL = {"A": "randomize(0.5)", "Y": "normal(effect * A, 1)"}


def normals(count, seed=1):
    return np.random.default_rng(seed).normal(size=count)


def frame(errors, **columns):
    """A long table, from each method's errors."""
    frames = [pd.DataFrame({"method": method, "error": x}) for method, x in errors.items()]
    return pd.concat(frames).assign(**columns)


@pytest.mark.parametrize("df", [1, 2, 4, 9, 99])
@pytest.mark.parametrize("tail", [0.025, 0.0005])
def test_students_t_is_matched_by_a_normal_deviate_that_is_no_bolder(df, tail):
    exact = stats.norm.isf(tail)
    assert 0.89 * exact < student_z(stats.t.isf(tail, df), df) < 1.005 * exact


def test_two_replicates_show_no_bias_no_effect_and_no_safest():
    errors = {"a": np.array([0.5, 0.7]), "b": np.array([0.9, 1.2])}
    doubled = {method: 2 * x for method, x in errors.items()}
    text = " ".join(said(summarized(pd.concat([frame(errors, x=1), frame(doubled, x=2)]))))
    assert "No bias can be seen for a and b" in text
    assert "RMSE is not shown to depend on x" in text
    assert "safest" not in text


def test_where_every_fit_fails_the_answer_says_so():
    results = summarized(frame({"a": [np.nan] * 5, "b": [np.nan] * 5}))
    assert results.findings() == ["Failures: Every fit failed."]


def test_failures_are_named_where_nothing_is_ranked():
    working = frame({"a": normals(50), "b": 2 * normals(50)}, x=1)
    results = summarized(pd.concat([working, working.assign(x=2, error=np.nan)]))
    assert "b (fails in 100% of replicates) where x = 2." in answer(results)["Failures"]

    lone = summarized(frame({"a": np.r_[normals(30), [np.nan] * 10]}))
    assert "a (fails in 25% of replicates)." in answer(lone)["Failures"]


def test_a_test_that_often_fails_does_not_lead_in_power():
    tests = frame({"steady": [0.01, 0.5] * 50, "flaky": [0.01, np.nan] * 50})
    claims = answer(simstudy.summarize(tests, p_value="error", method="method", truth=1))
    assert claims["Power"].startswith("It is 0.500 for steady. flaky is left out, for failing")
    assert "flaky (fails in 50% of replicates)" in claims["Failures"]


def test_a_test_that_is_liberal_on_the_null_coefficients_does_not_lead_on_the_others():
    def z_tests(data, *, se: float):
        return {f"b{j}": simstudy.Estimate(data.outcome[j] + j, se) for j in range(3)}

    generator = law({"Y": "normal(0, 1)"}, estimands={"b0": 0, "b1": 1, "b2": 2})
    estimators = {"exact": {"use": z_tests, "se": 1}, "liberal": {"use": z_tests, "se": 0.3}}
    claims = answer(run(study(generator, estimators, 5, 100)))
    assert claims["Power"].endswith(
        "for exact at estimand = b1. liberal is left out, for rejecting a true null too often. "
        "The report's findings have 1 more like this."
    )
    assert "at estimand = b0" in claims["Type I error"]


def test_the_wrong_side_of_a_one_sided_test_is_no_power():
    spec = study(law(TRIAL), ["ols"], 100, 50, factors={"effect": [-0.5, 0, 0.5]})
    results = run(spec | {"test": {"alternative": "greater"}})
    power = measure(results, "rejection_rate", effect=0.5).value
    assert answer(results)["Power"] == f"It is {power:.3f} for ols at effect = 0.5."


def test_a_null_that_is_false_only_in_late_replicates_has_no_type_one_error():
    truth = np.r_[np.zeros(300), np.full(100, 5.0)]
    fits = pd.DataFrame({"truth": truth, "estimate": truth + normals(400), "se": 1.0})
    results = simstudy.summarize(fits, estimate="estimate", se="se", truth="truth")
    text = " ".join(said(results))
    assert "true null" not in text
    assert "The null is not shown to be always true there, or always false" in text


def test_advice_on_a_truth_suits_summarize():
    results = simstudy.summarize(pd.DataFrame({"p": [0.01, 0.5]}), p_value="p")
    assert answer(results)["Rejection rate"].endswith("given with --truth, would settle it.")


def test_a_tiny_scale_is_owned_up_to_and_its_effect_is_no_null():
    fits = frame({"a": 1e-15 * (5 + normals(100)), "b": 1e-15 * (5 + 3 * normals(100))}, se=1e-15)
    claims = answer(
        simstudy.summarize(fits, estimate="error", se="se", truth=5e-15, method="method")
    )
    assert "Type I error" not in claims
    assert claims["Rounding"].startswith("Every RMSE is under 1e-12.")


@pytest.mark.parametrize("scales", [(0, 1), (1, 1e200)])
def test_a_ratio_to_a_floor_or_of_a_cap_is_not_given_as_a_figure(scales):
    results = summarized(frame({"a": scales[0] * normals(50), "b": scales[1] * normals(50)}))
    assert answer(results)["Avoid"] == "b (billions of times the lowest RMSE)."


def test_the_safest_comes_with_a_warning_if_its_intervals_mislead():
    error = normals(200)
    fits = pd.concat(
        [
            frame({"a": 1.1 * error}, x=1, se=0.3),
            frame({"b": error}, x=1, se=1),
            frame({"a": error, "b": 3 * error}, x=2, se=3),
        ]
    )
    results = simstudy.summarize(
        fits, estimate="error", se="se", truth=0, method="method", by=["x"]
    )
    coverage = measure(results, "coverage", estimator="a", x=1).value
    assert "The safest is a" in answer(results)["Use"]
    assert answer(results)["Use"].endswith(f"the coverage of a falls as low as {coverage:.3f}.")


def test_claims_on_estimators_of_different_estimands_say_which():
    estimators = {"ols": "ols", "twin": "ols", "att": {"use": "aipw", "estimand": "att"}}
    claims = answer(run(study(estimators=estimators, n=[50, 100])))
    assert claims["Use"].startswith("ols or twin in both scenarios with estimand = ate.")
    assert claims["Intervals"].endswith("across the 4 cases.")


@pytest.mark.parametrize("metric", ["empirical_se", "relative_mse"])
def test_the_figure_and_the_sentences_agree_on_what_a_study_is_about(metric):
    spec = study(estimators=["ols", "ipw"], metrics=[metric, "rejection_rate"], reference="ols")
    results = run(spec)
    assert next(iter(answer(results))) in ("Use", "No clear winner")
    assert leading_measures(results._report_data) == []


def test_a_condition_does_not_take_in_scenarios_that_are_not_ranked():
    error = normals(50)
    fits = [
        frame({"a": error, "b": 3 * error}, x=1, y=1),
        frame({"a": 3 * error, "b": error}, x=2, y=1),
        frame({"b": error}, x=1, y=2),
    ]
    assert answer(summarized(pd.concat(fits)))["Use"].startswith("a where x = 1 and y = 1;")


def test_posteriors_under_the_default_metrics_have_the_figure_of_their_sentences():
    prior, mean = {"mu": "normal(0, 1)"}, {"mu": "mu"}
    model = {"priors": prior, "likelihood": {"Y": "normal(mu, 1)"}, "expectations": mean}
    generator = law({"Y": "normal(mu, 1)"}, per_replicate=prior, estimands=mean)
    results = run(study(generator, {"laplace": {"use": "laplace", **model}}, 10))
    assert measure(results, "calibration_spread").used == 20
    assert next(iter(answer(results))) == "Bias"
    assert leading_measures(results._report_data) == []
