import numpy as np
import pytest
from scipy import stats
from simstudy_example import contaminated, mean_absolute_error, trimmed_gap

from simstudy.testing import check_estimator, check_generator, check_metric


def test_the_plugins_pass_the_checks():
    check_generator(contaminated)
    check_estimator(trimmed_gap, contaminated)
    check_metric(mean_absolute_error)


def test_the_gap_is_yuens():
    data = contaminated(101, np.random.default_rng(0))
    found = trimmed_gap(data)
    arms = [data.outcome[data.treatment == arm] for arm in (1, 0)]
    expected = stats.ttest_ind(*arms, equal_var=False, trim=0.2).statistic
    assert found.value / found.se == pytest.approx(expected)
