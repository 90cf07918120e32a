"""A wide table's networks read a few screened features, and still keep its dependence."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import simstudy
from simstudy_plugins.generators.learned.relations import (
    _Factor,
    _forcing_rules,
    find_forcing_rules,
)
from tests.studies import study


def test_a_shared_factor_a_far_column_and_a_curve_are_kept():
    rng = np.random.default_rng(0)
    n = 1000
    factor = rng.normal(size=(n, 1))
    x = np.hstack([rng.normal(size=(n, 6)), factor + rng.normal(size=(n, 34))])
    real = pd.DataFrame(x).add_prefix("x")
    real["far"] = real.x0 + rng.normal(size=n)
    real["curve"] = real.x1**2 + rng.normal(size=n) / 2
    real["site"] = np.array(["a", "b", "c"])[np.digitize(real.x2 + rng.normal(size=n), [-1, 1])]
    generator = {"use": "autoregressive", "data": real, "holdout": 0, "steps": 200}
    rows = simstudy.sample(study(generator), 5000)

    def correlations(table):
        mean = table.iloc[:, 6:39].mean(axis=1)
        pairs = [(table.x39, mean), (table.far, table.x0), (table.curve, table.x1**2)]
        pairs += [(table.x2, table.site == "c"), (table.x3, table.x4), (table.x5, mean)]
        return np.array([first.corr(second) for first, second in pairs])

    assert np.abs(correlations(rows) - correlations(real)).max() < 4 / np.sqrt(n)


@given(st.integers(0, 10**6))
def test_screening_loses_no_forcing_rule(seed):
    rng = np.random.default_rng(seed)
    source = rng.integers(0, 8, 120) * 1.0
    target = np.where(source < rng.integers(0, 4), 7, rng.integers(0, 30, 120)) * 1.0
    threshold = -10 - np.log(3)
    expected = _forcing_rules("source", _Factor.of(source), _Factor.of(target), threshold)
    assert find_forcing_rules({"source": source, "target": target})["target"] == expected
