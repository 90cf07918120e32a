import numpy as np
import pytest
from scipy import special

from simstudy_plugins.learners.trees import Boosting, RandomForest
from tests.studies import assert_near, measure, run, study

LINEAR = {
    "use": "parametric",
    "treatment": "A",
    "outcome": "Y",
    "variables": {
        "W": "normal(size=5)",
        "A": "bernoulli(expit(-0.5 + 0.5 * sum(W)))",
        "Y": "normal(A + sum(W), 1)",
    },
}


def test_boosted_aipw_is_unbiased_under_strong_linear_confounding():
    aipw = {"use": "aipw", "propensity_model": "boosting", "outcome_model": "boosting"}
    results = run(study(LINEAR, {"aipw": aipw}, 500, 30))
    assert_near(measure(results, "bias"), 0, errors=3)
    assert measure(results, "coverage").value > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 30)


def prediction_error(learner, draw, mean):
    rng = np.random.default_rng(0)
    x, new = draw(rng, 300), draw(rng, 3000)
    predictor = learner.fit(x, mean(x) + rng.normal(size=300), False, 0)
    return np.mean((predictor(new) - mean(new)) ** 2)


@pytest.mark.parametrize("trees", [Boosting, RandomForest])
@pytest.mark.parametrize(
    ("draw", "mean", "most_ratio"),
    [
        (lambda rng, n: rng.normal(size=(n, 5)), lambda x: x.sum(axis=1), 0.5),
        (lambda rng, n: rng.normal(size=(n, 400)), lambda x: x[:, :5].sum(axis=1), 0.6),
        (lambda rng, n: rng.lognormal(0, 2, (n, 3)), lambda x: np.log(x).sum(axis=1), 1.1),
    ],
    ids=["linear", "wide", "skewed"],
)
def test_the_start_helps_with_a_trend_and_does_not_extrapolate(trees, draw, mean, most_ratio):
    from_mean = prediction_error(trees(start="mean"), draw, mean)
    assert prediction_error(trees(), draw, mean) < most_ratio * from_mean


def test_boosting_predicts_probabilities_under_separation():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=2400), rng.random(2400) < 0.1])
    probability = (1 - x[:, 1]) * special.expit(x[:, 0])
    for truth in (probability, 1.0 * (x[:, 0] > 0)):
        y = 1.0 * (rng.random(2400) < truth)
        predicted = Boosting().fit(x[:400], y[:400], True, 0)(x[400:])
        assert ((predicted >= 0) & (predicted <= 1)).all()
        assert np.mean((predicted - truth[400:]) ** 2) < 0.01


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("trees", [Boosting, RandomForest])
def test_trees_fit_two_rows_and_constant_features(trees, is_binary):
    y = np.array([0.0, 1.0])
    predicted = trees().fit(np.ones((2, 2)), y, is_binary, 0)(np.ones((1, 2)))
    # A forest averages 100 trees, each of which sees one of the rows.
    assert predicted == pytest.approx(0.5, abs=3 * 0.5 / np.sqrt(100))


def test_boosting_follows_a_change_of_units():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 2))
    y = x[:, 0] + np.sin(2 * x[:, 1]) + rng.normal(size=200)
    plain = Boosting().fit(x, y, False, 0)(x)
    rescaled = Boosting().fit(1e-6 * x, 1e9 + 1e3 * y, False, 0)(1e-6 * x)
    assert (rescaled - 1e9) / 1e3 == pytest.approx(plain, abs=1e-5)
