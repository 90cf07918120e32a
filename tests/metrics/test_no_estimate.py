"""Tests, selection and prediction: answers with no estimate, and metrics that are expressions."""

import math

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import simstudy
from simstudy import Estimate
from simstudy.errors import InputError
from simstudy.expressions import Expression
from simstudy.interfaces import Estimates, Estimator, Rows
from simstudy.results.display import estimates_text
from simstudy.results.expression_metric import ExpressionMetric
from tests.studies import assert_near, law, measure, run, study

NOISE = law({"X": "normal(0, 1)", "Y": "normal(0, 1)"}, estimands={"slope": 0})


def z_test(data):
    return Estimate(p_value=math.erfc(abs(data.outcome.sum()) / math.sqrt(2 * len(data))))


def decision(data):
    return Estimate(reject=data.outcome[0] > 0, p_value=1)


def count(data):
    return Estimate(diagnostics={"positive": (data.outcome > 0).sum(), "bias": 7})


@attrs.frozen
class Signs(Estimator):
    needs_truth = False

    def estimands(self, schema, asked):
        return ["sign"]

    def columns(self, schema):
        return ("Y",)

    def fit(self, batch, request):
        return {"sign": Estimates(reject=batch.outcome[:, 0] > 0)}


def test_a_p_value_a_decision_and_diagnostics_are_whole_answers(tmp_path):
    estimators = {"z": z_test, "decision": decision, "count": count, "block": Signs}
    results = run(study(NOISE, estimators, n=10, replicates=400), tmp_path, report=True)
    assert (results.estimates.status == "ok").all() and results.estimates.estimate.isna().all()
    assert_near(measure(results, "rejection_rate", estimator="z"), 0.05)
    own = measure(results, "rejection_rate", estimator="decision")
    assert_near(own, 0.5)
    assert measure(results, "rejection_rate", estimator="block").value == own.value
    positive = measure(results, "positive")
    assert_near(positive, 5)
    assert positive.mcse == pytest.approx(math.sqrt(2.5 / 400), rel=0.15)
    assert measure(results, "diagnostic_bias").value == 7
    _, table = repr(results).split("\n\n")
    header = table.splitlines()[0].split()
    assert header[-3:] == ["rejection_rate", "positive", "diagnostic_bias"]
    assert not results.warnings()
    assert not list(tmp_path.glob("figures/distribution*"))
    assert "Estimands" not in (tmp_path / "report.html").read_text()

    again = simstudy.replay(tmp_path, study=study(NOISE, estimators, n=10, replicates=400))
    assert {"p_value", "reject", "positive"} <= set(estimates_text(again.table.to_pylist()).split())


@pytest.mark.parametrize(
    ("answer", "options", "cause"),
    [
        (Estimate(math.nan, p_value=0.5), {}, "not a finite number"),
        (Estimate(p_value=math.nan, diagnostics={"t": 1}), {}, "p-value is not a number"),
        (Estimate(), {}, "has no estimate, p-value"),
        (Estimate(se=1, p_value=0.5), {}, "standard error has no estimate"),
        (Estimate(reject=0.03), {}, "neither true nor false"),
        (Estimate(p_value=0.5), {"resamples": 2}, "needs an estimate"),
    ],
)
def test_answers_that_fail(answer, options, cause):
    spec = study(estimators={"e": {"use": lambda data: answer, **options}}, n=5, replicates=2)
    assert run(spec).estimates.message.str.contains(cause).all()


def test_a_test_keeps_its_decision_on_complete_cases():
    generator = law({"Y": "normal(0, 1)"}, missing={"Y": 0.3})
    estimators = {"function": {"use": decision, "missing": "drop"}}
    estimators["block"] = {"use": Signs, "missing": "drop"}
    rows = run(study(generator, estimators, n=20)).estimates
    assert (rows.status == "ok").all()
    first, second = (list(part.reject) for _, part in rows.groupby("estimator"))
    assert first == second and set(first) == {0, 1}


def test_diagnostics_and_the_truth_are_in_the_summary_but_not_in_the_terminal():
    results = run(study(replicates=10))
    sizes = results.estimates.effective_size_treated
    row = measure(results, "effective_size_treated")
    assert (row.value, row.mcse) == pytest.approx((sizes.mean(), sizes.sem()))
    assert results.summary.columns[-1] == "truth"
    assert (results.summary.truth == results.estimates.truth[0]).all()
    assert "effective_size" not in repr(results)


