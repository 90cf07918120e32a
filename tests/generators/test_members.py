"""Which rows a law has: `keep`, and the members of a cluster. Also a general covariance."""

import numpy as np
import pytest
from scipy import stats

import simstudy
from simstudy.testing import check_generator
from tests.generators.laws import assert_truth, drawn, resolved
from tests.studies import assert_mean, law, study

ADULTS = {"age": "uniform(0, 90)", "A": "randomize()", "Y": "normal(A * age / 10)"}
VISITS = {
    "visit": "position",
    "X": "normal()",
    "A": "bernoulli(0.5)",
    "Y": "normal(A + 2 * lag(A, 0) + cluster_mean(X) + cumsum(X))",
}
WEDGE = {
    "step": "randomize([1, 1, 1], values=[1, 2, 3])",
    "U": "normal()",
    "period": "position // 5",
    "A": "period >= step",
    "Y": "normal(0.1 * period + A * (1 + period) + U)",
}


def test_n_counts_the_rows_kept_and_truths_are_for_them():
    generator = resolved(ADULTS, keep="age >= 60")
    (batch,) = drawn(generator, 500, replicates=4)
    assert batch.shape == (4, 500)
    assert batch["age"].min() >= 60
    assert (batch.treatment.sum(axis=1) == 250).all()
    assert_mean(batch["age"].ravel(), 75)
    assert_truth(generator, "ate", 7.5)
    check_generator(law(ADULTS, keep="age >= 60"))


def test_a_law_need_not_be_defined_for_the_rows_that_are_not_kept():
    generator = resolved(ADULTS | {"Y": "normal(A * sqrt(age - 81))"}, keep="age >= 81")
    assert_truth(generator, "ate", 2)
    assert np.isfinite(drawn(generator, 20)[0].outcome).all()


@pytest.mark.parametrize("cut", [0.1, 0.3, 0.45, 0.7, 0.9])
def test_the_error_allows_for_the_edge_of_what_is_kept(cut):
    variables = {"U": "uniform()", "Y": f"sqrt(abs(U - {cut}) / {1 - cut})"}
    assert_truth(resolved(variables, keep=f"U > {cut}"), "mean", 2 / 3)


def test_a_filter_on_the_outcome_changes_whom_the_effect_is_for():
    variables = {"A": "bernoulli(0.5)", "Y": "bernoulli(0.2 + 0.4 * A)"}
    generator = resolved(variables, keep="Y == 1")
    # A quarter of the cases are controls, and of the rest a third would be cases anyway.
    assert_truth(generator, "ate", 0.75 * 2 / 3)
    assert_truth(generator, "att", 2 / 3)
    assert_truth(generator, "mean", 1)
    (batch,) = drawn(generator, 4000)
    assert_mean((batch.reveal("y1") - batch.reveal("y0")).ravel(), 0.5)
    assert batch.schema.latent == {"y0", "y1"}
    check_generator(law(variables, keep="Y == 1"))


def test_a_filter_may_be_random_or_rare_or_differ_by_replicate():
    variables = {"Y": "bernoulli(0.1)"}
    case_control = resolved(variables, keep="bernoulli(where(Y, 0.9, 0.1))")
    assert_truth(case_control, "mean", 0.5)
    assert_mean(drawn(case_control, 2000)[0].outcome.ravel(), 0.5)

    tail = resolved({"Y": "normal()"}, keep="Y > 3.5")
    assert_truth(tail, "mean", stats.norm.pdf(3.5) / stats.norm.sf(3.5))

    varying = resolved({"Y": "uniform()"}, keep="Y > cut", per_replicate={"cut": "uniform(0, .9)"})
    (batch,) = drawn(varying, 50, replicates=3)
    assert (batch.outcome > batch.reveal("cut")).all()
    expected = (1 + batch.reveal("cut")[:, 0]) / 2
    np.testing.assert_allclose(varying.truth("mean").compute(batch).value, expected, atol=1e-3)


def test_a_filter_that_keeps_nothing_is_refused():
    with pytest.raises(simstudy.InputError, match='"keep" holds for'):
        simstudy.sample(study(law(ADULTS, keep="age > 100")), 10)


def test_a_filter_drops_members_from_clusters():
    variables = {"last": "1 + poisson(1)", "visit": "position", "Y": "normal(visit)"}
    options = {"cluster": {"size": 3, "variables": ["last"]}, "keep": "visit < last"}
    frame = simstudy.sample(study(law(variables, **options)), 50)
    assert (
        frame.groupby("cluster").size() == frame.groupby("cluster")["last"].max().clip(0, 3)
    ).all()
    present = stats.poisson.sf([-1, 0, 1], 1)
    assert_truth(resolved(variables, **options), "mean", present @ [0, 1, 2] / present.sum())


def test_functions_within_a_cluster_agree_with_pandas():
    variables = {
        "X": "normal()",
        "place": "position",
        "average": "cluster_mean(X)",
        "total": "cumsum(X)",
        "before": "lag(X, -1)",
    }
    frame = simstudy.sample(study(law(variables, cluster={"size": "poisson(2)"})), 60)
    by_cluster = frame.groupby("cluster").X
    assert (frame.place == by_cluster.cumcount()).all()
    np.testing.assert_allclose(frame.average, by_cluster.transform("mean"))
    np.testing.assert_allclose(frame.total, by_cluster.cumsum())
    np.testing.assert_allclose(frame.before, by_cluster.shift().fillna(-1))


