"""The errors of matching: on a fitted propensity, and by the weighted bootstrap."""

import numpy as np
import pytest

import simstudy
from tests.studies import RUNNING, assert_near, law, measure, on_table, run, study

MATCHING = {"use": "matching", "distance": "propensity", "estimand": ["ate", "att"]}
#: W[1] predicts only the outcome, so fitting the score halves the variance.
CONSTANT_EFFECT = law(
    {
        "W": "normal(size=2)",
        "A": "bernoulli(expit(0.7*W[0]))",
        "Y": "normal(0.3*A + W[0] + 2*W[1], 1)",
    }
)
VARYING_EFFECT = law(
    {
        "W": "normal(size=2)",
        "A": "bernoulli(expit(0.6*W[0] - 0.4*W[1] - 0.5))",
        "Y": "normal(A*(1 + 2*W[0] + W[1]) + W[0] + 2*W[1] + 0.5*W[1]**2, 1 + 0.5*A)",
    }
)
TIED = law(
    {
        "V": "bernoulli(0.5)",
        "W": "bernoulli(0.4)",
        "A": "bernoulli(expit(V - W/2))",
        "Y": "normal(A*(1 + V) + 3*V*W, 1)",
    }
)


@pytest.mark.parametrize("generator", [CONSTANT_EFFECT, VARYING_EFFECT, TIED])
@pytest.mark.parametrize("bias_correction", [False, True])
def test_the_error_allows_for_the_fitted_score(generator, bias_correction):
    entry = MATCHING | {"bias_correction": bias_correction}
    results = run(study(generator, {"m": entry}, 500, 400))
    for estimand in MATCHING["estimand"]:
        assert_near(measure(results, "coverage", estimand=estimand), 0.95, errors=3)
        assert_near(measure(results, "relative_se_error", estimand=estimand), 0, errors=3)


def test_an_oracles_score_is_known():
    oracle = MATCHING | {"propensity_model": "oracle"}
    estimators = {"default": oracle, "known": oracle | {"se": "heteroskedastic"}}
    results = run(study(CONSTANT_EFFECT, estimators, 300, 200))
    errors = results.estimates.set_index("estimator").se
    assert np.array_equal(errors["default"], errors["known"])
    assert_near(measure(results, "coverage", estimator="default", estimand="ate"), 0.95)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"propensity_model": "lasso"}, '"se: heteroskedastic" to take the score as known'),
        ({"distance": "covariates", "se": "fitted_score"}, 'needs "distance: propensity"'),
    ],
)
def test_an_error_with_no_formula_is_refused(options, message):
    with pytest.raises(simstudy.InputError, match=message):
        run(study(estimators={"m": MATCHING | options}))


BOOTSTRAP = {"use": "matching", "resamples": 79, "estimand": ["ate", "att"]}


def clustered(once):
    """Clusters of unequal size, with a hidden intercept U and a hidden effect B."""
    variables = {
        "U": "normal(0, 1)",
        "B": "normal(1, 0.7)",
        "Z": "normal(0, 1)",
        "W": "normal(0, 1)",
        "A": "bernoulli(expit(0.5 * Z))",
        "Y": "normal(A*B + W + W**2/2 + Z + U, 1)",
    }
    cluster = {"id": "site", "size": "3 + poisson(3)", "variables": ["U", "B", "Z", *once]}
    return law(variables, cluster=cluster, hidden=["U", "B"], covariates=["Z", "W"])


@pytest.mark.parametrize(
    ("generator", "n", "options"),
    [
        (RUNNING, 400, {}),
        (VARYING_EFFECT, 300, {"bias_correction": True, "neighbors": 3}),
        (VARYING_EFFECT, 300, {"distance": "propensity", "propensity_model": "oracle"}),
        (TIED, 200, {}),
        (clustered(once=[]), 60, {"bias_correction": True}),
        (clustered(once=["A"]), 80, {"bias_correction": True}),
    ],
)
def test_the_weighted_bootstrap_covers(generator, n, options):
    results = run(study(generator, {"m": BOOTSTRAP | options}, n, 200))
    for estimand in BOOTSTRAP["estimand"]:
        assert_near(measure(results, "coverage", estimand=estimand), 0.95)
        assert_near(measure(results, "relative_se_error", estimand=estimand), 0)


def test_with_nothing_to_match_on_the_bootstrap_is_that_of_two_means():
    frame = simstudy.sample(study(TIED), 2000)[["A", "Y"]]
    row = on_table(frame, {"m": {"use": "matching", "resamples": 2000}}).loc["m"]
    by_arm = frame.groupby("A").Y
    assert row.estimate == pytest.approx(by_arm.mean().diff().iloc[1])
    assert row.se == pytest.approx(np.hypot(*by_arm.sem()), rel=4 / np.sqrt(2 * 2000))


@pytest.mark.parametrize(
    ("generator", "entry", "message"),
    [
        (TIED, BOOTSTRAP | {"distance": "propensity"}, "fitted propensity"),
        (TIED, BOOTSTRAP | {"se": "homoskedastic"}, 'remove "se"'),
        (clustered(once=[]), {"use": "matching"}, 'add "resamples: 200"'),
        (
            TIED,
            {"use": "multiple_imputation", "analysis": "matching", "resamples": 20},
            "the bootstrap gives it wrong errors",
        ),
    ],
)
def test_an_error_that_would_be_wrong_is_refused(generator, entry, message):
    with pytest.raises(simstudy.InputError, match=message):
        run(study(generator, {"m": entry}))
