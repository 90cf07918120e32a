"""`mixed_model` and `gee`, beside their definitions with every n by n matrix written out."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, optimize, special, stats

import simstudy
from tests.estimators.test_clusters import CLUSTER_TRIAL, table
from tests.studies import assert_near, law, measure, on_table, run, study

SIZES = st.lists(st.integers(1, 14), min_size=5, max_size=8)
ROLES = {"cluster": "site", "covariates": ["W"]}


def fit(frame, entry, **roles):
    return on_table(frame, {"e": entry}, **ROLES | roles).iloc[0]


def plain_reml(frame, ratio):
    """The profiled deviance, the treatment's coefficient and its error."""
    x, y = np.column_stack([np.ones(len(frame)), frame.A, frame.W]), frame.Y.to_numpy()
    covariance = np.eye(len(y)) + ratio * np.equal.outer(*[frame.site.to_numpy()] * 2)
    precision = np.linalg.inv(covariance)
    information = x.T @ precision @ x
    b = np.linalg.solve(information, x.T @ precision @ y)
    variance = (y - x @ b) @ precision @ (y - x @ b) / (len(y) - 3)
    deviance = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1]
    deviance += (len(y) - 3) * np.log(variance)
    return deviance, b[1], np.sqrt(variance * np.linalg.inv(information)[1, 1])


@settings(max_examples=10)
@given(st.integers(0, 999), SIZES)
def test_the_mixed_model_has_the_least_deviance(seed, sizes):
    frame = table(seed, [*sizes, 9])
    row = fit(frame, "mixed_model")
    deviance, estimate, se = plain_reml(frame, row.cluster_variance / row.residual_variance)
    assert (row.estimate, row.se) == pytest.approx((estimate, se), rel=1e-8)
    others = [plain_reml(frame, ratio)[0] for ratio in [0, *np.geomspace(1e-3, 1e3, 25)]]
    nearby = optimize.minimize_scalar(lambda ratio: plain_reml(frame, ratio)[0], bounds=(0, 50))
    assert deviance <= min(*others, nearby.fun) + 1e-9


def test_equal_clusters_give_students_test_of_their_means():
    frame = table(2, [6] * 9)
    row = fit(frame, {"use": "mixed_model", "terms": ["A"]})
    means = frame.groupby("site").Y.mean()
    test = stats.ttest_ind(means[1::2], means[::2])
    assert (row.estimate / row.se, row.p_value) == pytest.approx((test.statistic, test.pvalue))


def test_a_variance_of_zero_gives_least_squares():
    frame = table(4, [5, 9, 3, 12, 7, 8])
    frame["Y"] -= frame.groupby("site").Y.transform("mean")
    entries = {
        "mixed": "mixed_model",
        "ols": {"use": "ols", "se": "classical", "clusters": "ignore"},
    }
    rows = on_table(frame, entries, cluster="site", covariates=[])
    assert rows.cluster_variance["mixed"] == 0
    mixed, ols = rows[["estimate", "se", "upper"]].to_numpy()
    assert mixed == pytest.approx(ols)


@pytest.mark.parametrize("use", ["mixed_model", "gee"])
def test_units_and_redundant_terms_change_nothing(use):
    frame = table(5, [5, 9, 3, 12, 7, 8])
    rescaled = frame.assign(Y=1e-6 * (frame.Y + 1e4), W=1e8 + 1e3 * frame.W)
    expected, row = fit(frame, use), fit(rescaled, {"use": use, "terms": ["A", "W", "-W"]})
    numbers = ["estimate", "se", "upper"]
    assert list(1e6 * row[numbers]) == pytest.approx(list(expected[numbers]), rel=1e-7)


@settings(max_examples=10)
@given(st.integers(0, 999), SIZES, st.booleans())
def test_gee_solves_its_equations_with_kauermann_and_carrolls_error(seed, sizes, is_logistic):
    frame = table(seed, [*sizes, 20, 20])
    frame["Y"] = 1 * (frame.Y > 0) if is_logistic else frame.Y
    terms = {"a": "intercept", "b": "A", "c": "W"}
    rows = on_table(frame, {"e": {"use": "gee", "coefficients": terms}}, **ROLES)
    rows = rows.set_index("estimand").loc[list(terms)]
    x = np.column_stack([np.ones(len(frame)), frame.A, frame.W])
    mean = x @ rows.estimate.to_numpy()
    sd = np.ones(len(frame))
    if is_logistic:
        mean = special.expit(mean)
        sd = np.sqrt(mean * (1 - mean))

    same_site, alpha = np.equal.outer(*[frame.site.to_numpy()] * 2), rows.working_correlation["b"]
    root = linalg.fractional_matrix_power(
        (1 - alpha) * np.eye(len(x)) + alpha * same_site, -0.5
    ).real
    z, e = root @ (sd[:, None] * x), root @ ((frame.Y - mean) / sd)
    assert z.T @ e == pytest.approx(np.zeros(3), abs=1e-6)

    residual_maker = np.eye(len(x)) - z @ np.linalg.pinv(z)
    adjustment = linalg.fractional_matrix_power(residual_maker * same_site, -0.5).real
    u = np.equal.outer(np.unique(frame.site), frame.site.to_numpy()) * (
        np.linalg.pinv(z)[1] @ adjustment
    )
    covariance = u @ residual_maker @ u.T
    se, df = np.linalg.norm(u @ e), np.trace(covariance) ** 2 / (covariance**2).sum()
    assert rows.se["b"] == pytest.approx(se, rel=1e-6)
    assert rows.upper["b"] - rows.estimate["b"] == pytest.approx(
        stats.t.ppf(0.975, df) * se, rel=1e-6
    )


