import gc
import weakref

import doubleml
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from scipy import special
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import simstudy
from simstudy.data import Batch, Column, Schema
from simstudy.interfaces import Problem, Request
from simstudy.streams import Streams
from simstudy_plugins.causal import ATE, NuisanceOptions
from simstudy_plugins.estimators.aipw import Aipw
from simstudy_plugins.estimators.partially_linear import PartiallyLinear, PartiallyLinearOptions
from simstudy_plugins.learners.elastic_net import Lasso, Ridge
from simstudy_plugins.learners.glm import Glm
from simstudy_plugins.learners.rowwise import Mean
from simstudy_plugins.learners.scikit import External
from simstudy_plugins.learners.super_learner import SuperLearner
from simstudy_plugins.numerics.folds import assign_folds
from tests.studies import RUNNING, assert_near, measure, run, study


def dataset(n=400):
    frame = simstudy.sample(study(RUNNING), n)
    return simstudy.Dataset(frame, treatment="A", outcome="Y")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("flexible", [False, True])
def test_cross_fitting_agrees_with_doubleml_on_the_same_folds(flexible):
    data, tree = dataset(), DecisionTreeRegressor(max_depth=3, min_samples_leaf=10, random_state=0)
    batch, outcome = data.as_batch(), tree if flexible else LinearRegression()
    folds = NuisanceOptions(folds=5).fit(batch).folds[0]
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(5)]
    table = doubleml.DoubleMLData.from_arrays(data.covariates, data.outcome, data.treatment)
    options = {"outcome_model": External(tree) if flexible else Glm(), "folds": 5}
    for ours, theirs in [
        (Aipw(models=NuisanceOptions(**options, clip=0.01)), doubleml.DoubleMLIRM),
        (PartiallyLinear(models=PartiallyLinearOptions(**options)), doubleml.DoubleMLPLR),
    ]:
        model = theirs(
            table, outcome, LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
        )
        model.set_sample_splitting(splits).fit()
        found = ours.fit(batch, Request((ATE,)))["ate"]
        assert (found.value[0], found.se[0]) == pytest.approx(
            (model.coef[0], model.se[0]), abs=1e-9
        )


@given(st.integers(0, 1000), st.integers(2, 7))
def test_folds_are_stratified_and_keep_copies_together(seed, count):
    rng = np.random.default_rng(seed)
    arm, origins = rng.integers(2, size=40).astype(float), rng.integers(40, size=(1, 60))
    schema, streams = Schema({"A": Column("binary")}), Streams().child(seed)
    folds = assign_folds(Batch(schema, {"A": arm[None]}), count, streams, arm[None])[0]
    assert all(np.ptp(np.bincount(folds[arm == a], minlength=count)) <= 1 for a in (0, 1))
    folds = assign_folds(
        Batch(schema, {"A": arm[origins]}, origins=origins), count, streams, arm[origins]
    )
    assert len(set(zip(origins[0], folds[0]))) == len(set(origins[0]))


@pytest.mark.parametrize(
    "model",
    [
        "boosting",
        {"use": "random_forest", "trees": 30},
        "network",
        {"use": "super_learner", "learners": ["mean", "glm", "boosting"], "folds": 2},
    ],
    ids=["boosting", "forest", "network", "super"],
)
def test_flexible_outcome_models_beat_a_wrong_linear_one(model):
    estimators = {"glm": "aipw", "flexible": {"use": "aipw", "outcome_model": model}}
    results = run(study(RUNNING, estimators, 600, 6, scores=["pehe"]))
    assert results.manifest.resolved["estimators"]["flexible"][3:5] == ["folds: 5", "clip: 0.01"]
    assert (
        measure(results, "pehe", estimator="flexible").value
        < 0.7 * measure(results, "pehe", estimator="glm").value
    )
    assert_near(measure(results, "bias", estimator="flexible"), 0, errors=6)


def test_the_super_learner_picks_the_right_model():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 1, 500))
    batch = Batch(
        Schema(dict.fromkeys("xzy", Column())),
        {"x": x, "z": z, "y": 3 * x * z + 0.1 * rng.normal(size=x.shape)},
    )
    learner = SuperLearner(learners=(Mean(), Glm(), Glm(interactions=True)))
    assert learner.weights(Problem(batch, ("x", "z"), "y", Streams()))[0, 2] > 0.98


