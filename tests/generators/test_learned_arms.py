"""Learned generators of a table with three arms, whose law is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import simstudy
from simstudy.interfaces import Hidden
from simstudy_plugins.generators.learned.arms import arm_chances, fit_logits
from simstudy_plugins.generators.learned.confounding.terms import Ramp
from simstudy_plugins.numerics import Design
from simstudy_plugins.numerics.multinomial import fit_multinomial
from tests.studies import assert_mean, run, study

ARMS = ["placebo", "high", "low"]
ROLES = {"treatment": "A", "outcome": "Y", "control": "placebo", "refits": 1, "holdout": 0}


def chances(w):
    """Those with extreme W are likelier to get `high`, and do better anyway."""
    return softmax([0 * w, 0.8 * w**2 - 1, -0.5 * w], axis=0)


def table(n, seed=1):
    rng = np.random.default_rng(seed)
    w = rng.uniform(-2, 2, n)
    code = (rng.random(n) > chances(w).cumsum(axis=0)).sum(axis=0)
    y = np.array([0, 2, 1])[code] + w**2 + rng.normal(size=n)
    return pd.DataFrame({"W": w, "A": np.array(ARMS)[code], "Y": y})


def revealed(generator, names, n):
    """One data set's columns, and these latent values."""
    columns = {}

    @simstudy.score
    def keep(extra, hidden: Hidden):
        columns.update({name: hidden[name] for name in names}, **extra)

    def peek(data):
        return simstudy.Estimate(
            0, extra={"code": data.treatment, "Y": data.outcome, "W": data["W"]}
        )

    estimator = {"use": peek, "estimand": "mean_control"}
    run(study(generator, {"peek": estimator}, n, 1, scores=[keep], criteria=[]))
    return columns


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    generator = {"use": "autoregressive", "data": table(3000), "steps": 150, **ROLES}
    simstudy.save(study(generator), folder)
    return {"use": "saved", "path": folder}


def test_the_logits_are_those_of_a_multinomial_regression():
    frame = table(2000)
    codes, w = frame.A.map(ARMS.index).to_numpy(float), frame.W.to_numpy()
    inputs = w[None].astype(np.float32)
    logits = fit_logits([[{(): 1.0}, {(Ramp(0),): 1.0}]] * 2, inputs, codes)
    expected = fit_multinomial(Design.of_terms([w[None, None]], (1, 2000)), codes[None], 3).chances
    assert arm_chances(logits, inputs[None]) == pytest.approx(expected, abs=1e-3)


def test_truths_are_near_the_laws_and_oracles_find_them(saved):
    estimators = {
        "ipw": {
            "use": "ipw",
            "propensity_model": "oracle",
            "estimand": ["ate", "att", "risk_ratio"],
        },
        "g": {
            "use": "g_computation",
            "outcome_model": "oracle",
            "estimand": ["ate", "mean_control"],
        },
        "ols": "ols",
    }
    rows = run(study(saved, estimators, 1000, 100, criteria=[])).estimates
    truths = dict(zip(rows.estimand, rows.truth))
    # The table's own standard error is about 0.06.
    expected = {"ate[high]": 2, "ate[low]": 1, "att[high]": 2, "mean_control": 4 / 3}
    assert {name: truths[name] for name in expected} == pytest.approx(expected, abs=0.2)
    for _, group in rows[rows.estimator != "ols"].groupby(["estimator", "estimand"]):
        assert_mean(group.estimate - group.truth, 0)

    large = table(400_000, seed=2)
    design = np.column_stack([large.A == "high", large.A == "low", large.W, np.ones(len(large))])
    true_bias = np.linalg.lstsq(design, large.Y, rcond=None)[0][0] - 2
    ols = rows[(rows.estimator == "ols") & (rows.estimand == "ate[high]")]
    assert (ols.estimate - ols.truth).mean() == pytest.approx(true_bias, rel=0.2)


def test_draws_follow_their_latent_values(saved):
    names = [f"{kind}{arm}" for kind in ("y", "mean", "propensity") for arm in range(3)]
    rows = revealed(saved | {"residual_correlation": -0.8}, names, 20_000)
    assert (np.choose(rows["code"], [rows[f"y{arm}"] for arm in range(3)]) == rows["Y"]).all()
    noise = [rows[f"y{arm}"] - rows[f"mean{arm}"] for arm in range(3)]
    for arm, chance in enumerate(chances(rows["W"])):
        assert_mean(noise[arm], 0)
        assert_mean((rows["code"] == arm) - rows[f"propensity{arm}"], 0)
        assert np.abs(rows[f"propensity{arm}"] - chance).mean() < 0.04
    assert np.corrcoef(noise)[0, 1:] == pytest.approx(-0.8, abs=0.05)


@pytest.mark.parametrize("outcome", ["Y", None])
def test_an_autoencoder_keeps_the_arms_sizes_and_missing_treatments(outcome):
    frame = table(400)
    frame.loc[:39, "A"] = None
    generator = {"use": "causal_vae", "data": frame, "steps": 30, **ROLES, "outcome": outcome}
    drawn = simstudy.sample(study(generator | {"covariates": ["W"]}), 10_000)
    for label in ARMS:
        assert (label == drawn.A).mean() == pytest.approx((label == frame.A).mean(), abs=0.04)


def test_an_outcome_sees_a_treatment_that_is_sometimes_missing():
    """Only the outcome's network can give an arm a spread of its own."""
    rng = np.random.default_rng(5)
    w, a, noise = rng.normal(size=800), rng.integers(2, size=800), rng.normal(size=800)
    frame = pd.DataFrame({"W": w, "A": np.where(np.arange(800) < 40, np.nan, a)})
    frame["Y"] = noise * np.where(a, 3, 1)
    generator = {"use": "autoregressive", "data": frame, "steps": 100, **ROLES, "control": None}
    spreads = simstudy.sample(study(generator), 5000).groupby("A").Y.std()
    assert spreads[1] / spreads[0] == pytest.approx(3, rel=0.25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": table(200).query("A != 'low' or index < 8")}, '"low" has fewer than 5 rows'),
        ({"use": "causal_vae", "preset": "published"}, "takes two arms"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(simstudy.InputError, match=message):
        run(study({"use": "autoregressive", "data": table(200), **ROLES, **options}))
