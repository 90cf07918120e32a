"""Truths that differ by replicate, which are integrated several at a time."""

import numpy as np
import pytest
from scipy import special

from simstudy_plugins.numerics import integration
from tests.studies import law, run, study

LOGISTIC = {
    "W": "normal(0, 1)",
    "A": "bernoulli(expit(W))",
    "Y": "bernoulli(expit(b * A + W))",
}


def truths(generator, *estimands, replicates=21):
    estimators = {"e": {"use": "mean", "estimand": [{name: "mean"} for name in estimands]}}
    rows = run(study(generator, estimators, 20, replicates)).estimates
    return [
        rows.pivot(index="replicate", columns="estimand", values=x) for x in ("truth", "truth_se")
    ]


def test_each_is_that_of_quadrature_within_its_error():
    generator = law(LOGISTIC, per_replicate={"b": "normal(1, 0.5)"})
    value, se = truths(generator, "b", "ate", "att")
    w, weights = np.polynomial.hermite_e.hermegauss(100)
    effects = special.expit(value.b.to_numpy()[:, None] + w) - special.expit(w)
    for name, h in [("ate", weights), ("att", weights * special.expit(w))]:
        assert (np.abs(value[name] - effects @ h / h.sum()) <= 5 * se[name]).all()
        assert se[name].max() < 1e-4


def test_an_effect_that_is_zero_in_some_replicates_is_exactly_zero_there():
    generator = law(LOGISTIC, per_replicate={"b": "max(normal(0.3, 1), 0)"})
    value, se = truths(generator, "b", "ate")
    is_null = value.b == 0
    assert 2 < is_null.sum() < 19
    assert ((value.ate == 0) == is_null).all() and ((se.ate == 0) == is_null).all()


def test_a_truth_does_not_depend_on_how_many_are_integrated_at_once(monkeypatch):
    variables = {
        "X": "mvnormal(3, ar1=rho)",
        "V": "categorical([0.2, 0.3, 0.5])",
        "A": "bernoulli(expit(dot(X, c) + V - 1))",
        "M": "gamma(k + A, rate=1)",
        "Y": "normal(expit(M + X[0] * A), 1)",
    }
    per_replicate = {"rho": "uniform(0, 0.5)", "c": "normal(0, 0.3, size=3)", "k": "uniform(2, 3)"}
    declared = {"spread": "sd(Y)", "middle": "median(Y)", "helped": "mean(y1 > y0)"}
    generator = law(variables, per_replicate=per_replicate, estimands=declared)
    together = truths(generator, "att", *declared, replicates=5)
    monkeypatch.setattr(integration, "_MOST_LAWS_AT_ONCE", 1)
    for alone, expected in zip(truths(generator, "att", *declared, replicates=5), together):
        assert alone.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-12, abs=1e-15)


@pytest.mark.parametrize(
    "treatment, outcome",
    [
        ("bernoulli(expit(b * W))", "bernoulli(expit(A * (b + W) * 2 + W))"),
        ("bernoulli(expit(W))", "bernoulli(expit((1 - A) * b + W))"),
        ("bernoulli(expit(W))", "bernoulli(expit(A * W + b))"),
        ("categorical([0.5, 0.5], values=[1, 3])", "bernoulli(expit(b * A + W))"),
        ("normal(b, 1)", "bernoulli(expit(A + W))"),
        ("normal(W, 1)", "bernoulli(expit(b * A + W))"),
        ("bernoulli(expit(b + W))", "poisson(exp(b * A + W))"),
        ("bernoulli(0.5)", "normal(log(9 + b * A + W) * exp(W), 1)"),
    ],
)
def test_nothing_that_a_replicate_affects_is_taken_from_another(treatment, outcome, monkeypatch):
    variables = {"W": "normal(0, 1)", "A": treatment, "Y": outcome}
    declared = {"dose": "mean(A * Y)"}
    generator = law(variables, per_replicate={"b": "uniform(0.5, 1)"}, estimands=declared)
    monkeypatch.setattr(integration, "_MOST_LAWS_AT_ONCE", 2)
    together = truths(generator, "ate", "dose", replicates=7)
    monkeypatch.setattr(integration, "_MOST_LAWS_AT_ONCE", 1)
    for alone, expected in zip(truths(generator, "ate", "dose", replicates=7), together):
        assert alone.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-12, abs=1e-15)


def test_a_long_tailed_effect_is_the_closed_form_within_its_error():
    variables = LOGISTIC | {"Y": "poisson(exp(b * A + 1.5 * W))"}
    value, se = truths(law(variables, per_replicate={"b": "normal(1, 0.2)"}), "b", "ate")
    assert (np.abs(value.ate - np.expm1(value.b) * np.exp(1.5**2 / 2)) <= 5 * se.ate).all()
    assert (se.ate < 0.01 * value.ate).all()
