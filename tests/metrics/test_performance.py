"""The performance measures against Stata's, and their Monte Carlo errors against repetition."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simstudy
from simstudy.interfaces import Rows
from simstudy_plugins.metrics import performance
from tests.studies import cli, measure

STATA = {
    "bias": "bias", "empse": "empirical_se", "relprec": "relative_precision", "mse": "mse",
    "modelse": "model_se", "relerror": "relative_se_error", "cover": "coverage",
    "power": "rejection_rate",
}  # fmt: skip
STATISTICAL = [
    *STATA.values(),
    *("relative_bias", "median_bias", "rmse", "bias_eliminated_coverage", "interval_width"),
    "relative_mse",
]


def test_summarize_matches_stata(reference_data, tmp_path):
    folder, out = reference_data / "simsum", tmp_path / "summary.csv"
    options = ["--estimate", "b", "--se", "se", "--truth", 0.5, "--method", "method", "--out", out]
    assert cli("summarize", folder / "MIsim.csv", *options).returncode == 0
    ours = pd.read_csv(out).set_index(["estimator", "metric"])
    for row in pd.read_csv(folder / "MIsim_res_stata.csv").itertuples():
        our_row = ours.loc[row.method, STATA[row.stat]]
        assert our_row.value == pytest.approx(row.est, abs=1e-5), row
        if row.stat in ("bias", "mse", "modelse"):
            assert our_row.mcse == pytest.approx(row.mcse, abs=1e-7), row


def simulated_rows(rng, errors):
    """A biased estimator's rows, with a reference whose errors are correlated with its own."""
    shared, separate = errors(rng), errors(rng)
    se = 0.9 * np.sqrt(rng.chisquare(10, len(separate)) / 10)

    def rows(estimate, reference=None):
        columns = {"estimate": estimate, "se": se, "truth": np.full(len(se), 2.0)}
        columns |= {"lower": estimate - 1.96 * se, "upper": estimate + 1.96 * se}
        columns |= {
            "p_value": 2 * stats.norm.sf(abs(estimate / se)),
            "replicate": np.arange(len(se)),
        }
        return Rows(columns, reference=reference)

    return rows(2.3 + 0.9 * shared + 0.4 * separate, rows(2 + shared))


ERRORS = {
    "normal": lambda rng: rng.normal(size=1000),
    "heavy": lambda rng: rng.laplace(size=1000) / np.sqrt(2),
    "skewed": lambda rng: rng.exponential(size=1000) - 1,
}


def error_ratios(errors):
    """Each metric's mean Monte Carlo error, over its SD in 500 studies."""
    rng = np.random.default_rng(5)
    ratios = {}
    studies = [simulated_rows(rng, errors) for _ in range(500)]
    for name in STATISTICAL:
        values, mcse = np.array([getattr(performance, name)(rows) for rows in studies]).T
        ratios[name] = mcse.mean() / values.std(ddof=1)
    return ratios


@pytest.mark.parametrize("shape", ERRORS)
def test_each_monte_carlo_error_is_the_spread_over_repeated_studies(shape):
    assert error_ratios(ERRORS[shape]) == pytest.approx(dict.fromkeys(STATISTICAL, 1), abs=0.15)


def frame(count=200):
    rng = np.random.default_rng(0)
    base = rng.normal(size=count)
    parts = {"a": base, "b": 0.9 * base + 0.1 * rng.normal(size=count)}
    return pd.concat(
        [pd.DataFrame({"rep": range(count), "m": k, "b": x, "s": 10.0}) for k, x in parts.items()]
    )


def summarized(table, **options):
    return simstudy.summarize(table, estimate="b", se="s", method="m", **{"truth": 0, **options})


def test_full_coverage_is_uncertain_and_a_truth_of_zero_has_no_relative_bias():
    results = summarized(frame())
    covered = measure(results, "coverage", estimator="a")
    assert covered.value == 1
    assert covered.mcse > 0
    assert np.isnan(measure(results, "relative_bias", estimator="a").value)


def test_methods_are_paired_by_replicate_and_not_by_position():
    table = frame()
    table = table[(table.m == "a") | (table.rep >= 20)]
    row = measure(
        summarized(table.sample(frac=1, random_state=1), reference="a"),
        "relative_mse",
        estimator="b",
    )
    wide = table.pivot(index="rep", columns="m", values="b").dropna() ** 2
    assert (row.value, row.used) == pytest.approx((wide.b.mean() / wide.a.mean(), 180))
    assert row.mcse < 0.03


def test_a_missing_estimate_is_a_failure_and_no_truth_leaves_bias_empty():
    table = frame().reset_index(drop=True)
    table.loc[:9, "b"] = np.nan
    results = summarized(table, truth=None)
    assert measure(results, "failure_rate", estimator="a").value == 0.05
    spread = measure(results, "empirical_se", estimator="a")
    assert (spread.value, spread.used, spread.failed) == pytest.approx(
        (table.b[:200].std(), 190, 10)
    )
    assert np.isnan(measure(results, "bias", estimator="a").value)
