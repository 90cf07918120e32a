"""`solve`, `check`, `estimate` and the summary say what failed, and what is missing."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

import simstudy
from simstudy import Estimate
from tests.studies import cli, law, on_table, run, study

NORMAL = law({"Y": "normal(0.25, 1)"})


def z_test(data):
    return Estimate(data.outcome.mean(), se=1 / np.sqrt(len(data)))


def fails_a_tenth(data):
    """Residuals are independent of a normal mean, so failures are independent of the test."""
    if (data.outcome[0] - data.outcome[1]) / np.sqrt(2) > stats.norm.ppf(0.9):
        raise ValueError("no luck")
    return z_test(data)


def fails_mostly_when_small(data):
    if len(data) < 10:
        raise ValueError("too few")
    return z_test(data)


def point(data):
    return data.outcome.mean()


def test_a_failed_fit_is_a_trial_that_does_not_reject(capsys):
    spec = study(NORMAL, {"z": fails_a_tenth}, 150, 1500)
    row = simstudy.solve(spec, "rejection_rate", 0.8, workers=0).iloc[0]
    exact = ((1.96 + stats.norm.ppf(0.8 / 0.9)) / 0.25) ** 2
    assert abs(row.n - exact) < row.upper - row.lower < 30  # Successful fits alone give 126.
    assert row.failure_rate == pytest.approx(0.1, abs=0.03)
    assert "count as not rejecting; most often: ValueError: no luck" in capsys.readouterr().err


def test_power_cannot_exceed_the_share_of_fits_that_succeed():
    spec = study(NORMAL, {"z": fails_a_tenth}, 300, 200, metrics={"power": "rejection_rate"})
    row = simstudy.solve(spec, "power", 0.99, between=(150, 1200), workers=0).iloc[0]
    assert np.isnan(row.n)
    assert row.failure_rate == pytest.approx(0.1, abs=0.08)


def test_solve_shows_failures_for_any_metric(capsys):
    spec = study(NORMAL, {"z": {"use": fails_a_tenth, "estimand": "mean"}}, 100, 400)
    row = simstudy.solve(spec, "rmse", 0.1, workers=0, quiet=False).iloc[0]
    assert abs(row.n - 100) < row.upper - row.lower
    assert "and are not in the metric" in capsys.readouterr().out


def test_solve_says_why_a_metric_has_no_value():
    spec = study(NORMAL, {"point": {"use": point, "estimand": "mean"}}, 20, 20)
    row = simstudy.solve(spec, "rejection_rate", 0.8, between=(10, 40), workers=0).iloc[0]
    assert row.message.endswith("is empty for point: the estimator gives no p-value")


def test_check_names_an_estimator_that_fails_on_every_try(capsys):
    spec = study(NORMAL, {"z": z_test, "small": fails_mostly_when_small}, [5, 50], 100)
    result = simstudy.check(spec, workers=0)
    assert result.never_succeeded == ["small"]
    assert result.failures == ["small on law at n=5: ValueError: too few (20 of 20 tries)"]
    assert "valid" not in capsys.readouterr().out


def test_check_tells_an_honest_failure_from_one_on_every_try(tmp_path):
    def checked(treatment, **options):
        generator = law({"A": treatment, "Y": "normal(A, 1)"}, **options)
        path = tmp_path / "study.yaml"
        spec = study(generator, ["difference_in_means"], [6, 7, 8, 9, 10, 11])
        path.write_text(yaml.safe_dump(spec, sort_keys=False))
        return cli("check", path, "--workers", 0)

    sometimes, always = checked("bernoulli(0.25)"), checked("bernoulli(0.5)", missing={"Y": 0.95})
    assert (sometimes.returncode, always.returncode) == (0, 1)
    assert "some of its fits failed" in sometimes.stdout
    assert "difference_in_means failed on every try" in always.stdout


def test_an_empty_metric_is_explained():
    estimators = {"z": z_test, "point": point, "small": fails_mostly_when_small}
    estimators = {label: {"use": use, "estimand": "mean"} for label, use in estimators.items()}
    metrics = ["bias", "coverage", "relative_bias", "calibration_shift"]
    generator = law({"Y": "normal(0, 1)"})
    results = run(study(generator, estimators, [5, 50], metrics=metrics, scores=["pehe"]))
    for sentence in (
        'metric "coverage" is empty for point: the estimator gives no interval',
        'metric "bias" is empty for small (in some rows): no fit succeeded',
        'metric "relative_bias" is empty for z, point, small: it is not defined',
        'metric "calibration_shift" is empty for z, point, small: the estimator gives no posterior',
        'score "pehe" is empty for z, point, small',
    ):
        assert any(warning.startswith(sentence) for warning in results.warnings()), sentence
        assert sentence in repr(results)


def test_a_metric_with_no_truth_is_explained_only_if_it_was_asked_for():
    table = {"use": "bootstrap", "data": pd.DataFrame({"Y": [1.5, 2, 4, 7]}), "outcome": "Y"}
    (warning,) = run(study(table, ["mean"], metrics=["bias", "empirical_se"])).warnings()
    assert warning.startswith('metric "bias" is empty for mean: no truth is known')
    assert not run(study(table, ["mean"])).warnings()


def test_a_listed_metric_that_the_table_has_no_room_for_is_named():
    metrics = ["bias", "median_bias", "empirical_se", "mse", "rmse", "model_se", "coverage"]
    metrics += ["interval_width", "failure_rate"]
    shown = repr(run(study(NORMAL, ["mean"], metrics=metrics)))
    assert all(metric in shown for metric in metrics)


@pytest.fixture
def cause_of_death():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.integers(2, size=200) for name in "AY"})
    table["age"] = np.where(np.arange(200) < 30, np.nan, rng.normal(size=200))
    table["cause"] = np.where(table.Y, rng.normal(size=200), np.nan)
    return table


def test_estimate_counts_the_rows_used_and_fails_on_a_constant_outcome(cause_of_death):
    estimators = {
        name: {"use": "ols", "covariates": [name], "missing": "drop"} for name in ("age", "cause")
    }
    estimators["means"] = "difference_in_means"
    estimators["other"] = {"use": "mean", "of": "cause", "missing": "drop"}
    rows = on_table(cause_of_death, estimators, covariates=["age", "cause"])
    deaths = cause_of_death.Y.sum()
    assert rows.rows_used[["age", "means", "other"]].tolist() == [170, 200, deaths]
    assert rows.status.tolist() == ["ok", "error", "ok", "ok"]
    assert rows.message.cause == f'the outcome "Y" is constant in the {deaths} rows used, of 200'


def test_the_estimate_command_prints_the_rows_used(cause_of_death, tmp_path):
    cause_of_death.to_csv(tmp_path / "t.csv", index=False)
    table = {"use": "bootstrap", "data": "t.csv", "treatment": "A", "outcome": "Y"}
    spec = study({**table, "covariates": ["age"]}, {"ipw": {"use": "ipw", "missing": "drop"}})
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(spec))
    done = cli("estimate", tmp_path / "study.yaml", "--out", tmp_path / "x.csv")
    header, _, row = done.stdout.splitlines()[-3:]
    assert dict(zip(header.split(), row.split()))["rows_used"] == "170"
