"""Matching on a fitted propensity."""

import numpy as np
import pytest

import simstudy
from tests.studies import assert_near, law, measure, run, study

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
