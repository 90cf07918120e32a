"""`ranking.csv`: standings on errors whose true RMSEs are known."""

import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import simstudy
from simstudy.results.ranking import Errors, _student_quantile, ranking
from tests.studies import ROOT, law, run, study


@pytest.fixture
def rng():
    return np.random.default_rng(18)


def ranks(*errors, truth_se=0.0, simulators=1):
    entrants = [Errors(error, int(np.isnan(error).sum()), 1.0, truth_se) for error in errors]
    return ranking(dict(zip("abcdefgh", entrants)), simulators)


def standings(*errors, **options):
    return [rank.standing for rank in ranks(*errors, **options)]


def test_within_five_per_cent_is_practically_as_low(rng):
    error = rng.normal(size=200)
    assert standings(error, 1.04 * error, 1.06 * error) == ["best", "best", "worse"]


def test_failing_to_find_a_difference_is_no_tie(rng):
    few, many = rng.normal(size=(2, 30)), rng.normal(size=(2, 50_000))
    assert standings(*(few / few.std(axis=1, keepdims=True))) == ["unclear", "unclear"]
    assert standings(*many) == ["best", "best"]


@pytest.mark.parametrize("replicates", [30, 1000])
def test_at_the_margin_each_call_is_wrong_as_seldom_as_stated(rng, replicates):
    repeats = 1000
    calls = [
        standings(rng.normal(size=replicates), 1.05 * rng.normal(size=replicates))[1]
        for _ in range(repeats)
    ]
    most = repeats * 0.025 + 3 * np.sqrt(repeats * 0.025 * 0.975)
    assert calls.count("best") <= most
    assert calls.count("worse") <= most


@pytest.mark.parametrize("df", [0.5, 1, 2])
def test_heavy_tails_are_found_to_be_worse(rng, df):
    for _ in range(30):
        wild = rng.standard_t(df, size=(2, 500))
        assert standings(rng.normal(size=500), *wild) == ["best", "worse", "worse"]


@pytest.mark.parametrize("outlier", [1e3, 1e200])
def test_one_wild_error_is_enough(rng, outlier):
    error = rng.normal(size=500)
    assert standings(error, np.r_[outlier, error[1:]]) == ["best", "worse"]


def test_a_wild_rival_does_not_blur_the_others(rng):
    error = rng.standard_t(1, size=500)
    assert standings(error, 2 * error, rng.standard_t(0.3, size=500)) == ["best", "worse", "worse"]


def test_one_that_often_fails_is_never_best_and_no_rival(rng):
    error = rng.normal(size=1000)
    picky = np.where(np.arange(1000) < 100, np.nan, 0.1 * error)
    unlucky = np.r_[np.nan, error[1:]]
    assert standings(error, picky, unlucky, np.full(1000, np.nan)) == [
        *("best", "unclear", "best", "unclear")
    ]
    assert standings(picky, 2 * picky) == ["unclear", "worse"]


def test_rounding_is_no_difference(rng):
    error = rng.normal(size=100)
    assert standings(error, error * (1 + 1e-15)) == ["best", "best"]
    assert standings(np.zeros(100), 1e-16 * error, error) == ["best", "best", "worse"]


def test_a_truths_own_error_cannot_decide(rng):
    above, below = np.full(100, 2e-3), np.full(100, -1e-3)
    assert standings(above, below) == ["worse", "best"]
    assert standings(above, below, rng.normal(size=100), truth_se=1e-3) == [
        *("unclear", "unclear", "worse")
    ]


def test_simulators_that_disagree_leave_it_unclear(rng):
    error = rng.normal(size=4000)
    other = error * np.tile([2, 0.8, 1.5, 0.9], 1000)
    assert standings(error, other) == ["best", "worse"]
    assert standings(error, other, simulators=4) == ["unclear", "unclear"]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 300), st.sampled_from([1, 3, 30]))
def test_standings_agree_with_the_rmses_and_ignore_units_and_order(seed, replicates, df):
    rng = np.random.default_rng(seed)
    errors = rng.standard_t(df, replicates) + rng.random((4, 1)) * rng.standard_t(
        df, (4, replicates)
    )
    rmse = np.sqrt(np.mean(errors**2, axis=1))
    found = ranks(*errors)
    assert [rank.rmse for rank in found] == pytest.approx(rmse)
    assert [rank.rmse_ratio for rank in found] == pytest.approx(rmse / rmse.min())
    for rank in found:
        assert rank.standing != ("best" if rank.rmse_ratio > 1.05 else "worse")
    assert standings(*(1e6 * errors[::-1])) == [rank.standing for rank in found][::-1]


def test_the_student_quantile_against_scipy():
    df = np.array([2, 3, 10, 1000.0])
    for probability in (0.975, 0.998):
        expected = stats.t.ppf(probability, df)
        assert _student_quantile(probability, df) == pytest.approx(expected, rel=0.06)
        assert _student_quantile(probability, df)[2:] == pytest.approx(expected[2:], rel=2e-3)


def test_the_file_is_written_without_a_report_and_agrees_with_the_summary(tmp_path):
    generator = law({"W": "normal(0, 1)", "A": "bernoulli(expit(c * W))", "Y": "normal(W, 1)"})
    spec = study(generator, ["ols", "difference_in_means"], 200, 200, factors={"c": [1, 2]})
    results = run(spec, tmp_path)
    table = pd.read_csv(tmp_path / "ranking.csv")
    assert list(table)[:6] == ["generator", "n", "c", "estimand", "estimator", "standing"]
    assert table.standing.tolist() == ["best", "worse"] * 2
    rmse = results.summary.query("metric == 'rmse'")
    assert table[["rmse", "mcse"]].to_numpy() == pytest.approx(rmse[["value", "mcse"]].to_numpy())


@pytest.mark.parametrize("version", ["1", "2"])
def test_results_of_earlier_formats_get_the_ranking_that_a_rebuild_writes(version, tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats" / version / "results", tmp_path / "results")
    recovered = simstudy.Results.load(folder).ranking
    assert len(recovered) > 0
    assert not (folder / "ranking.csv").exists()
    pd.testing.assert_frame_equal(recovered, simstudy.rebuild(folder, report=False).ranking)
