"""Matching, balancing, regression, the bootstrap, and published studies."""

import json

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, stats

import simstudy
from simstudy.spec.yaml_file import read_yaml
from tests.studies import NHEFS, ROOT, assert_near, law, measure, on_table, run, study

EVERY = ["W", "G", "B", "C"]


@pytest.fixture(scope="module")
def frame():
    rows, rng = simstudy.sample(study(), 300), np.random.default_rng(0)
    return rows.assign(
        G=rng.choice(list("abc"), 300),
        site=rng.integers(20, size=300),
        B=(rows.Y > 0) * 1,
        C=rng.poisson(np.exp(rows.W / 2)),
    )


def test_matching_agrees_with_r(reference_values):
    stored = json.loads((reference_values / "nhefs.json").read_text())["specifications"][
        "nhefs_main"
    ]
    table = {"use": "bootstrap", "data": NHEFS, "treatment": "qsmk", "outcome": "wt82_71"}
    estimators = {
        f"match_{estimand}_{se}": {"use": "matching", "estimand": estimand, "se": se + "skedastic"}
        for estimand in ("ate", "att")
        for se in ("homo", "hetero")
    }
    generators = {"nhefs": table | {"covariates": stored["matching_covariates"]}}
    for row in simstudy.estimate({"generators": generators, "estimators": estimators}).itertuples():
        expected = stored["estimators"][row.estimator]
        assert (row.estimate, row.se) == pytest.approx(
            (expected["estimate"], expected["se"]), abs=1e-9
        )


def test_matching_on_categories_is_stratification_and_its_correction_is_exact_for_a_line(frame):
    means = frame.groupby(["G", "A"]).Y.mean().unstack()
    stratified = (means[1] - means[0]) @ frame.G.value_counts(normalize=True)
    assert on_table(frame, ["matching"], covariates=["G"]).estimate.item() == pytest.approx(
        stratified
    )
    entry = {"use": "matching", "bias_correction": True, "neighbors": 3, "distance": "propensity"}
    exact = frame.assign(Y=2 * frame.A + 5 * frame.W + frame.C)
    assert on_table(exact, {"m": entry}, covariates=["W", "C"]).estimate.item() == pytest.approx(2)


def test_entropy_balancing_solves_its_dual(frame):
    x = np.column_stack([frame.W, frame.W**2])
    gaps, y = x[frame.A == 0] - x[frame.A == 1].mean(axis=0), frame.Y[frame.A == 0]
    weights = np.exp(gaps @ optimize.root(lambda b: gaps.T @ np.exp(gaps @ b), [0, 0], tol=1e-13).x)
    entry = {"use": "entropy_balancing", "estimand": "att", "terms": ["W", "W**2"]}
    expected = frame.Y[frame.A == 1].mean() - np.average(y, weights=weights)
    assert on_table(frame, {"e": entry}, covariates=["W"]).estimate.item() == pytest.approx(
        expected, abs=1e-8
    )
    assert (
        "overlap"
        in on_table(
            frame.assign(W=frame.W + 9 * frame.A), {"e": entry}, covariates=["W"]
        ).message.item()
    )


def test_each_is_valid_for_its_own_estimand():
    estimators = {name: name for name in ("overlap_weights", "entropy_balancing")}
    estimators["plr"] = {"use": "partially_linear", "estimand": "ato"}
    estimators["matching"] = {"use": "matching", "estimand": "att", "bias_correction": True}
    estimators["repeated"] = {"use": "aipw", "folds": 3, "repeats": 3}
    estimators["crossed"] = {"use": "g_computation", "folds": 3}
    skewed = law(
        {"W": "normal(0, 1)", "A": "bernoulli(expit(0.7*W - 1))", "Y": "normal(A + W + A*W, 1)"}
    )
    results = run(study(skewed, estimators, 500, 400))
    assert results.estimates.query("estimator == 'overlap_weights'").truth.iloc[0] > 1.2
    for label in estimators:
        assert_near(measure(results, "bias", estimator=label), 0)
        assert_near(measure(results, "coverage", estimator=label), 0.95)


def test_a_continuous_treatment():
    dosed = law({"W": "normal(0, 1)", "A": "normal(W, 1)", "Y": "normal(0.7 * A + W, 1)"})
    rows = run(study(dosed, ["ols", "partially_linear"])).estimates.set_index("estimator")
    assert rows.truth.to_numpy() == pytest.approx(0.7)
    assert rows.estimate["ols"].to_numpy() == pytest.approx(
        rows.estimate["partially_linear"].to_numpy()
    )
    with pytest.raises(simstudy.InputError, match="two values"):
        run(study(dosed))


@pytest.mark.parametrize(
    ("response", "family", "se", "covariance"),
    [
        ("Y", "linear", "classical", "nonrobust"),
        ("Y", "linear", "robust", "HC3"),
        ("Y", "linear", "hc2", "HC2"),
        ("Y", "linear", "cluster", "cluster"),
        ("B", "logistic", "classical", "nonrobust"),
        ("B", "logistic", "cluster", "cluster"),
        ("C", "poisson", "robust", "HC0"),
    ],
)
def test_regression_agrees_with_statsmodels(frame, response, family, se, covariance):
    entry = {
        "use": "regression",
        "terms": ["G", "W", "W * A"],
        "response": response,
        "family": family,
        "se": se,
    }
    entry["coefficients"] = {"Intercept": "intercept", "G[T.c]": "G[c]", "W:A": "W*A"}
    rows = on_table(
        frame, {"r": entry}, covariates=EVERY, cluster="site" if se == "cluster" else None
    ).set_index("estimand")
    model = {"linear": smf.ols, "logistic": smf.logit, "poisson": smf.poisson}[family](
        f"{response} ~ G + W + W:A", frame
    )
    keywords = (
        {"groups": frame.site, "use_correction": family == "linear"} if se == "cluster" else None
    )
    fit = model.fit(
        cov_type=covariance,
        cov_kwds=keywords,
        use_t=family == "linear",
        **({} if family == "linear" else {"disp": 0}),
    )
    correction = np.sqrt(20 / 19) if (se, family) == ("cluster", "logistic") else 1
    assert rows.estimate.tolist() == pytest.approx(fit.params[rows.index].tolist(), abs=1e-8)
    assert rows.se.tolist() == pytest.approx((correction * fit.bse[rows.index]).tolist(), rel=1e-5)
    if correction == 1:
        assert rows.p_value.tolist() == pytest.approx(fit.pvalues[rows.index].tolist(), rel=1e-3)


