"""Work is shared by its content, and estimators are built from one another."""

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVR

import simstudy
from simstudy.data.cache import content_key
from simstudy.interfaces import (
    Batch,
    Column,
    Estimates,
    Estimator,
    EstimatorWrapper,
    Learner,
    Prediction,
    Schema,
    cached_on_batch,
)
from simstudy_plugins.causal import NuisanceOptions
from simstudy_plugins.learners import Glm
from tests.studies import law, run, study

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["", "1", 1.0]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)
GAPS = law(missing={"W": "0.1"})


@attrs.frozen(repr=False)
class Constant(Learner):
    table: np.ndarray = attrs.field(eq=False)

    def __repr__(self):
        return "Constant"

    def predict(self, problem):
        return Prediction([np.full(problem.batch.shape, self.table[1000])])


def written_out(data, *, models: NuisanceOptions):
    fits, a, y = models.fit(data), data.treatment, data.outcome
    g, q0, q1 = fits.propensity, fits.outcome_mean(0), fits.outcome_mean(1)
    return np.mean(q1 - q0 + a * (y - q1) / g - (1 - a) * (y - q0) / (1 - g))


@given(VALUES, VALUES)
def test_keys_are_equal_just_when_contents_are(first, second):
    assert (content_key(first) == content_key(second)) == (repr(first) == repr(second))


def test_keys_see_into_long_arrays_and_other_libraries_models():
    first, second = np.zeros((2, 2000))
    assert content_key(first) == content_key(second)
    second[1000] = 1
    assert content_key(first) != content_key(second)
    assert content_key(SVR(C=2)) == content_key(SVR(C=2)) != content_key(SVR(C=3))


def test_two_plugins_cannot_overwrite_each_others_work():
    def plugin(value):
        @cached_on_batch
        def compute(batch, name):
            return [value]

        return compute

    batch, first, second = (
        Batch(Schema({"Y": Column()}), {"Y": np.zeros((1, 3))}),
        plugin(1),
        plugin(2),
    )
    assert (first(batch, "x"), second(batch, "x")) == ([1], [2])
    assert first(batch, "x") is first(batch, "x") is not first(batch, "y")


def test_learners_that_print_alike_do_not_share_a_fit():
    tables = {"low": np.full(2000, 0.5), "high": np.full(2000, 0.5)}
    tables["low"][1000] = 0.25
    estimators = {
        name: {
            "use": "ipw",
            "normalize": False,
            "estimand": "mean_treated",
            "propensity_model": Constant(table),
        }
        for name, table in tables.items()
    }
    wide = run(study(estimators=estimators)).estimates.pivot(index="replicate", columns="estimator")
    assert wide.estimate.low.tolist() == pytest.approx((2 * wide.estimate.high).tolist())


def test_factor_levels_that_print_alike_are_distinct():
    def shifted(n, rng, *, beta):
        return simstudy.Dataset(
            {"Y": rng.normal(size=n)}, outcome="Y", truth={"mean": np.sum(beta)}
        )

    levels = {name: 1.0 * (np.arange(2000) < count) for name, count in (("few", 5), ("many", 500))}
    spec = study({"use": shifted, "beta": "$beta"}, ["mean"], factors={"beta": levels})
    assert run(spec).estimates.groupby("beta").truth.first().to_dict() == {"few": 5, "many": 500}


@pytest.mark.parametrize("options", [{}, {"folds": 3, "clip": 0.2}, {"missing": "drop"}])
def test_a_function_gets_the_fits_of_aipw_and_adds_none(options, monkeypatch):
    fitted, predict = [], Glm.predict

    def counted(self, problem):
        if problem.batch.present is None:  # `aipw` has a padded block to itself.
            fitted.append(len(problem.batch))
        return predict(self, problem)

    monkeypatch.setattr(Glm, "predict", counted)
    estimators = {"mine": {"use": written_out, **options}, "aipw": {"use": "aipw", **options}}
    rows = run(study(GAPS if "missing" in options else law(), estimators)).estimates
    wide = rows.pivot(index="replicate", columns="estimator", values="estimate")
    assert wide.mine.tolist() == pytest.approx(wide.aipw.tolist(), abs=1e-12)
    assert sum(fitted) == 20 * 3 * options.get("folds", 1)


def test_a_function_fails_with_the_cause_where_a_shared_fit_does():
    separated = law({"W": "normal(0, 1)", "A": "bernoulli(expit(9 * W))", "Y": "normal(A + W, 1)"})
    rows = run(study(separated, {"mine": written_out, "aipw": "aipw"}, n=20)).estimates
    rows["is_separated"] = rows.message.str.contains("propensity model: separation")
    wide = rows.pivot(index="replicate", columns="estimator", values="is_separated")
    assert set(wide.aipw) == {True, False}
    assert wide.mine.equals(wide.aipw)
    gaps = run(
        study(GAPS, {"mine": {"use": written_out, "outcome_model": "boosting"}}, replicates=2)
    )
    assert gaps.estimates.message.str.contains("missing: drop").all()


def test_a_groups_default_gives_its_options_theirs():
    def folds(data, *, models: NuisanceOptions = NuisanceOptions(folds=4)):  # noqa: B008
        return models.fit(data).folds.max() + 1

    rows = run(study(estimators={"own": folds, "set": {"use": folds, "folds": 2}})).estimates
    assert rows.groupby("estimator").estimate.mean().to_dict() == {"own": 4, "set": 2}


def test_an_option_may_be_another_estimator_with_its_common_options():
    @attrs.frozen
    class Doubled(EstimatorWrapper):
        def fit(self, batch, request):
            inner = self.estimator.fit(batch, request)
            return {k: attrs.evolve(x, value=2 * x.value) for k, x in inner.items()}

    inner = {"use": "ipw", "clip": "$clip", "resamples": 5}
    estimators = {"inner": inner, "outer": {"use": Doubled, "estimator": inner}}
    estimators = {k: x | {"estimand": "att", "missing": "drop"} for k, x in estimators.items()}
    rows = run(study(GAPS, estimators, factors={"clip": [0, 0.4]})).estimates
    wide = rows.pivot(index=["clip", "replicate"], columns="estimator")
    assert set(rows.estimand) == {"att"}
    assert wide.estimate.outer.tolist() == pytest.approx((2 * wide.estimate.inner).tolist())
    assert wide.se.outer.tolist() == pytest.approx(wide.se.inner.tolist())


def test_a_block_estimator_answers_only_the_estimand_that_it_declares():
    @simstudy.estimator(estimand="ate")
    @attrs.frozen
    class First(Estimator):
        def fit(self, batch, request):
            return {"ate": Estimates(batch.outcome[:, 0])}

    with pytest.raises(simstudy.InputError, match=r"\{att: ate\}"):
        run(study(estimators={"f": {"use": First, "estimand": "att"}}))
    rows = run(study(estimators={"f": {"use": First, "estimand": {"att": "ate"}}})).estimates
    assert set(rows.estimand) == {"att"}


def test_complete_cases_equal_the_estimator_on_the_complete_rows():
    def by_hand(data):
        frame = data.frame.dropna()
        x = np.column_stack([frame.A, frame.W, np.ones(len(frame))])
        return np.linalg.lstsq(x, frame.Y)[0][0]

    estimators = {"ols": {"use": "ols", "missing": "drop"}, "hand": by_hand}
    rows = run(study(GAPS, estimators, replicates=60)).estimates
    wide = rows.pivot(index="replicate", columns="estimator", values="estimate")
    assert wide.ols.tolist() == pytest.approx(wide.hand.tolist(), abs=1e-10)