def test_an_impossible_correlation_gives_independence_and_a_warning():
    frame = table(6, [2, 2, 3, 4, 3, 2, 30])
    frame["Y"] -= frame.groupby("site").Y.transform("mean")
    rows = on_table(frame, ["gee", "ols"], cluster="site", covariates=[])
    assert "correlation is impossible" in rows.warning["gee"]
    gee, ols = rows[["estimate", "se", "upper"]].to_numpy()
    assert gee == pytest.approx(ols)


@pytest.mark.parametrize(
    ("entry", "sizes", "change", "cause"),
    [
        ({"use": "gee", "terms": ["W"]}, [9], {}, "only one cluster"),
        ({"use": "mixed_model", "terms": ["W"]}, [9], {}, "only one cluster"),
        ("gee", [5, 8, 6], {}, "the treated arm has one cluster"),
        ({"use": "regression", "estimand": "ate"}, [5, 8, 6], {}, "arm has one cluster"),
        ("mixed_model", [1] * 9, {}, "every cluster has one row"),
        ("mixed_model", [5, 8], {}, "the terms determine the clusters"),
        ("mixed_model", [5, 8, 4, 4], {"Y": lambda d: d.A + d.W}, "fit the response exactly"),
        ("mixed_model", [5, 8, 4, 4], {"Y": lambda d: d.site**2 + d.W}, "not vary within"),
        ({"use": "mixed_model", "terms": ["A", "1 / (W > 0)"]}, [5] * 4, {}, "not finite"),
        ({"use": "gee", "terms": ["W"]}, [5] * 4, {"Y": lambda d: 1 * (d.W > 0)}, "separation"),
    ],
)
def test_a_fit_fails_with_its_cause(entry, sizes, change, cause):
    frame = table(7, sizes).assign(**change)
    frame["A"] = frame.index % 2 if len(sizes) == 1 else frame.A
    assert cause in fit(frame, entry).message


@pytest.mark.parametrize("use", ["mixed_model", "gee"])
def test_data_without_clusters_are_refused(use):
    with pytest.raises(simstudy.InputError, match='give the generator a "cluster:"'):
        run(study(law(), [use]))


def test_a_ratio_is_refused_by_the_mixed_model():
    with pytest.raises(simstudy.InputError, match='gee or regression with "family: poisson"'):
        run(study(CLUSTER_TRIAL, {"e": {"use": "mixed_model", "estimand": "risk_ratio"}}, 8))


@pytest.mark.parametrize("use", ["mixed_model", "gee", "regression"])
def test_a_lone_term_is_no_survival_difference(use):
    entry = {"use": use, "terms": ["A"], "estimand": "survival_difference(2)"}
    with pytest.raises(simstudy.InputError, match="no coefficient estimates"):
        on_table(table(0, [5] * 6), {"e": entry}, **ROLES)


def test_ten_unequal_clusters_are_covered():
    results = run(study(CLUSTER_TRIAL, ["mixed_model", "gee"], 10, 1000, metrics=["coverage"]))
    for name in ("mixed_model", "gee"):
        assert_near(measure(results, "coverage", estimator=name), 0.95, errors=2.5)
    assert (results.estimates.status == "ok").all()


@pytest.mark.parametrize("entry", ["mixed_model", "gee", {"use": "regression", "estimand": "ate"}])
def test_each_of_several_arms_has_its_coefficient(entry):
    frame = table(8, [5, 9, 3, 12, 7, 8, 4, 6, 9])
    frame["A"] = np.array(["none", "low", "high"])[frame.site % 3]
    entry = {"use": entry} if isinstance(entry, str) else entry
    by_term = {"use": entry["use"], "coefficients": {"ate[low]": "A[low]", "ate[high]": "A[high]"}}
    rows = on_table(frame, {"effects": entry, "terms": by_term}, **ROLES, control="none")
    wide = rows.reset_index().pivot(index="estimand", columns="estimator", values="estimate")
    assert sorted(wide.index) == ["ate[high]", "ate[low]"]
    assert list(wide.effects) == list(wide.terms)
    assert wide.effects.nunique() == 2


def test_a_logistic_gee_that_runs_away_fails():
    """Strong clustering leaves a few of these with no solution, in geepack too."""
    variables = {"U": "normal()", "W": "normal()", "A": "randomize(0.5)"}
    variables["Y"] = "bernoulli(expit(U + W - 1))"
    cluster = CLUSTER_TRIAL["cluster"] | {"variables": ["U", "A"]}
    generator = law(variables, hidden=["U"], cluster=cluster, estimands={"b": 0})
    entry = {"use": "gee", "coefficients": {"b": "A"}}
    rows = run(study(generator, {"b": entry}, 10, 1000, metrics=["bias"])).estimates
    assert set(rows.message[rows.status != "ok"]) == {"the fit did not converge"}
    assert (rows.status != "ok").mean() < 0.03
    assert rows.estimate.abs().max() < 5