def test_expressions_agree_with_the_built_in_metrics_and_outlive_the_study(tmp_path):
    metrics = dict.fromkeys(["bias", "coverage", "rmse"]) | {
        "bias2": "mean(error)",
        "coverage2": "mean(lower <= truth and truth <= upper)",
        "rmse2": "sqrt(mean((estimate - truth) ** 2))",
        "near": "mean(abs(estimate - truth) < 0.1)",
        "scaled": "mean(n * estimate) /mean(n)/ mean(truth)",
    }
    generator = law({"Y": "normal(2, 1)"}, estimands={"mean": 2})
    results = run(study(generator, {"mean": "mean"}, replicates=300, metrics=metrics), tmp_path)
    for name, tolerance in [("bias", 1e-9), ("coverage", 1e-9), ("rmse", 0.15)]:
        built_in, written = measure(results, name), measure(results, f"{name}2")
        assert written.value == pytest.approx(built_in.value)
        assert written.mcse == pytest.approx(built_in.mcse, rel=tolerance)
    near = measure(results, "near")
    assert near.value == ((results.estimates.estimate - 2).abs() < 0.1).mean()
    assert near.mcse == pytest.approx(math.sqrt(near.value * (1 - near.value) / 300), rel=0.01)
    assert measure(results, "scaled").value == pytest.approx(results.estimates.estimate.mean() / 2)
    (tmp_path / "summary.csv").unlink()
    pd.testing.assert_frame_equal(simstudy.rebuild(tmp_path, report=False).summary, results.summary)


def test_an_expression_has_the_error_of_a_computed_truth():
    columns = {"replicate": np.arange(4), "estimate": np.ones(4), "truth": np.ones(4)}
    rows = Rows(columns | {"truth_se": np.full(4, 0.1)})
    metric = ExpressionMetric(Expression("mean(3 * (estimate - truth))"))
    assert metric.compute(rows) == pytest.approx((0, 0.3))


@pytest.mark.parametrize(
    "text", ["abs(estimate - truth)", "mean(se) - truth", "mean(normal(se, 1))"]
)
def test_an_expression_that_is_no_summary_is_refused(text):
    with pytest.raises(InputError, match=r"summarises|random draw"):
        run(study(metrics={"wrong": text}))


def test_precision_targets_for_a_test_and_a_diagnostic():
    replicates = {"min": 20, "max": 2000, "mcse": {"rejection_rate": 0.05, "many": 0.1}}
    spec = study(NOISE, {"decision": decision, "count": count}, n=10, replicates=replicates)
    results = run(spec | {"metrics": {"many": "mean(positive)"}})
    row = measure(results, "many", estimator="count")
    assert 250 <= row.used < 2000 and row.mcse <= 0.1
    assert simstudy.check(spec | {"replicates": 5}, workers=0, quiet=True).failures == []


def test_p_values_made_elsewhere_are_summarised():
    p_values = stats.uniform.ppf((np.arange(100) + 0.5) / 100)
    table = pd.DataFrame({"exact": p_values, "liberal": np.append(p_values[:-1] / 2, np.nan)})
    results = simstudy.summarize(table, p_value=["exact", "liberal"])
    assert measure(results, "rejection_rate", estimator="exact").value == 0.05
    row = measure(results, "rejection_rate", estimator="liberal")
    assert (row.value, row.failed) == (10 / 99, 1)


def test_scores_of_a_selection_among_a_vectors_elements():
    def select(data):
        return Estimate(extra={"selected": np.array([True, False, True, True, False])})

    generator = law(
        {"X": "mvnormal(5)", "Y": "normal(dot(X, b), 1)"}, constants={"b": [1, 2, 0, 0, 0]}
    )
    scores = {
        name: {"use": name, "effects": "b"}
        for name in ("false_discovery_proportion", "true_positive_rate")
    }
    results = run(study(generator, {"select": select}, replicates=2, scores=scores))
    assert measure(results, "false_discovery_proportion").value == pytest.approx(2 / 3)
    assert measure(results, "true_positive_rate").value == 0.5


def test_scores_of_risks_that_are_twice_too_extreme():
    def overfitted(data):
        return Estimate(extra={"predict": lambda new: special.expit(2 * (new["X"] - 0.5))})

    # With X | Y normal about Y, the logit is X - 1/2, and the AUC is Phi(1 / sqrt(2)).
    generator = law({"Y": "bernoulli(0.5)", "X": "normal(Y, 1)"}, covariates=["X"])
    results = run(study(generator, {"e": overfitted}, scores=["auc", "calibration_slope"]))
    assert_near(measure(results, "calibration_slope"), 0.5)
    assert_near(measure(results, "auc"), stats.norm.cdf(1 / math.sqrt(2)))