def test_truths_take_in_the_other_members():
    options = {"cluster": {"size": "1 + poisson(2)"}, "covariates": ["X"]}
    estimands = {"spread": "var(average)", "second": "mean(Y * (visit == 1)) / mean(visit == 1)"}
    generator = resolved(VISITS | {"average": "cluster_mean(X)"}, estimands=estimands, **options)
    # A third of the members are the first of their cluster, and have no earlier treatment.
    assert_truth(generator, "ate", 1 + 2 * 2 / 3)
    assert_truth(generator, "mean", 0.5 + 2 / 3, largest_se=0.01)
    assert_truth(generator, "spread", 1 / 3, largest_se=0.01)
    assert_truth(generator, "second", 1.5, largest_se=0.02)
    assert "mean0" not in generator.sampler.schema.latent
    check_generator(law(VISITS, **options))


def test_a_stepped_wedge():
    options = {"cluster": {"size": 20, "variables": ["step", "U"]}, "covariates": ["period"]}
    frame = simstudy.sample(study(law(WEDGE, **options)), 12)
    assert frame.groupby("period").A.mean().tolist() == [0, 1 / 3, 2 / 3, 1]
    generator = resolved(WEDGE, **options)
    assert_truth(generator, "ate", 2.5)
    assert_truth(generator, "att", (2 * 1 + 3 * 2 + 4 * 3) / 6)


def test_a_truth_that_follows_the_clusters_number_is_refused():
    options = {"cluster": {"size": 20, "variables": ["step", "U"]}, "covariates": ["period"]}
    by_number = resolved(
        WEDGE | {"step": "1 + cluster // 4"}, estimands={"a": "mean(A)"}, **options
    )
    assert_truth(by_number, "ate", 2.5)
    for name in ("att", "mean", "a"):
        with pytest.raises(simstudy.InputError, match="depends on n"):
            assert_truth(by_number, name, 0)
    in_turn = resolved(WEDGE | {"step": "1 + cluster % 2"}, **options)
    assert_truth(in_turn, "att", (2 * 1 + 3 * 2 + 4 * 2) / 5, largest_se=0.005)


def test_dropout_may_follow_the_last_outcome():
    generator = law({"Y": "normal()"}, cluster={"size": 2}, missing={"Y": "lag(Y, 0) > 0"})
    first, second = simstudy.sample(study(generator), 30).Y.to_numpy().reshape(-1, 2).T
    assert (np.isnan(second) == (first > 0)).all()


@pytest.mark.parametrize(
    ("variables", "cluster", "message"),
    [
        ({"Y": "cumsum(normal())"}, None, 'in a law with "cluster:"'),
        ({"Y": "position"}, {"size": 2, "variables": ["Y"]}, 'cannot use "position"'),
        ({"Y": "normal(lag(Y, 0))"}, {"size": 2}, "must be defined before"),
    ],
)
def test_misplaced_functions_of_members_are_refused(variables, cluster, message):
    with pytest.raises(simstudy.InputError, match=message):
        resolved(variables, cluster=cluster)


@pytest.mark.parametrize("name", ["position", "cluster_size", "pi", "y1", "propensity", "mean"])
def test_a_users_variable_wins_over_a_built_in(name):
    variables = {name: "uniform(6, 8)", "A": "randomize()", "Y": f"normal(A * {name})"}
    generator = resolved(variables, cluster={"size": 3}, estimands={"own": f"mean({name})"})
    assert_truth(generator, "ate", 7)
    assert_truth(generator, "own", 7)


def test_a_hidden_variable_is_never_taken_for_the_sample_size():
    with pytest.raises(simstudy.InputError, match='"n" is both a name in the law and a factor'):
        resolved({"n": "poisson(5)", "Y": "binomial(n, 0.5)"}, hidden=["n"])


@pytest.mark.parametrize("second_variance", [4, 0.25])
def test_a_general_covariance_which_may_be_singular(second_variance):
    matrix = [[1, 0.5, 0], [0.5, second_variance, 0], [0, 0, 0]]
    variables = {"X": "mvnormal(mean=[1, 2, 3], cov=S)", "Z": "mvnormal(cov=[[1, r], [r, 1]])"}
    estimands = {"x": "cov(X[0], X[1])", "v": "var(X[1])", "z": "corr(Z[0], Z[1])"}
    generator = resolved(variables, {"r": [-0.3]}, constants={"S": matrix}, estimands=estimands)
    for name, expected in zip(estimands, (0.5, second_variance, -0.3)):
        assert_truth(generator, name, expected, largest_se=0.01)
    (batch,) = drawn(generator, 10)
    assert (batch["X"][2] == 3).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mvnormal(cov=[[1, 2], [2, 1]])", "negative eigenvalue"),
        ("mvnormal(cov=[[1, 0.5], [0, 1]])", "symmetric"),
        ("mvnormal(cov=[1, 1])", "square matrix"),
        ("mvnormal(3, cov=[[1, 0], [0, 1]])", "lengths"),
        ("mvnormal(sd=2, cov=[[1]])", "in the place of"),
        ("normal([[1, 0], [0, 1]])", "cannot be a matrix"),
    ],
)
def test_a_matrix_that_is_no_covariance_is_refused(text, message):
    with pytest.raises(simstudy.InputError, match=message):
        resolved({"X": text})
