"""A coefficient is scored only against an estimand that it estimates."""

import numpy as np
import pytest

import simstudy
from tests.studies import assert_near, law, measure, run, study

BINARY = law({"W": "normal()", "A": "bernoulli(0.5)", "Y": "bernoulli(expit(0.7 * A))"})
INTERACTING = ["A", "W", "W*A"]


def regression(**options):
    return {"r": {"use": "regression", **options}}


@pytest.mark.parametrize(
    ("options", "truth"),
    [
        ({"terms": ["A"], "estimand": "odds_ratio"}, np.exp(0.7)),
        ({"family": "poisson", "estimand": "risk_ratio"}, 2 / (1 + np.exp(-0.7))),
        (
            {"family": "linear", "terms": ["W", "A"], "estimand": "ate"},
            1 / (1 + np.exp(-0.7)) - 0.5,
        ),
    ],
)
def test_a_known_estimand_gets_the_treatments_coefficient_on_its_own_scale(options, truth):
    results = run(study(BINARY, regression(**options), 1000, 500))
    assert results.estimates.truth.to_numpy() == pytest.approx(truth, abs=1e-4)
    assert_near(measure(results, "median_bias"), 0)
    assert_near(measure(results, "coverage"), 0.95)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimand": "odds_ratio"}, "is marginal"),
        ({"estimand": "ate"}, "a logistic coefficient does not estimate"),
        ({"family": "linear", "coefficients": {"ate": "W"}}, 'estimand: {ate: "W"}'),
        ({"family": "linear", "coefficients": {"ate": "intercept"}}, 'an effect of "A"'),
        ({"response": "W", "estimand": "ate"}, 'an effect on "Y", not on "W"'),
        ({"family": "linear", "terms": INTERACTING, "estimand": "ate"}, 'several terms hold "A"'),
    ],
)
def test_a_coefficient_with_another_meaning_is_refused(options, message):
    with pytest.raises(simstudy.InputError, match=message):
        run(study(BINARY, regression(**options)))


@pytest.mark.parametrize("naming", ["coefficients", "estimand"])
def test_the_study_may_name_the_treatment_beside_a_centred_modifier(naming):
    entry = regression(terms=INTERACTING, se="robust", **{naming: {"ate": "A"}})
    results = run(study(law(), entry, 200, 500))
    assert_near(measure(results, "bias", estimand="ate"), 0)
    assert_near(measure(results, "coverage", estimand="ate"), 0.95)


def test_any_term_may_be_scored_against_a_truth_on_purpose():
    results = run(study(law(), regression(terms=INTERACTING, estimand={"ate": "W*A"}), 200, 200))
    assert_near(measure(results, "bias", estimand="ate"), -0.5)