def test_penalties_have_their_closed_forms():
    x = np.random.default_rng(0).normal(size=(200, 1))
    x, y = (x - x.mean()) / x.std(), x[:, 0] + np.random.default_rng(1).normal(size=200)
    slope, at = x[:, 0] @ y / 200, np.array([[0.0], [1]])
    assert np.diff(Lasso(penalty=0.2).fit(x, y, False, 0)(at)).item() == pytest.approx(slope - 0.2)
    assert np.diff(Ridge(penalty=0.2).fit(x, y, False, 0)(at)).item() == pytest.approx(
        slope / (1 + 0.2 / y.std())
    )


@pytest.mark.parametrize(
    "model", ["lasso", "ridge", "elastic_net", {"use": "sklearn.naive_bayes.GaussianNB"}]
)
def test_a_binary_response_gets_probabilities(model):
    rows = run(study(RUNNING, {"ipw": {"use": "ipw", "propensity_model": model}}, 500, 2)).estimates
    assert (rows.status + rows.warning == "ok").all(), rows.warning
    assert (rows.clipped_share < 0.01).all()
    assert (rows.effective_size_treated + rows.effective_size_control).between(200, 495).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"use": "sklearn.svm.SVC"}, "no probabilities"),
        ({"use": "sklearn.svm.SVR", "c": 2}, 'did you mean "C"'),
        ({"use": "sklearn.svm.SVR", "C": -2}, "must be a float"),
        ({"use": "sklearn.datasets.fetch_openml"}, "not a class"),
    ],
)
def test_bad_classes_are_refused(model, message):
    with pytest.raises(simstudy.InputError, match=message):
        run(study(estimators={"ipw": {"use": "ipw", "propensity_model": model}}))


def test_the_clipped_share_and_effective_size_are_recorded():
    generator = RUNNING | {"variables": RUNNING["variables"] | {"A": "bernoulli(expit(3 * W1))"}}

    def plain(data):
        g = special.expit(3 * data["W1"])
        arms = [1 / np.where(a, g, 1 - g).clip(0.05, 0.95)[data.treatment == a] for a in (0, 1)]
        facts = {
            "clipped_share": np.mean(abs(g - 0.5) > 0.45),
            "effective_size_control": arms[0].sum() ** 2 / (arms[0] @ arms[0]),
            "effective_size_treated": arms[1].sum() ** 2 / (arms[1] @ arms[1]),
        }
        return simstudy.Estimate(0, diagnostics=facts)

    estimators = {"ipw": {"use": "ipw", "propensity_model": "oracle", "clip": 0.05}, "plain": plain}
    ours, theirs = (
        run(study(generator, estimators, replicates=1))
        .estimates[["clipped_share", "effective_size_control", "effective_size_treated"]]
        .to_numpy()
    )
    assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("folds", [1, 2])
def test_a_blocks_fits_are_freed_without_the_garbage_collector(folds):
    rng = np.random.default_rng(0)
    schema = Schema({"W": Column(), "A": Column("binary")}, roles={"treatment": "A"})
    batch = Batch(schema, {"W": rng.normal(size=(2, 50)), "A": 1.0 * rng.integers(2, size=(2, 50))})
    gc.disable()
    try:
        fits = NuisanceOptions(folds=folds).fit(batch)
        propensity = weakref.ref(fits.propensity_fit.values[0])
        del batch, fits
        assert propensity() is None
    finally:
        gc.enable()


class Threads:
    """Predicts its own number of threads."""

    def __init__(self, n_jobs=-1):
        self.n_jobs = n_jobs

    def fit(self, x, y):
        pass

    def predict(self, x):
        return np.full(len(x), self.n_jobs)


class LightGbmThreads(LGBMRegressor):
    def predict(self, x):
        return np.full(len(x), self.booster_.params["num_threads"])


@pytest.mark.parametrize(
    ("learner", "threads"),
    [
        (External(Threads), 1),
        (External(Threads, {"n_jobs": 3}), 3),
        (External(LightGbmThreads), 1),
        (External(LightGbmThreads, {"n_jobs": 3}), 3),
        (External(LightGbmThreads, {"num_threads": 3}), 3),
        (External(LightGbmThreads(n_jobs=3)), 3),
        (External(make_pipeline(LightGbmThreads())), 1),
    ],
)
def test_other_libraries_models_take_one_thread_unless_told(learner, threads):
    x = np.arange(10.0)[:, None]
    assert learner.fit(x, x[:, 0], False, 0)(x[:1]) == [threads]


@pytest.mark.filterwarnings("error")
def test_scikit_learns_own_n_jobs_is_left_unset():
    x = np.arange(10.0)[:, None]
    assert External(LogisticRegression).fit(x, x[:, 0] % 2, True, 0)(x).shape == (10,)
