import lightgbm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from sklearn.tree import DecisionTreeRegressor

from simstudy.data import Batch, Column, Schema
from simstudy.interfaces import Problem
from simstudy.streams import Streams
from simstudy_plugins.learners.trees import Boosting, RandomForest
from simstudy_plugins.numerics.compiled.bins import Bins
from simstudy_plugins.numerics.level_effects import level_effects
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


def few_valued(rng, n, is_binary):
    """Each value has a bin of its own, so every library has the same splits to choose among."""
    x = rng.integers(12, size=(n, 3)) - 5.0
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 10 + rng.normal(size=n)
    return x, 1.0 * (y > 0) if is_binary else y


@pytest.mark.parametrize("is_binary", [False, True])
def test_boosting_is_lightgbms(is_binary):
    x, y = few_valued(np.random.default_rng(0), 3000, is_binary)
    ours = Boosting(start="mean", trees=20, leaves=7, min_leaf=2).fit(x, y, is_binary, 0)
    objective = "binary" if is_binary else "regression"
    parameters = {"objective": objective, "num_leaves": 7, "min_data_in_leaf": 2, "verbosity": -1}
    theirs = lightgbm.train(parameters | {"num_threads": 1}, lightgbm.Dataset(x, y), 20)
    assert ours(x) == pytest.approx(theirs.predict(x), abs=1e-6)  # It has single precision.


@settings(deadline=None, max_examples=30)
@given(st.integers(0, 10**6), st.integers(5, 300), st.integers(2, 400), st.integers(1, 20))
def test_one_tree_is_scikit_learns(seed, n, leaves, min_leaf):
    x, y = few_valued(np.random.default_rng(seed), n, False)
    ours = Boosting(start="mean", trees=1, learning_rate=1, leaves=leaves, min_leaf=min_leaf)
    theirs = DecisionTreeRegressor(max_leaf_nodes=leaves, min_samples_leaf=min_leaf)
    assert ours.fit(x, y, False, 0)(x) == pytest.approx(theirs.fit(x, y).predict(x), abs=1e-9)


def test_a_forest_is_as_accurate_as_lightgbms():
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=(2, 600, 4))
    mean, at_new = (np.sin(2 * rows[:, 0]) + rows[:, 1] * rows[:, 2] for rows in (x, new))
    y = mean + rng.normal(size=600)
    bagged = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.632, "num_threads": 1}
    trees = {"feature_fraction_bynode": 0.5, "num_leaves": 120, "min_data_in_leaf": 5}
    parameters = bagged | trees | {"max_bin": 63, "verbosity": -1}
    theirs, again = (
        lightgbm.train(parameters | {"seed": seed}, lightgbm.Dataset(x, y), 100).predict(new)
        for seed in (1, 2)
    )
    ours = RandomForest(start="mean").fit(x, y, False, 0)(new)
    assert np.std(ours - theirs) < 1.2 * np.std(theirs - again)
    assert np.std(ours - at_new) < 1.03 * np.std(theirs - at_new)


@given(st.integers(0, 10**6), st.integers(2, 500), st.sampled_from([0, 0.3, 0.9]))
@settings(deadline=None)
def test_bins_keep_the_order_and_set_a_frequent_value_apart(seed, n, share_of_zeros):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.normal(size=n) * (rng.random(n) > share_of_zeros))
    bins = Bins.fit(x[:, None], np.zeros(1, dtype=bool), 31, 1).of(x[:, None])[:, 0].astype(int)
    assert (np.diff(bins) >= 0).all()
    assert bins[-1] <= 31 + 2
    assert np.bincount(bins[x != 0], minlength=1).max() <= n / 31 + 1
    if np.sum(x == 0) >= n / 31:
        assert not np.isin(bins[x != 0], bins[x == 0]).any()


def with_category(learner, codes, levels, w, y, train):
    columns = {"G": Column("category", tuple(map(str, range(levels)))), "W": Column()}
    schema = Schema(columns | {"Y": Column.of_numbers(y)})
    batch = Batch(schema, {"G": 1.0 * codes[None], "W": w[None], "Y": y[None]})
    prediction = learner.predict(Problem(batch, ("G", "W"), "Y", Streams(), 1.0 * train[None]))
    assert not prediction.status.failures
    return prediction.values[0][0]


def test_a_category_is_split_as_its_indicators_would_be():
    rng = np.random.default_rng(0)
    codes, w = rng.integers(15, size=900), rng.normal(size=900)
    y = w * (codes % 3) + codes % 4 + rng.normal(size=900)
    train = (np.arange(900) < 700) & (codes != 7)
    x = np.column_stack([codes[:, None] == np.arange(15), w])
    learner = Boosting(start="mean")
    from_indicators = learner.fit(x[train], y[train], False, 0)(x)
    from_codes = with_category(learner, codes, 15, w, y, train)
    assert from_codes == pytest.approx(from_indicators, abs=1e-9)


@pytest.mark.parametrize("trees", [Boosting, RandomForest])
def test_levels_too_small_for_a_leaf_are_learnt(trees):
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(500, size=4000), 2 * rng.normal(size=500)
    w = rng.normal(size=4000) + effects[codes]
    mean, train = w + effects[codes], np.arange(4000) < 3000
    predicted = with_category(trees(), codes, 500, w, mean + rng.normal(size=4000), train)
    # The mean of a level's 6 rows has an error of about 0.45, and W alone leaves 0.89.
    assert np.std((predicted - mean)[~train]) < 0.6


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize(
    ("values", "chances"),
    [
        (np.linspace(-4, 4, 81), np.exp(-(np.linspace(-4, 4, 81) ** 2) / 2)),
        ([0, -2, 2], [18, 1, 1]),
    ],
    ids=["normal", "sparse"],
)
def test_level_effects_are_nearly_those_under_the_true_prior(values, chances, is_binary):
    rng = np.random.default_rng(0)
    values, chances = np.array(values), chances / np.sum(chances)
    truth, codes = rng.choice(values, 1000, p=chances), np.arange(8000) % 1000
    offset = rng.normal(size=8000) - 1
    linear, at_values = offset + truth[codes], offset + values[:, None]
    if is_binary:
        y = 1.0 * (rng.random(8000) < special.expit(linear))
        log_likelihood = special.log_expit((2 * y - 1) * at_values)
    else:
        y = linear + rng.normal(size=8000)
        log_likelihood = -((y - at_values) ** 2) / 2
    posterior = chances[:, None] * np.exp(log_likelihood.reshape(-1, 8, 1000).sum(axis=1))
    best = values @ posterior / posterior.sum(axis=0)

    *effects, of_unseen = level_effects(codes, 1001, y, offset, is_binary)
    assert of_unseen == 0
    # The best guesses remove var(best) from the squared error, and these lose under a tenth of it.
    assert np.mean((effects - best) ** 2) < 0.1 * np.var(best)


@pytest.mark.parametrize("trees", [Boosting, RandomForest])
def test_trees_refuse_a_feature_that_is_missing(trees):
    x = np.array([[1.0], [np.nan], [2.0], [0.0]])
    with pytest.raises(ValueError, match="not finite"):
        trees(start="mean").fit(x, np.arange(4.0), False, 0)
