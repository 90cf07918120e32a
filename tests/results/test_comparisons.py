"""Paired differences, the common summary and rates of convergence, against pandas."""

import numpy as np
import pytest

import simstudy
from tests.studies import run, study


def picky(data):
    if data.outcome[0] > 1:
        raise ValueError("too large")
    return simstudy.Estimate(data.outcome.mean() + 0.9, se=0.1)


@pytest.fixture(scope="module")
def results():
    return run(
        study(
            estimators={"aipw": "aipw", "naive": "difference_in_means", "picky": picky},
            n=[200, 800, 3200],
            replicates=400,
        )
    )


def test_paired_differences_are_those_of_the_shared_replicates(results):
    rows = results.estimates.query("n == 200 and status == 'ok'")
    error = rows.estimate - rows.truth
    rows = rows.assign(
        bias=error, mse=error**2, coverage=1.0 * rows.truth.between(rows.lower, rows.upper)
    )
    comparisons = results.comparisons.query("n == 200")
    assert len(comparisons) == 9
    for row in comparisons.itertuples():
        wide = rows.pivot(index="replicate", columns="estimator", values=row.metric)
        differences = (wide[row.estimator] - wide[row.versus]).dropna()
        assert (row.value, row.mcse, row.used) == pytest.approx(
            (differences.mean(), differences.sem(), len(differences))
        )


def test_the_common_summary_uses_the_replicates_where_all_succeeded(results):
    wide = (
        results.estimates.query("n == 200")
        .pivot(index="replicate", columns="estimator", values="estimate")
        .dropna()
    )
    bias = results.summary_common.query("n == 200 and metric == 'bias'").set_index("estimator")
    assert set(bias.used) == {len(wide)}
    assert len(wide) < 400
    assert bias.value.to_dict() == pytest.approx(
        (wide.mean() - results.estimates.truth[0]).to_dict()
    )


def test_rates_of_convergence(results):
    rates = results.convergence.set_index("estimator")
    assert abs(rates.rate["aipw"] + 0.5) < 4 * rates.mcse["aipw"]
    assert rates.mcse["aipw"] == pytest.approx(np.sqrt(1 / 400) / np.log(16), rel=0.2)
    assert rates.rate["naive"] > -0.1
