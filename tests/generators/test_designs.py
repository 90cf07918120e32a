"""Allocation, clusters, missing values and stored replicates."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simstudy
from tests.studies import assert_mean, assert_near, law, measure, run, study

CLUSTERED = law(
    {
        "U": "bernoulli(0.5)",
        "A": "randomize(0.5)",
        "W": "normal(0, 1)",
        "Y": "normal(A * U + U, 1)",
    },
    cluster={"id": "site", "size": "poisson(5 + 10 * U)", "variables": ["U", "A"]},
    hidden=["U"],
)


@given(st.integers(1, 60), st.sampled_from([0.25, 0.5]), st.integers(0, 99))
def test_every_full_block_of_every_stratum_is_balanced(n, share, seed):
    variables = {"S": "categorical([.2, .3, .5])", "A": f"randomize({share}, strata=S, block=4)"}
    for _, stratum in simstudy.sample(study(law(variables)), n, seed=seed).groupby("S"):
        for start in range(0, len(stratum), 4):
            block = stratum.A[start : start + 4]
            assert abs(block.sum() - share * len(block)) < 1


def test_fixed_allocation_gives_everyone_the_same_chance():
    def first(data):
        return simstudy.Estimate(data.treatment[0], diagnostics={"treated": data.treatment.sum()})

    rows = run(study(law({"A": "randomize(1/3)"}), {"first": first}, 4, 3000)).estimates
    assert set(rows.treated) == {1, 2}
    assert_mean(rows.estimate, 1 / 3)


def test_clusters_share_their_variables_and_have_two_estimands():
    rows = simstudy.sample(study(CLUSTERED), 2000)
    assert (rows.groupby("site").A.nunique() == 1).all()
    assert_mean(rows.groupby("site").size(), 10)
    names = ["difference_in_means", "g_computation", "ipw", "aipw", "tmle"]
    estimators = {name: {"use": name, "estimand": ["ate", "cluster_ate"]} for name in names}
    results = run(study(CLUSTERED, estimators, 60, 300))
    truths = results.estimates.groupby("estimand").truth.first().tolist()
    assert truths == pytest.approx([0.75, 1 / (2 - np.exp(-5))], abs=1e-3)
    for row in results.summary.itertuples():
        if row.metric in ("bias", "coverage"):
            assert_near(row, 0.95 * (row.metric == "coverage"))


def test_what_cannot_respect_clusters_refuses():
    for entry in ("matching", {"use": "ols", "se": "classical"}):
        with pytest.raises(simstudy.InputError, match="clusters: ignore"):
            run(study(CLUSTERED, {"x": entry}))


def test_incomplete_rows_are_dropped_only_when_asked():
    variables = {"X": "normal(0, 1)", "Y": "normal(X, 1)"}
    generator = law(variables, missing={"Y": "X > 0"}, estimands={"mean": "mean(Y)"})
    estimators = {
        "plain": "mean",
        "drop": {"use": "mean", "missing": "drop"},
        "full": {"use": "mean", "data": "full"},
    }
    estimators["other"] = {"use": "mean", "of": "X"}
    results = run(study(generator, estimators, replicates=300))
    assert (
        results.estimates.query("estimator == 'plain'").message.str.contains("missing: drop").all()
    )
    assert_near(measure(results, "bias", estimator="drop"), -np.sqrt(2 / np.pi))
    assert_near(measure(results, "bias", estimator="full"), 0)
    assert measure(results, "failure_rate", estimator="other").value == 0


def test_stored_replicates_and_pehe():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"rep": np.tile([7, 3, 5], 40), "x": rng.normal(size=120), "t": rng.integers(2, size=120)}
    )
    frame = frame.assign(m0=frame.x, m1=frame.x * frame.rep)
    frame = frame.assign(y=np.where(frame.t, frame.m1, frame.m0))
    columns = {"replicate": "rep", "mu0": "m0", "mu1": "m1", "treatment": "t", "outcome": "y"}
    estimators = {
        "g": "g_computation",
        "flat": lambda data: simstudy.Estimate(0, extra={"effects": 0}),
    }
    spec = {
        "generators": {"g": {"use": "files", "data": frame, **columns}},
        "estimators": estimators,
        "scores": ["pehe"],
    }
    rows = run(spec).estimates.set_index("estimator")
    effects = (frame.m1 - frame.m0).groupby(frame.rep)
    assert rows.truth["g"].tolist() == pytest.approx(effects.mean().tolist())
    assert rows.pehe["g"].tolist() == pytest.approx([0, 0, 0], abs=1e-10)
    assert rows.pehe["flat"].tolist() == pytest.approx(
        effects.agg(lambda x: np.sqrt((x**2).mean())).tolist()
    )
    with pytest.raises(simstudy.InputError, match="only 3 replicates"):
        run(spec, replicates=4)
    spec["generators"]["g"]["data"] = frame.assign(y_cfactual=0.5)
    with pytest.raises(simstudy.InputError, match="leak"):
        run(spec)


def test_stored_replicates_know_each_causal_truth_of_their_rows():
    rng = np.random.default_rng(1)
    g, m0, m1 = rng.uniform(0.1, 0.9, size=(3, 50))
    t, y0, y1 = (rng.binomial(1, chance) for chance in (g, m0, m1))
    frame = pd.DataFrame({"t": t, "y": np.where(t, y1, y0), "g": g, "m0": m0, "m1": m1})
    columns = {"mu0": "m0", "mu1": "m1", "y0": "y0", "y1": "y1", "propensity": "g"}
    generator = {"use": "files", "treatment": "t", "outcome": "y", **columns}
    generator["data"] = frame.assign(y0=y0, y1=y1)
    expected = {
        "ate": np.mean(m1 - m0),
        "conditional_ate": np.mean(m1 - m0),
        "sample_ate": np.mean(y1 - y0),
        "att": np.mean((m1 - m0)[t == 1]),
        "ato": np.average(m1 - m0, weights=g * (1 - g)),
        "mean_control": m0.mean(),
        "risk_ratio": m1.mean() / m0.mean(),
        "odds_ratio": m1.mean() * (1 - m0.mean()) / (m0.mean() * (1 - m1.mean())),
    }

    def constant(data):
        return dict.fromkeys(expected, simstudy.Estimate(1.0))

    rows = run({"generators": {"g": generator}, "estimators": {"constant": constant}}).estimates
    assert rows.set_index("estimand").truth.to_dict() == pytest.approx(expected)
