"""The metrics for approximate posteriors, against closed forms."""

import numpy as np
import pytest
from scipy import stats

from simstudy.interfaces import Rows
from simstudy_plugins.metrics import posterior


def rows_of(reference=None, **columns):
    columns = {name: np.asarray(values, dtype=float) for name, values in columns.items()}
    count = len(next(iter(columns.values())))
    return Rows({"replicate": np.arange(count), **columns}, reference=reference)


def test_errors_are_in_the_references_standard_errors():
    rows = rows_of(estimate=[3, -1], se=[1, 6], reference=rows_of(estimate=[1, 1], se=[1, 4]))
    assert posterior.mean_error(rows).value == pytest.approx((2 - 0.5) / 2)
    assert posterior.absolute_mean_error(rows).value == pytest.approx((2 + 0.5) / 2)
    assert posterior.spread_error(rows).value == pytest.approx((0 + 0.5) / 2)


def test_ranks_with_a_beta_distribution_give_its_moments():
    ranks = stats.beta(2, 1).ppf((np.arange(10_000) + 0.5) / 10_000)
    rows = rows_of(rank=ranks)
    assert posterior.calibration_shift(rows).value == pytest.approx(2 / 3 - 1 / 2, abs=1e-5)
    assert posterior.calibration_spread(rows).value == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("power", [1.0, 1.2, 1.4])
def test_the_calibration_p_value_is_near_the_exact_one(power):
    ranks = np.random.default_rng(0).random(200) ** power
    exact = stats.kstest(ranks, "uniform", method="exact").pvalue
    # Stephens's form is an approximation, made for the upper tail.
    assert posterior.calibration_p_value(rows_of(rank=ranks)).value == pytest.approx(
        exact, rel=0.03
    )
