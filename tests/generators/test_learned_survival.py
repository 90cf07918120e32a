"""Learned generators of a censored outcome, against laws whose survival curves are known."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtri
from scipy.stats import CensoredData, ecdf

import simstudy
from simstudy_plugins.generators.learned.censored.hazard import Exposures, HazardRegression
from simstudy_plugins.generators.learned.censored.summaries import ConditionalSummary
from simstudy_plugins.generators.learned.confounding.terms import Ramp
from simstudy_plugins.generators.saved import load_sampler
from simstudy_plugins.survival.estimands import Summary
from tests.studies import assert_mean, run, study

OUTCOME = {"time": "days", "event": "died"}
GRID = np.linspace(-2, 2, 4001)


def rate(a, w):
    return 0.012 * np.exp(-0.5 * a + 0.5 * w**2)


def table(n, seed=1, step=None):
    """W confounds through its square, censoring depends on A and W, and the study ends at 60."""
    rng = np.random.default_rng(seed)
    w = rng.uniform(-2, 2, n)
    a = (rng.random(n) < expit(0.7 * w**2 - 1)).astype(int)
    event = rng.exponential(1 / rate(a, w))
    censoring = np.minimum(rng.exponential(100 * np.exp(-0.5 * w - 0.4 * a)), 60)
    if step:
        event, censoring = (np.ceil(time / step) * step for time in (event, censoring))
    days, died = np.minimum(event, censoring), (event <= censoring).astype(int)
    return pd.DataFrame({"W": w, "A": a, "days": days, "died": died})


def learned(frame, **options):
    roles = {"treatment": "A", "outcome": OUTCOME}
    return (
        {"use": "autoregressive", "data": frame, "steps": 20, "refits": 1, "holdout": 0}
        | roles
        | options
    )


def kaplan_meier(rows, times):
    return ecdf(CensoredData.right_censored(rows.days, rows.died == 0)).sf.evaluate(times)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    simstudy.save(study(learned(table(6000))), folder)
    return {"use": "saved", "path": folder}


def test_truths_are_near_the_laws_and_confounding_is_kept(saved):
    estimands = ["survival_difference(36)", "rmst_difference(48)"]
    estimators = {
        "right": {"use": "cox", "terms": ["A", "W**2"], "estimand": estimands},
        "main": {"use": "cox", "estimand": estimands[0]},
    }
    rows = run(study(saved, estimators, 1000, 60, criteria=[])).estimates
    truths = dict(zip(rows.estimand, rows.truth))
    treated, control = rate(1, GRID), rate(0, GRID)
    survival = np.mean(np.exp(-36 * treated) - np.exp(-36 * control))
    rmst = np.mean(np.expm1(-48 * control) / control - np.expm1(-48 * treated) / treated)
    # Three of the table's own standard errors.
    assert truths[estimands[0]] == pytest.approx(survival, abs=0.04)
    assert truths[estimands[1]] == pytest.approx(rmst, abs=1.3)

    large = {"use": "bootstrap", "data": table(60_000, 2), "treatment": "A", "outcome": OUTCOME}
    spec = {"generators": {"table": large}, "estimators": {"main": estimators["main"]}}
    true_bias = simstudy.estimate(spec).estimate.item() - survival
    main = rows[rows.estimator == "main"]
    assert (main.estimate - main.truth).mean() == pytest.approx(true_bias, rel=0.2)


@pytest.mark.parametrize("summary", Summary)
@pytest.mark.parametrize("time", [0.5, 36, 60])
def test_a_conditional_summary_is_the_mean_over_the_times_quantiles(saved, summary, time):
    sampler = load_sampler(saved["path"])
    times = sampler.corrections.times
    shape = (3, 100_000)
    arm = np.broadcast_to([[0], [1], [1]], shape)
    w = np.broadcast_to([[0.3], [-1.0], [1.9]], shape)
    inputs = sampler.layout.encode({"W": w, "A": arm}, shape)
    scores = np.broadcast_to(ndtri((np.arange(shape[1]) + 0.5) / shape[1]), shape)
    expected = summary.of(times.event_time(scores, arm, inputs), time).mean(axis=1)
    conditional = ConditionalSummary(times, partial(summary.of, horizon=time))
    assert conditional.given(arm[:, :1], inputs[..., :1])[:, 0] == pytest.approx(
        expected, rel=2e-5, abs=1e-5
    )


@pytest.mark.parametrize("step", [None, 12])
def test_draws_have_the_tables_curves_and_censoring(step):
    frame = table(2000, step=step)
    drawn = simstudy.sample(study(learned(frame, covariates_from="data")), 40_000)
    times = [6, 12, 24, 36, 48, 60]
    for arm in (0, 1):
        real, simulated = frame[arm == frame.A], drawn[arm == drawn.A]
        assert kaplan_meier(simulated, times) == pytest.approx(kaplan_meier(real, times), abs=0.025)
        assert simulated.died.mean() == pytest.approx(real.died.mean(), abs=0.015)
    assert drawn.days.max() == 60
    assert (drawn.days == 60).mean() == pytest.approx((frame.days == 60).mean(), abs=0.01)
    censored = [rows.W[(rows.died == 0) & (rows.days < 60)].mean() for rows in (drawn, frame)]
    assert censored[0] == pytest.approx(censored[1], abs=0.08)
    if step:
        assert set(drawn.days) == set(frame.days)


def test_weighted_curves_find_the_truths_of_several_arms_with_tied_times():
    rng = np.random.default_rng(3)
    w = rng.normal(size=900)
    arm = (w + 2 * rng.normal(size=900) > np.array([[-1], [1]])).sum(axis=0)
    event = np.ceil(rng.exponential(6 * np.exp(0.3 * arm - 0.5 * w)))
    days = np.minimum(event, 8)
    frame = pd.DataFrame(
        {"W": w, "A": np.array(list("abc"))[arm], "days": days, "died": event <= 8}
    )
    estimator = {
        "use": "kaplan_meier",
        "propensity_model": "oracle",
        "estimand": ["survival_difference(8)", "rmst_difference(5)"],
    }
    generator = learned(frame, use="causal_vae", control="a")
    rows = run(study(generator, {"km": estimator}, 1000, 150, criteria=[])).estimates
    assert rows.estimand.nunique() == 4
    for _, group in rows.groupby("estimand"):
        assert_mean(group.estimate - group.truth, 0)


def test_a_truth_over_a_tables_rows_keeps_the_error_of_its_quadrature():
    estimator = {"use": "kaplan_meier", "estimand": "rmst_difference(30)"}
    generator = learned(table(200), covariates_from="data")
    rows = run(study(generator, {"km": estimator}, 200, 1, criteria=[])).estimates
    assert 0 < rows.truth_se.item() < 0.001


def test_a_table_needs_no_treatment():
    frame = table(500).drop(columns="A")
    drawn = simstudy.sample(study(learned(frame, treatment=None)), 20_000)
    assert kaplan_meier(drawn, [20, 50]) == pytest.approx(kaplan_meier(frame, [20, 50]), abs=0.03)


@pytest.mark.parametrize("late_ratio", [0.7, -0.7])
def test_a_hazard_ratio_has_a_trend_only_where_it_changes(late_ratio):
    rng = np.random.default_rng(4)
    x = rng.normal(size=5000)
    early, late = rng.exponential(np.exp(-np.outer([0.7, late_ratio], x)))
    time = np.where(early < 0.5, early, 0.5 + late)
    # Times are known only to the next quarter, and up to 2.
    lower = np.minimum(np.floor(4 * time) / 4, 2)
    exposures = Exposures.of(np.array([0, 0.5, 2]), lower, np.minimum(lower + 0.25, 2))
    inputs = x[None].astype(np.float32)
    regression = HazardRegression(exposures, np.ones((1, 5000), bool), [{(Ramp(0),): 1.0}], inputs)
    regression.add_trends()
    hazard = regression.hazard()
    risk, trend = (sum(terms.combination.values()) for terms in (hazard.risk, hazard.trend))
    assert (trend == 0) == (late_ratio == 0.7)
    assert risk + hazard.stage * trend == pytest.approx([0.7, late_ratio], abs=0.08)
    assert hazard.baseline == pytest.approx(0, abs=0.08)


def test_the_follow_up_is_no_ones_own_time(tmp_path):
    frame = table(300).query("days < 60")
    simstudy.save(study(learned(frame)), tmp_path)
    numbers = []
    json.loads(
        (tmp_path / "generator.json").read_text(), parse_float=lambda x: numbers.append(float(x))
    )
    assert any(40 < number < 60 for number in numbers)
    assert not set(numbers) & set(frame.days)


@pytest.mark.parametrize(
    ("options", "estimand", "message"),
    [
        ({}, "survival_difference(61)", "past the table's follow-up.* after 60"),
        ({"estimands": {"gain": "mean(y1 - y0)"}}, "rmst_difference(9)", "unknown after"),
        ({"adjust": {"effect": 1}}, "rmst_difference(9)", "censored outcome"),
    ],
)
def test_what_was_not_learned_is_refused(saved, options, estimand, message):
    with pytest.raises(simstudy.InputError, match=message):
        run(study(saved | options, {"km": {"use": "kaplan_meier", "estimand": estimand}}))


def test_tables_that_are_refused():
    frame = table(100)
    published = learned(frame, use="causal_vae", preset="published")
    del published["steps"]
    with pytest.raises(simstudy.InputError, match="cannot learn a censored time"):
        simstudy.sample(study(published), 5)
    with pytest.raises(simstudy.InputError, match="has the event"):
        simstudy.sample(study(learned(frame.assign(died=0))), 5)
    frame.loc[3, "died"] = np.nan
    with pytest.raises(simstudy.InputError, match="keep: died == died"):
        simstudy.sample(study(learned(frame)), 5)
    assert len(simstudy.sample(study(learned(frame, keep="died == died")), 5)) == 5
