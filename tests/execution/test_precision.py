import math

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.power import TTestIndPower

import simstudy
from simstudy.commands.crossing import find_crossing
from simstudy.execution.precision import next_look, upper_mcse
from simstudy.interfaces import Rows
from simstudy.plugins.lifting import FunctionMetric
from simstudy.spec.study import Precision
from simstudy_plugins.metrics.performance import coverage
from tests.studies import assert_same_rows, cli, law, measure, run, study

TRIAL = law({"A": "randomize(0.5)", "Y": "normal(0.5 * A, 1)"})


def test_each_scenario_stops_on_its_own_at_a_fixed_count_whatever_the_workers(tmp_path):
    spec = study(TRIAL, ["ols"], [20, 200], {"min": 100, "max": 5000, "mcse": {"bias": 0.012}})
    results = run(spec, workers=2)
    assert results.estimates.groupby("n").size().tolist() == [1713, 225]
    assert all(measure(results, "bias", n=n).mcse < 0.012 for n in (20, 200))
    run(spec, tmp_path, replicates=3000)
    assert_same_rows(run(spec, tmp_path).estimates, results.estimates)
    capped = run(spec | {"replicates": {"min": 100, "max": 300, "mcse": {"bias": 0.012}}})
    assert '1 scenario(s) reached "max"' in repr(capped)


def test_a_high_coverage_does_not_stop_early_and_high():
    rng, metric, target = np.random.default_rng(0), FunctionMetric(coverage, {}), 0.005
    precision, needed = Precision({"coverage": target}, 200, 20_000), 0.985 * 0.015 / target**2

    def stop(covered, error):
        count = precision.min
        while error(covered[:count]) > target:
            count = next_look(count, precision)
        return count, covered[:count].mean()

    def limit(covered):
        zeros = np.zeros(len(covered))
        return upper_mcse(
            metric,
            Rows({"replicate": zeros, "truth": zeros, "lower": 0.5 - covered, "upper": zeros + 1}),
        )

    runs = rng.random((1000, 5000)) < 0.985
    counts, values = np.array([stop(each, limit) for each in runs]).T
    naive = np.array([stop(each, lambda x: math.sqrt(x.var() / len(x))) for each in runs])
    assert (naive[:, 0] < needed).mean() > 0.2
    assert (counts < needed).mean() < 0.03
    assert abs(values.mean() - 0.985) < 0.001 < naive[:, 1].mean() - 0.985


def test_the_interval_for_a_sample_size_covers_the_truth():
    rng, truth = np.random.default_rng(0), ((1.96 + stats.norm.ppf(0.8)) / 0.1) ** 2

    def power(sizes, share):
        count = 2000 * share
        values = rng.binomial(int(count), stats.norm.cdf(0.1 * np.sqrt(sizes) - 1.96)) / count
        return values, np.sqrt(values * (1 - values) / count + 1e-8)

    found = [find_crossing(power, 0.8, True, 50, (4, 10**5)) for _ in range(400)]
    covered = sum(each.lower - 1 <= truth <= each.upper for each in found)
    assert stats.binomtest(covered, 400, 0.95).pvalue > 0.001


def test_solve_finds_a_t_tests_sample_size_and_a_root_n_rate(tmp_path):
    spec = study(TRIAL, {"t": {"use": "difference_in_means", "se": "pooled"}}, 30, 4000)
    row = simstudy.solve(spec, "rejection_rate", 0.8, workers=0).iloc[0]
    exact = 2 * TTestIndPower().solve_power(0.5, power=0.8, alpha=0.05)
    assert abs(row.n - exact) < row.upper - row.lower < 8
    row = simstudy.solve(spec, "rmse", 0.1, workers=0).iloc[0]
    assert abs(row.n - 400) < row.upper - row.lower < 30
    unreached = simstudy.solve(spec, "rejection_rate", 0.99, between=(10, 60), workers=0).iloc[0]
    assert np.isnan(unreached.n)
    assert "not reached" in unreached.message


def test_solve_from_the_command_line(tmp_path):
    assert cli("init", tmp_path).returncode == 0
    options = ["--estimator", "aipw", "--factor", "confounding=0", "--workers", 0]
    done = cli("solve", tmp_path / "study.yaml", "--target", 0.8, *options)
    assert int(done.stdout.split("n = ")[1].split()[0]) == pytest.approx(128, abs=12)
