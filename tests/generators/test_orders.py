"""Learned generators keep the orders and ties between columns, and their truths stay right."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simstudy
from simstudy.streams import Streams
from simstudy_plugins.generators.learned.orders import (
    Order,
    _log_chance_of_order,
    find_orders,
    find_ties,
)
from simstudy_plugins.generators.saved import load_sampler
from tests.studies import assert_mean, run, study


def patients(n=800):
    """Dates in order, a count within another, a weight carried forward, and times that tie."""
    rng = np.random.default_rng(0)
    admitted = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, n), "D")
    stay = rng.geometric(0.2, n) + 1
    surgery = admitted + pd.to_timedelta(rng.integers(0, stay), "D")
    tested = rng.integers(0, 8, n)
    relapsed, died = rng.random((2, n)) < 0.5
    relapse_time = rng.gamma(2, 2, n).round(1) + 0.5
    weight = rng.normal(75, 12, n).round(1)
    columns = {
        "discharged": admitted + pd.to_timedelta(stay, "D"),
        "surgery": surgery.where(rng.random(n) < 0.6),
        "admitted": admitted,
        "tested": tested,
        "positive": rng.binomial(tested, 0.6),
        "relapsed": relapsed,
        "died": died,
        "death_time": (relapse_time + (relapsed | died) * rng.exponential(2, n)).round(1),
        "relapse_time": relapse_time.round(1),
        "weight": weight,
        "later_weight": np.where(rng.random(n) < 0.4, weight, rng.normal(weight, 4).round(1)),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("use", ["autoregressive", "causal_vae"])
def test_no_drawn_row_is_impossible(use, tmp_path):
    real = patients()
    simstudy.save(study({"use": use, "data": real, "holdout": 0, "steps": 60}), tmp_path)
    rows = simstudy.sample(study({"use": "saved", "path": tmp_path}), 20_000)

    assert (rows.admitted < rows.discharged).all()
    operated = rows.dropna()
    assert operated.surgery.between(operated.admitted, operated.discharged, "left").all()
    assert (rows.positive <= rows.tested).all()
    assert (rows.relapse_time <= rows.death_time).all()
    assert (rows.relapse_time == rows.death_time)[~rows.relapsed & ~rows.died].all()
    assert (rows.death_time == rows.death_time.round(1)).all()

    assert_mean((real.discharged - real.admitted).dt.days, (rows.discharged - rows.admitted).mean())
    assert_mean(real.weight == real.later_weight, (rows.weight == rows.later_weight).mean())


def test_dates_with_gaps_keep_their_distance_and_a_copy_stays_one():
    real = patients()[["admitted", "discharged", "weight"]].assign(copy=lambda rows: rows.weight)
    real.loc[:79, "admitted"] = real.loc[60:179, "discharged"] = pd.NaT
    rows = simstudy.sample(study({"use": "autoregressive", "data": real, "steps": 10}), 20_000)
    stays = (rows.discharged - rows.admitted).dropna()
    assert stays.min() > 0
    assert_mean((real.discharged - real.admitted).dropna().dt.days, stays.mean())
    assert rows.discharged[rows.admitted.isna()].notna().any()
    assert (rows["copy"] == rows.weight).all()


def trial(n=800):
    """Only patients with a node are treated or relapse, and follow-up lasts beyond the wait."""
    rng = np.random.default_rng(1)
    nodes = rng.poisson(1, n)
    wait = rng.integers(10, 400, n)
    treated = (nodes > 0) & (rng.random(n) < 0.6)
    columns = {
        "nodes": nodes,
        "wait": wait,
        "A": treated.astype(int),
        "relapse": ((nodes > 0) & (rng.random(n) < 0.7 - 0.3 * treated)).astype(int),
        "followed": wait + rng.poisson(3 + 4 * treated),
        "part": rng.binomial(wait, rng.random(n)),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    ("outcome", "order"), [("relapse", "{} <= nodes"), ("followed", "{} >= wait")]
)
def test_a_treatment_and_an_outcome_keep_their_orders_and_truths(outcome, order, tmp_path):
    generator = {"use": "autoregressive", "data": trial(), "refits": 1, "steps": 60}
    spec = study(
        generator | {"treatment": "A", "outcome": outcome, "covariates": ["nodes", "wait"]}
    )
    rows = simstudy.sample(spec, 50_000, complete=True, results=tmp_path)
    assert (rows.nodes >= rows.A).all()
    assert_mean(rows.A - rows.propensity, 0)
    for arm in "01":
        assert rows.eval(order.format(f"y{arm}")).all()

    oracle = {"use": "aipw", "propensity_model": "oracle", "outcome_model": "oracle"}
    estimates = run(spec | {"estimators": {"o": oracle}, "replicates": 2}, tmp_path).estimates
    assert estimates.estimate.notna().all()
    assert_mean(rows.y1 - rows.y0, estimates.truth.iloc[0])

    (fit,) = (tmp_path / "generators").iterdir()
    (batch,) = load_sampler(fit).draw(50_000, Streams().over(range(1)))
    for arm in "01":
        assert_mean((batch.reveal(f"y{arm}") - batch.reveal(f"mean{arm}"))[0], 0)


def test_an_order_that_is_not_kept_is_named(tmp_path):
    generator = {"use": "autoregressive", "data": trial(), "steps": 10}
    simstudy.save(study(generator | {"outcome": "part", "covariates": ["wait"]}), tmp_path)
    assert "orders that draws may break: part <= wait" in (tmp_path / "generator.json").read_text()


@given(st.integers(0, 10**6))
def test_the_chance_of_an_order_is_the_fraction_of_pairings_that_keep_it(seed):
    rng = np.random.default_rng(seed)
    low = rng.integers(0, 4, 5).astype(float)
    high = low + rng.integers(0, 3, 5)
    keeps = [(low <= pairing).all() for pairing in itertools.permutations(high)]
    assert np.exp(_log_chance_of_order(low, high)) == pytest.approx(np.mean(keeps))


def test_chance_makes_no_order_and_no_tie():
    rng = np.random.default_rng(0)
    columns = {f"x{k}": rng.normal(k, 1, 60).round(1) for k in range(40)}
    columns |= {f"rare{k}": (rng.random(60) < 0.05) * 1.0 for k in range(20)}
    assert find_orders(columns) == []

    age = rng.integers(20, 80, 3000) * 1.0
    earnings = rng.lognormal(9, 1, (2, 3000)) * (rng.random(3000) < 0.5)
    alike = {"age": age, "spouse": age + rng.normal(0, 2, 3000).round()}
    assert find_ties(alike | {"first": earnings[0], "second": earnings[1]}) == []


def test_an_order_is_found_beside_one_that_the_ranges_explain():
    rng = np.random.default_rng(0)
    low = rng.random(100)
    columns = {"low": low, "high": low + rng.random(100) / 5, "far": 9 + rng.random(100)}
    assert find_orders(columns) == [Order("low", "high")]
