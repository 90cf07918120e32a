"""A plasmode of a table with three arms."""

import numpy as np
import pytest

import simstudy
from simstudy_plugins.numerics import Design
from simstudy_plugins.numerics.multinomial import fit_multinomial
from tests.estimators.test_arms import table
from tests.studies import assert_mean, run, study

TABLE = table(600).eval("Y = Y + W * (A == 'high')")
ARMS = ["placebo", "high", "low"]


def plasmode(**options):
    roles = {"treatment": "A", "outcome": "Y", "control": "placebo"}
    return {"use": "plasmode", "data": TABLE, **roles, **options}


def test_truths_are_those_of_the_fitted_models_and_estimators_find_them():
    codes = TABLE.A.map(ARMS.index).to_numpy(float)[None]
    w = TABLE.W.to_numpy()
    g = fit_multinomial(Design.of_terms([w[None, None]], codes.shape), codes, 3).chances[:, 0]
    lines = [np.polyfit(*TABLE[arm == TABLE.A][["W", "Y"]].to_numpy().T, 1) for arm in ARMS]
    q = [np.polyval(line, w) for line in lines]
    expected = {"mean_control": q[0].mean()}
    for code in (1, 2):
        for name, weights in {"ate": None, "att": g[code], "ato": 1 / (1 / g).sum(axis=0)}.items():
            expected[f"{name}[{ARMS[code]}]"] = np.average(q[code] - q[0], weights=weights)

    estimators = {
        "aipw": {"use": "aipw", "estimand": ["ate", "att", "mean_control"]},
        "oracle": {"use": "ipw", "propensity_model": "oracle"},
        "overlap_weights": "overlap_weights",
    }
    generator = plasmode(propensity_model="glm", outcome_model="glm")
    rows = run(study(generator, estimators, 600, 300)).estimates
    assert dict(zip(rows.estimand, rows.truth)) == pytest.approx(expected, abs=1e-6)
    for _, group in rows.groupby(["estimator", "estimand"]):
        assert_mean(group.estimate - group.truth, 0)


def test_a_declared_mean_names_the_arms():
    generator = plasmode(outcome_mean='W + 3 * (A == "low")', propensity_model="mean")
    generator["estimands"] = {"overall": "mean(Y)"}
    estimators = {"ols": "ols", "mean": {"use": "mean", "estimand": {"overall": "mean"}}}
    rows = run(study(generator, estimators, 600, 2)).estimates
    overall = TABLE.W.mean() + 3 * (TABLE.A == "low").mean()
    expected = {"ate[high]": 0, "ate[low]": 3, "overall": overall}
    assert dict(zip(rows.estimand, rows.truth)) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"propensity": "expit(W)"}, "cannot give several arms"),
        ({"adjust": {"effect": 1}}, "two arms"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(simstudy.InputError, match=message):
        run(study(plasmode(**options)))
