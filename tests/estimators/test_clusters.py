"""Errors with few, unequal clusters."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import simstudy
from simstudy_plugins.numerics.clusters import satterthwaite_df
from tests.studies import assert_near, assert_same_rows, law, measure, on_table, run, study

SIZE = "2 + negative_binomial(23, shape=1.5)"
CLUSTER_TRIAL = law(
    {
        "U": "normal(0, 0.33)",
        "Z": "normal()",
        "W": "normal()",
        "A": "randomize(0.5)",
        "Y": "normal(0.3*A + W + 0.3*Z + U, 1)",
    },
    hidden=["U"],
    cluster={"id": "site", "size": SIZE, "variables": ["U", "Z", "A"]},
)
MULTISITE_TRIAL = law(
    {
        "U": "normal(0, 0.5)",
        "V": "normal(0, 0.5)",
        "W": "normal()",
        "A": "bernoulli(0.5)",
        "Y": "bernoulli(expit((0.5 + V)*A + 0.7*W + U - 0.5))",
    },
    hidden=["U", "V"],
    cluster={"id": "site", "size": SIZE, "variables": ["U", "V"]},
)
OTHERS = ["difference_in_means", "g_computation", "ipw", "aipw", "tmle", "partially_linear"]


def table(seed, sizes):
    rng = np.random.default_rng(seed)
    site = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    w = rng.normal(size=len(site))
    y = w + rng.normal(size=len(sizes))[site] + rng.normal(size=len(site))
    count = rng.poisson(np.exp(1 + w / 2))
    return pd.DataFrame({"site": site, "A": site % 2, "W": w, "Y": y, "C": count})


def plain_cr2(x, residuals, v, site, term):
    """Pustejovsky and Tipton's formulas, with every n by n matrix written out."""
    bread = np.linalg.inv(x.T @ (v[:, None] * x))
    covariance = np.diag(v) - (v[:, None] * x) @ bread @ (v[:, None] * x).T
    weights = np.zeros((site.max() + 1, len(x)))
    for cluster, u in enumerate(weights):
        rows = np.flatnonzero(site == cluster)
        root = np.diag(np.sqrt(v[rows]))
        values, vectors = np.linalg.eigh(root @ covariance[np.ix_(rows, rows)] @ root)
        vectors, values = vectors[:, values > 1e-10], values[values > 1e-10]
        u[rows] = root @ (vectors / np.sqrt(values)) @ vectors.T @ root @ x[rows] @ bread[term]
    p = weights @ covariance @ weights.T
    return np.linalg.norm(weights @ residuals), np.trace(p) ** 2 / (p**2).sum()


@settings(max_examples=15)
@given(st.integers(0, 999), st.lists(st.integers(1, 30), min_size=5, max_size=9), st.booleans())
def test_cr2_is_its_definition(seed, sizes, is_poisson):
    frame = table(seed, [*sizes, 12])
    response, family = ("C", "poisson") if is_poisson else ("Y", "linear")
    entry = {"use": "regression", "family": family, "coefficients": {"b": "W"}}
    entry["terms"] = ["W", "A", f"site == {len(sizes)}"]
    row = on_table(frame, {"r": entry}, cluster="site", outcome=response).iloc[0]

    x = np.column_stack([np.ones(len(frame)), frame.W, frame.A, frame.site == len(sizes)])
    model = sm.families.Poisson() if is_poisson else sm.families.Gaussian()
    mean = sm.GLM(frame[response].to_numpy(), x, model).fit(tol=1e-12).mu
    se, df = plain_cr2(x, frame[response] - mean, model.variance(mean), frame.site.to_numpy(), 1)
    assert row.se == pytest.approx(se, rel=1e-6)
    assert row.upper - row.estimate == pytest.approx(stats.t.ppf(0.975, df) * se, rel=1e-6)


def test_a_huge_cluster_needs_no_square_matrix():
    frame = table(0, [100_000, 50, 40, 30, 20, 10])
    entry = {"use": "regression", "family": "poisson", "coefficients": {"b": "W"}}
    row = on_table(frame, {"r": entry}, cluster="site", outcome="C", covariates=["W"]).iloc[0]
    assert row.lower < 0.5 < row.upper


def test_the_leverage_correction_is_cr2_for_a_cluster_trials_means():
    entries = {
        f"{use}_{estimand}": {"use": use, "covariates": [], "estimand": estimand}
        for use in ("ols", "g_computation", "ipw", "aipw")
        for estimand in ("ate", "mean_treated")
    }
    rows = on_table(table(1, [3, 40, 9, 17, 25, 2, 11]), entries, cluster="site")
    for _, same in rows.groupby("estimand"):
        numbers = same[["estimate", "se", "lower", "upper"]].to_numpy()
        assert numbers == pytest.approx(np.tile(numbers[0], (4, 1)))


