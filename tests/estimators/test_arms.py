"""Estimators with several arms. Their agreement with R is in `tests/reference`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import simstudy
from simstudy.data.dataset import stack
from simstudy.interfaces import Batch, Column, Preview, Problem, Schema, Streams
from simstudy_plugins.causal.overlap import overlap_figure
from simstudy_plugins.learners import glm
from simstudy_plugins.numerics import Design
from simstudy_plugins.numerics.multinomial import fit_multinomial
from tests.studies import assert_mean, assert_same_rows, law, on_table, run, study

LABELS = ["placebo", "low", "high"]
ESTIMATORS = [
    *("difference_in_means", "ols", "g_computation", "ipw", "aipw", "tmle"),
    *("overlap_weights", "entropy_balancing"),
]


def draw(n, rng, sites=0):
    """Confounded arms, whose effects are 1 and 2 for everyone."""
    w = rng.normal(size=n)
    chances = special.softmax(np.outer([0, 0.5, -0.4], w), axis=0)
    a = (rng.random(n) > chances.cumsum(axis=0)).sum(axis=0)
    site = np.arange(n) % max(sites, 1)
    y = a + w + rng.normal(size=n) + 0.5 * rng.normal(size=n)[site] * (sites > 0)
    return {"W": w, "A": np.array(LABELS)[a], "Y": y, "site": site}, chances


def three_arms(n, rng, sites=0):
    columns, chances = draw(n, rng, sites)
    # After the control, the arms' codes are in the order of their labels: high, and then low.
    latent = {}
    for code, effect in enumerate([0, 2, 1]):
        latent |= {f"propensity{code}": chances[effect], f"mean{code}": columns["W"] + effect}
    return simstudy.Dataset(
        columns,
        treatment="A",
        control="placebo",
        outcome="Y",
        covariates=["W"],
        cluster="site" if sites else None,
        latent=latent,
        truth={
            f"{x}[{arm}]": LABELS.index(arm) for x in ("ate", "att", "ato") for arm in LABELS[1:]
        },
    )


def fits(estimators, n=300, replicates=200, sites=0, **options):
    spec = study({"use": three_arms, "sites": sites}, estimators, n, replicates, metrics=["bias"])
    return run(spec, **options).estimates


def table(n=200, seed=0):
    return pd.DataFrame(draw(n, np.random.default_rng(seed))[0]).drop(columns="site")


@pytest.mark.parametrize("sites", [0, 30])
def test_estimators_are_unbiased_and_cover(sites):
    estimators = {
        "tmle": {"use": "tmle", "estimand": ["ate", "att"]},
        "cross_fitted": {"use": "aipw", "folds": 5, "se": "sandwich"},
        "pooled": {"use": "aipw", "pooled": True},
        "oracle": {"use": "aipw", "propensity_model": "oracle", "outcome_model": "oracle"},
        "true_weights": {"use": "ipw", "propensity_model": "oracle"},
        "overlap_weights": "overlap_weights",
    }
    rows = fits(estimators, sites=sites)
    assert (rows.status == "ok").all()
    assert rows.groupby(["estimator", "estimand"]).ngroups == 14
    for _, group in rows.groupby(["estimator", "estimand"]):
        assert_mean(group.estimate - group.truth, 0)
        covered = ((group.lower < group.truth) & (group.truth < group.upper)).mean()
        assert covered > 0.95 - 4 * np.sqrt(0.95 * 0.05 / len(group))


def test_resamples_give_about_the_formulas_errors():
    resampled = {f"{use} resampled": {"use": use, "resamples": 600} for use in ESTIMATORS}
    rows = on_table(table(500), {use: use for use in ESTIMATORS} | resampled, control="placebo")
    for use in ESTIMATORS:
        ratios = rows.se[f"{use} resampled"].to_numpy() / rows.se[use].to_numpy()
        assert ratios == pytest.approx(1, abs=4 / np.sqrt(2 * 600))


def test_a_flexible_propensity_removes_the_confounding():
    flexible = {"use": "ipw", "propensity_model": "sklearn.linear_model.LogisticRegression"}
    rows = on_table(table(4000), {"flexible": flexible, "glm": "ipw"}, control="placebo")
    assert rows.estimate["flexible"].to_numpy() == pytest.approx(rows.estimate["glm"], abs=0.1)


def test_one_propensity_serves_every_contrast_and_estimator(monkeypatch):
    calls = []
    monkeypatch.setattr(glm, "fit_multinomial", lambda *x: calls.append(1) or fit_multinomial(*x))
    estimators = {use: {"use": use, "estimand": ["ate", "att"]} for use in ("ipw", "aipw", "tmle")}
    assert len(on_table(table(), estimators, control="placebo")) == 12
    assert len(calls) == 1


def test_a_replicate_fails_alone_and_has_one_row_in_any_block():
    estimators = {use: use for use in ("ipw", "ols", "g_computation")}
    spec = study({"use": "bootstrap", "data": table(), "control": "placebo"}, estimators, 9, 60)
    spec["generators"]["law"] |= {"treatment": "A", "outcome": "Y"}
    rows = run(spec).estimates
    causes = set(rows.message.dropna())
    assert {'the arm "low" is empty', "propensity model: an arm is empty"} <= causes
    assert any('separation: "W"' in cause for cause in causes)
    assert set(rows[rows.estimator == "ipw"].status) == {"ok", "error"}
    assert_same_rows(rows[rows.replicate <= 7], run(spec | {"replicates": 7}).estimates)


def test_an_alias_holds_for_each_arm():
    rows = fits({"x": {"use": "overlap_weights", "estimand": {"ate": "ato"}}}, replicates=2)
    assert set(rows.estimand) == {"ate[low]", "ate[high]"}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("matching", "takes only two; use aipw"),
        ("partially_linear", "takes only two; use aipw"),
        ({"use": "ols", "estimand": "ate[placebo]"}, "is the control"),
        ({"use": "ols", "estimand": "ate[hihg]"}, 'did you mean "high"'),
        ({"use": "ols", "estimand": {"beta": "ate"}}, r'name one, as in "ate\[high\]"'),
        ({"use": "ipw", "propensity_model": "oracle"}, "needs the true propensity"),
    ],
)
def test_refusals(entry, message):
    with pytest.raises(simstudy.InputError, match=message):
        on_table(table(), {"x": entry}, control="placebo")


@given(st.integers(0, 1000), st.integers(3, 5))
def test_a_multinomial_fit_solves_its_score_equations(seed, classes):
    rng = np.random.default_rng(seed)
    x, codes = rng.normal(size=(2, 3, 150)), rng.integers(classes, size=(3, 150)).astype(float)
    weights = rng.exponential(size=codes.shape)
    design = Design.of_terms([1000 + x, x[:1] - x[1:]], codes.shape)  # One term is redundant.
    fit = fit_multinomial(design, codes, classes, weights)
    assert not fit.status.failures
    for k, g in enumerate(fit.chances):
        assert np.abs(np.vecdot([np.ones_like(g), *x], weights * ((codes == k) - g))).max() < 1e-7


@pytest.mark.parametrize("family", [None, "poisson"])
def test_the_influence_of_class_chances_is_their_derivative_in_a_rows_weight(family):
    rng = np.random.default_rng(0)
    columns = {"W": rng.normal(size=(1, 60)), "A": rng.integers(3, size=(1, 60)).astype(float)}
    schema = Schema({"W": Column(), "A": Column("category", (0, 1, 2))}, {"treatment": "A"})
    slopes = rng.normal(size=(3, 1, 60))

    def predict(first_weight):
        train = np.append(first_weight, np.ones(59))[None]
        problem = Problem(Batch(schema, columns), ("W",), "A", Streams(), train)
        return glm.Glm(family=family).predict_classes(problem)

    above, below = ((slopes * predict(1 + step).values).sum() for step in (1e-4, -1e-4))
    assert predict(1).influence(list(slopes))[0, 0] == pytest.approx((above - below) / 2e-4, 1e-4)


def test_a_bootstraps_truths_are_an_estimators_values_for_each_arm():
    generator = {"use": "bootstrap", "data": table(), "treatment": "A", "outcome": "Y"}
    generator |= {"control": "placebo", "estimands": {"ate": {"estimator": "ols"}}}
    rows = run(study(generator, {"aipw": "aipw"}, 200, 2)).estimates
    x = np.column_stack([table().A == "high", table().A == "low", table().W, np.ones(200)])
    high, low, *_ = np.linalg.lstsq(x, table().Y)[0]
    truths = dict(zip(rows.estimand, rows.truth))
    assert truths == pytest.approx({"ate[high]": high, "ate[low]": low})


def test_the_overlap_figure_has_a_panel_for_each_arms_chance():
    batches = stack([three_arms(2000, np.random.default_rng(0))], Streams())
    figure = overlap_figure([Preview("law", batches[0].schema, lambda rows: batches)])
    for panel, arm in zip(figure.panels, ["placebo", "high", "low"], strict=True):
        assert panel["title"] == f"law: the chance of {arm}"
        means = {
            x: np.dot(edges[:-1], shares[:-1]) for x, (edges, shares) in panel["series"].items()
        }
        assert max(means, key=means.get) == arm


@pytest.mark.parametrize("hidden", [[], ["U"]])
def test_a_declared_laws_overlap_is_that_given_the_covariates(hidden):
    variables = {
        "W": "bernoulli(0.5)",
        "U": "bernoulli(0.5)",
        "A": "categorical([0.2 + 0.4 * W, 0.3 - 0.2 * U, 0.5 - 0.4 * W + 0.2 * U])",
        "Y": "normal(A * W, 1)",
    }
    w, u = np.meshgrid([0, 1], [0.5] if hidden else [0, 1])
    h = 1 / (1 / (0.2 + 0.4 * w) + 1 / (0.3 - 0.2 * u) + 1 / (0.5 - 0.4 * w + 0.2 * u))
    rows = run(study(law(variables, hidden=hidden), {"overlap": "overlap_weights"})).estimates
    expected = {f"ato[{arm}]": np.average(arm * w, weights=h) for arm in (1, 2)}
    assert dict(zip(rows.estimand, rows.truth)) == pytest.approx(expected, abs=1e-4)


def test_numbered_arms_each_have_their_own_effect():
    variables = {"A": "categorical([0.34, 0.33, 0.33])", "Y": "normal((A == 1) + 5 * (A == 2), 1)"}
    rows = run(study(law(variables), {"ols": "ols"}, 300, 100)).estimates
    assert dict(zip(rows.estimand, rows.truth)) == {"ate[1]": 1, "ate[2]": 5}
    for _, group in rows.groupby("estimand"):
        assert_mean(group.estimate - group.truth, 0)


def test_the_controls_mean_has_one_row():
    entry = {"use": "difference_in_means", "estimand": ["mean_control", "mean_treated"]}
    rows = on_table(table(), {"means": entry}, control="placebo")
    names = {"placebo": "mean_control", "low": "mean_treated[low]", "high": "mean_treated[high]"}
    means = table().groupby("A").Y.mean().rename(names).to_dict()
    assert dict(zip(rows.estimand, rows.estimate)) == pytest.approx(means)