def test_an_aliased_coefficient_fails_alone(frame):
    entry = {"use": "regression", "terms": ["A", "W", "2 * W"]}
    rows = on_table(frame, {"r": entry}, covariates=["W"])
    assert rows.status.tolist() == ["ok", "error", "error"]
    assert rows.estimate.iloc[0] == pytest.approx(
        sm.OLS(frame.Y, sm.add_constant(frame[["A", "W"]])).fit().params["A"]
    )


def test_a_one_sided_t_test_has_its_exact_size_and_power():
    test = {"value": 1, "alternative": "greater", "alpha": 0.025}
    spec = study(
        law({"Y": "normal(1 + d, 1)"}), ["mean"], 10, 4000, factors={"d": [0, 0.8]}, test=test
    )
    results = run(spec)
    for d in (0, 0.8):
        assert_near(
            measure(results, "rejection_rate", d=d),
            stats.nct.sf(stats.t.isf(0.025, 9), 9, d * np.sqrt(10)),
        )


def test_prediction_error_on_fresh_rows_has_its_closed_form():
    generator = law(
        {"X": "mvnormal(5)", "Y": "normal(dot(X, b), 1)"},
        per_replicate={"b": "normal(0, 9, size=5)"},
    )
    results = run(
        study(
            generator,
            ["regression"],
            30,
            300,
            scores={"error": {"use": "prediction_error", "test_size": 200}},
        )
    )
    assert_near(measure(results, "error", estimand="X[0]"), (1 + 1 / 30) * (1 + 5 / (30 - 5 - 2)))


def test_resamples_as_weights_equal_resamples_as_rows(frame):
    def plain(data):
        y, a = data.outcome, data.treatment
        g = sm.Logit(a, sm.add_constant(data.covariates)).fit(disp=0, tol=1e-12).predict()
        return np.average(y, weights=a / g) - np.average(y, weights=(1 - a) / (1 - g))

    estimators = {"ipw": {"use": "ipw", "resamples": 40}, "plain": {"use": plain, "resamples": 40}}
    ours, theirs = on_table(frame, estimators, covariates=["W"])[
        ["estimate", "se", "lower", "upper"]
    ].to_numpy()
    assert ours == pytest.approx(theirs, abs=1e-8)


def test_bootstrap_errors_are_near_the_analytic_ones_and_respect_clusters(frame):
    names = [
        "difference_in_means",
        "ols",
        "g_computation",
        "aipw",
        "tmle",
        "entropy_balancing",
        "partially_linear",
        "mean",
    ]
    shifted = frame.assign(Y=frame.Y + frame.site / 5)
    for cluster, chosen in ((None, names), ("site", ["mean"])):
        plain = on_table(shifted, chosen, covariates=["W"], cluster=cluster)
        resampled = on_table(
            shifted,
            {k: {"use": k, "resamples": 400} for k in chosen},
            covariates=["W"],
            cluster=cluster,
        )
        assert resampled.estimate.equals(plain.estimate)
        assert resampled.se.tolist() == pytest.approx(
            plain.se.tolist(), rel=4 / np.sqrt(800) + 0.03
        )


def published(name, **changes):
    spec = read_yaml(ROOT / f"studies/{name}.yaml")[0]
    plugins = [str(ROOT / "studies" / path) for path in spec.get("plugins", [])]
    return run(spec | {"plugins": plugins} | changes)


def test_kang_and_schafers_figures():
    results = published("kang_schafer", sample_sizes=[1000], replicates=2500)
    figures = {
        ("right", "ipw"): (-0.04, 1.73),
        ("right", "aipw"): (0, 1.14),
        ("wrong", "ipw"): (5, 12),
        ("wrong", "g_computation"): (-0.78, 1.7),
    }
    for (models, estimator), expected in figures.items():
        for metric, value in zip(("bias", "rmse"), expected):
            assert_near(measure(results, metric, models=models, estimator=estimator), value)


def test_zivichs_risk_differences():
    results = published("confounded_survival", replicates=400)
    for time, risk_difference in {10: 0.1319, 20: 0.1140, 30: 0.0560}.items():
        where = {"estimator": "weighted", "estimand": f"survival_difference({time})"}
        assert -measure(results, "bias", **where).truth == pytest.approx(risk_difference, abs=2e-4)
        assert_near(measure(results, "bias", **where), 0)
        assert_near(measure(results, "coverage", **where), 0.95)


def test_morris_white_and_crowthers_figures():
    results = published(
        "morris_survival",
        estimators={"exponential": {"use": "weibull", "shape": 1}},
        reference="exponential",
        factors={"gamma": [1.5]},
    )
    for metric, value in {"bias": 0.049, "empirical_se": 0.138, "coverage": 0.96}.items():
        assert_near(measure(results, metric), value)
    assert measure(results, "model_se").value == pytest.approx(0.154, abs=0.001)
