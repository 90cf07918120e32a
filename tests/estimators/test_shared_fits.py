"""The quick routes to a causal estimate give what the plain ones do."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

from simstudy import Dataset
from simstudy.interfaces import FitStatus
from simstudy_plugins.causal import ATE, CausalEstimator, Target, inverse_probability_weights
from simstudy_plugins.numerics import Design, fit_glm
from simstudy_plugins.numerics.glm import fluctuate
from tests.studies import law, run, study

NUMBERS = ["estimate", "se", "lower", "upper"]
WITH_A_RARE_TERM = law(
    {
        "W": "normal()",
        "V": "bernoulli(0.1)",
        "A": "bernoulli(expit(W / 2))",
        "Y": "normal(A + W + V, 1)",
    }
)


@pytest.mark.parametrize("options", [{}, {"on_separation": "warn", "clip": 0.01}])
@pytest.mark.parametrize("n", [100, 300])
def test_cross_fitted_resamples_are_the_same_as_weights_and_as_rows(n, options, monkeypatch):
    entry = {"use": "aipw", "folds": 3, "resamples": 30, **options}
    spec = study(WITH_A_RARE_TERM, {"aipw": entry}, n, 6)
    as_weights = run(spec).estimates
    monkeypatch.setattr(CausalEstimator, "takes_weights", False)
    as_rows = run(spec).estimates
    assert as_rows.se.notna().any()
    columns = [*NUMBERS, "failed_resamples"]
    pd.testing.assert_frame_equal(as_weights[columns], as_rows[columns], rtol=1e-9)


def test_estimators_share_only_the_weights_that_are_the_same():
    estimators = {
        "plain": "ipw",
        "clipped": {"use": "ipw", "clip": 0.4},
        "treated": {"use": "aipw", "estimand": "att"},
        "overlap": "overlap_weights",
        "fewer": {"use": "tmle", "covariates": ["V"]},
        "crossed": {"use": "aipw", "folds": 2},
    }
    columns = [*NUMBERS, "clipped_share", "effective_size_control"]
    together = run(study(WITH_A_RARE_TERM, estimators, 400, 3)).estimates
    for label, entry in estimators.items():
        alone = run(study(WITH_A_RARE_TERM, {label: entry}, 400, 3)).estimates
        beside_others = together[together.estimator == label]
        np.testing.assert_array_equal(beside_others[columns], alone[columns])


@pytest.mark.parametrize("scale", [1, 1e9])
def test_one_fluctuation_gives_each_arm_its_own_epsilon(scale):
    rng = np.random.default_rng(0)
    is_treated = rng.random((1, 200)) < 0.3
    response, offset = rng.random((1, 200)), rng.normal(size=(1, 200))
    weights = 1 / rng.random((1, 200))
    columns = [is_treated * weights, ~is_treated * weights]
    status = FitStatus()
    epsilons = fluctuate([scale * columns[0], columns[1]], response, None, offset, status, False)
    assert not status.failures

    def score(epsilon, column):
        return (column * (response - special.expit(offset + epsilon * column))).sum()

    roots = [optimize.brentq(score, -5, 5, (column,), xtol=1e-15) for column in columns]
    assert epsilons[0] * [scale, 1] == pytest.approx(roots, abs=1e-11)


@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_single_precision_leaves_no_trace_in_a_fit(family, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.exponential(size=(3, 40, 300))
    y = 1.0 * (rng.random((40, 300)) < special.expit(x[0] - x[1]))
    design = Design.of_terms([x], y.shape)
    ours = fit_glm(design, y, family)
    monkeypatch.setattr("simstudy_plugins.numerics.glm.nearer_start", lambda _, start, **__: start)
    in_double = fit_glm(design, y, family)
    np.testing.assert_allclose(ours.coefficients, in_double.coefficients, rtol=0, atol=1e-12)
    np.testing.assert_allclose(
        ours.inverse_information, in_double.inverse_information, rtol=0, atol=1e-10
    )


POOR_OVERLAP = law(
    {
        "W": "normal()",
        "V": "normal()",
        "A": "bernoulli(expit(2 * W + V))",
        "Y": "normal(A + W + V * V, 1)",
    }
)


def test_one_arms_trouble_does_not_reach_the_others_fluctuation():
    estimands = ["ate", "mean_treated", "mean_control"]
    entry = {"use": "tmle", "folds": 2, "on_separation": "warn", "estimand": estimands}
    rows = run(study(POOR_OVERLAP, {"tmle": entry}, 40, 400)).estimates
    ate, treated, control = (rows[rows.estimand == name].reset_index() for name in estimands)
    has_trouble = [x.warning.str.contains("fluctuation", na=False) for x in (ate, treated, control)]
    assert has_trouble[0].any()
    np.testing.assert_array_equal(has_trouble[0], has_trouble[1] | has_trouble[2])
    is_sound = ate.warning.fillna("") == ""
    of_arms = treated.estimate - control.estimate
    checked = is_sound | has_trouble[0]
    np.testing.assert_allclose(ate.estimate[checked], of_arms[checked], atol=1e-6)


def test_a_row_that_was_not_drawn_has_no_say_in_a_resamples_fluctuation(monkeypatch):
    spec = study(POOR_OVERLAP, {"tmle": {"use": "tmle", "resamples": 20}}, 40, 12)
    as_weights = run(spec).estimates
    monkeypatch.setattr(CausalEstimator, "takes_weights", False)
    as_rows = run(spec).estimates
    columns = [*NUMBERS, "failed_resamples"]
    pd.testing.assert_frame_equal(as_weights[columns], as_rows[columns], rtol=1e-6)


def test_the_effective_size_is_that_of_the_last_weights_recorded():
    data = Dataset({"A": [1, 1, 0, 0], "Y": [1.0, 2, 3, 4]}, treatment="A", outcome="Y")
    target = Target(data.batch, ATE)
    inverse_probability_weights(target, np.array([[0.1, 0.9, 0.5, 0.5]]), 1)
    target.record_weights(1, np.array([[1.0, 1, 0, 0]]))
    assert target.effective_size(1).tolist() == [2]