def test_clusters_that_weigh_the_same_give_welchs_test_of_their_means():
    frame = table(2, [7] * 9)
    entry = {"use": "difference_in_means", "estimand": "cluster_ate"}
    row = on_table(frame, {"d": entry}, cluster="site").iloc[0]
    means = frame.groupby("site").Y.mean()
    test = stats.ttest_ind(means[1::2], means[::2], equal_var=False)
    assert row.estimate / row.se == pytest.approx(test.statistic)


def test_cr1_is_still_there():
    frame = table(3, [3, 40, 9, 17, 25])
    row = on_table(frame, {"m": {"use": "mean", "se": "cluster"}}, cluster="site").iloc[0]
    fit = sm.OLS(frame.Y, np.ones(len(frame))).fit("pinv", "cluster", {"groups": frame.site})
    assert row.se == pytest.approx(fit.bse.item())
    assert row.upper - row.estimate == pytest.approx(stats.t.ppf(0.975, 4) * row.se)


@pytest.mark.parametrize("use", ["ols", "regression", "difference_in_means", "mean"])
def test_cr2_needs_clusters(use):
    with pytest.raises(simstudy.InputError, match="needs data in clusters"):
        on_table(table(0, [9] * 4), {"e": {"use": use, "se": "cr2"}}, covariates=["W"])


def test_an_arm_of_one_cluster_fails():
    rows = on_table(table(0, [20] * 3), ["ols", *OTHERS], cluster="site", covariates=["W"])
    assert set(rows.message) == {"the treated arm has one cluster, so it has no variance"}


def test_a_block_gives_what_its_replicates_give_alone():
    equal = MULTISITE_TRIAL | {"cluster": MULTISITE_TRIAL["cluster"] | {"size": 4}}
    logistic = {"use": "regression", "terms": ["A"], "estimand": "odds_ratio"}
    estimators = {"ols": "ols", "aipw": "aipw", "logistic": logistic}
    many, one = (run(study(equal, estimators, 6, count)).estimates for count in (60, 1))
    assert set(many.status) == {"ok", "error"}
    assert_same_rows(many[many.replicate == 1].dropna(axis=1, how="all"), one)


@pytest.mark.parametrize("generator", [CLUSTER_TRIAL, MULTISITE_TRIAL])
def test_eight_unequal_clusters_are_covered(generator):
    results = run(study(generator, ["ols", *OTHERS], 8, 400, metrics=["coverage"]))
    assert_near(measure(results, "coverage", estimator="ols"), 0.95, errors=2.5)
    rows = results.estimates
    widths = (rows.upper - rows.lower).groupby(rows.estimator).median()
    for name in OTHERS:
        assert measure(results, "coverage", estimator=name).value >= 0.91
        assert widths[name] < 2.5 * widths["ols"]


def test_the_bootstrap_of_eight_clusters_covers():
    entry = {"use": "mean", "resamples": 20, "estimand": "level"}
    generator = CLUSTER_TRIAL | {"estimands": {"level": 0.15}}
    generator["variables"] = generator["variables"] | {"A": "bernoulli(0.5)"}
    results = run(study(generator, {"m": entry}, 8, 250, metrics=["coverage"]))
    assert_near(measure(results, "coverage"), 0.95, errors=2.5)


def test_resampled_clusters_keep_their_fixed_effects():
    """Each copy of a cluster has an effect of its own, as if the rows were centred within it."""
    frame = table(4, [3, 14, 9, 17, 6, 2, 11])
    frame["site"] = "site " + frame.site.astype(str)
    frame["within"] = frame.W - frame.groupby("site").W.transform("mean")
    entries = {
        term: {"use": "regression", "terms": terms, "coefficients": {"b": term}, "resamples": 30}
        for term, terms in {"W": ["W", "site"], "within": ["within"]}.items()
    }
    rows = on_table(frame, entries, cluster="site", covariates=["W", "within"])
    assert rows.se["W"] == pytest.approx(rows.se["within"])


def test_a_leverage_near_one_leaves_the_degrees_of_freedom_their_digits():
    x = np.random.default_rng(0).normal(size=(8, 2))
    x[1:, 0] *= 1e-4
    basis = np.linalg.qr(x).Q
    residual_maker = np.eye(8) - basis @ basis.T
    scale = residual_maker.diagonal() ** -0.5
    covariance = scale[:, None] * residual_maker * scale
    factor = (scale[:, None] * basis)[None]
    df = satterthwaite_df(scale[None] ** 2, factor, factor)
    assert df == pytest.approx(64 / (covariance**2).sum(), rel=1e-6)
