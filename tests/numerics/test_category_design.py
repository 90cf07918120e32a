"""A category held as codes gives what its indicators give."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from simstudy.data import Batch, Column, Schema
from simstudy.expressions import Expression
from simstudy.interfaces import FitStatus, Streams
from simstudy_plugins.numerics import Inference, coded_design_of, design_of, fit_glm
from simstudy_plugins.numerics.category_design import CategoryDesign
from simstudy_plugins.numerics.terms import design_at
from tests.studies import run, study

LEVELS = 12


def hold_as_codes_from(levels, monkeypatch):
    for name in ("_MANY_LEVELS", "_MANY_LEVELS_IN_RESAMPLES"):
        monkeypatch.setattr(f"simstudy_plugins.numerics.terms.{name}", levels)


@pytest.fixture(autouse=True, scope="module")
def few_levels_are_held_as_codes():
    with pytest.MonkeyPatch.context() as monkeypatch:
        hold_as_codes_from(LEVELS, monkeypatch)
        yield


def category(count):
    return Column("category", labels=tuple(f"g{code}" for code in range(count)))


def block(seed, n=240, levels=LEVELS, lengths=None, cluster=None):
    """Level 3 has one row in replicate 0. Replicate 1 lacks level 5, and replicate 2 level 0."""
    rng = np.random.default_rng(seed)
    g = rng.integers(levels, size=(3, n))
    g[0, g[0] == 3], g[1, g[1] == 5], g[2, g[2] == 0] = 4, 6, 1
    g[0, 0] = 3
    w = rng.normal(size=g.shape) + g / levels
    columns = {
        "G": 1.0 * g,
        "H": 1.0 * rng.integers(LEVELS - 1, size=g.shape),
        "nested": 1.0 * (g // 2),
        "W": 1e3 + w,
        "twice": 2 * w,
        "of_level": np.sqrt(g + 0.1),
        "A": 1.0 * rng.integers(2, size=g.shape),
        "Y": w + rng.normal(size=g.shape),
        "site": 1.0 * rng.integers(15, size=g.shape),
    }
    kinds = dict.fromkeys(columns, Column())
    kinds |= {"G": category(levels), "H": category(LEVELS - 1), "nested": category(levels // 2)}
    schema = Schema(kinds, roles={"cluster": cluster} if cluster else {})
    return Batch(schema, columns, Streams().over(range(3)), lengths=lengths)


def coefficients_and_errors(design, batch, y, family, kind):
    fit = fit_glm(design, y, family)
    inference, rows = Inference(batch, fit, y, kind), []
    for index in range(len(design.names) + 1):
        status = FitStatus(dict(fit.status.failures))
        coefficient = inference.coefficient(index, "it", status)
        se, df = inference.error(coefficient, status)
        row = np.stack([coefficient.value, se, se if df is None else df], axis=1)
        row[list(status.failures)] = np.nan
        rows.append(row)
    return np.array(rows)


TERMS = [
    ["G"],
    ["A", "G", "W"],
    ["W", "twice", Expression("G"), "A"],
    ["A", "of_level", "G"],
    ["H", "A", "G", "nested"],
    ["G", "A", ("A", "W")],
]


@pytest.mark.parametrize("terms", TERMS, ids=str)
@pytest.mark.parametrize("lengths", [None, np.array([240, 200, 170])], ids=["whole", "padded"])
@pytest.mark.parametrize(
    ("family", "kind", "cluster"),
    [
        ("linear", "classical", None),
        ("linear", "hc1", None),
        ("linear", "hc3", None),
        ("linear", "cluster", "site"),
        ("linear", "cr2", "site"),
        ("linear", "cr2", "nested"),
        ("poisson", "hc2", None),
        ("poisson", "cr2", "site"),
        ("logistic", "classical", None),
    ],
)
def test_every_coefficient_and_error(terms, lengths, family, kind, cluster):
    batch = block(0, lengths=lengths, cluster=cluster)
    y = batch["Y"] if family == "linear" else special.expit(batch["Y"])
    coded, dense = coded_design_of(terms, batch), design_of(terms, batch)
    assert isinstance(coded, CategoryDesign)
    assert coded.names == dense.names
    np.testing.assert_array_equal(coded.rank, dense.rank)
    with np.errstate(all="ignore"):
        ours = coefficients_and_errors(coded, batch, y, family, kind)
        expected = coefficients_and_errors(dense, batch, y, family, kind)
    assert np.isfinite(expected).any()
    # Where the terms absorb a cluster's variation, the error is rounding and has no df.
    expected[..., 2][expected[..., 1] < 1e-9] = ours[..., 2][expected[..., 1] < 1e-9]
    np.testing.assert_allclose(ours, expected, rtol=1e-8, atol=1e-9)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), terms=st.sampled_from(TERMS), n=st.integers(5, 60))
def test_fitted_values_and_leverages_are_those_of_the_hat_matrix(seed, terms, n):
    batch = block(seed, n)
    coded, dense = coded_design_of(terms, batch), design_of(terms, batch)
    hat = dense.matrix.mT @ np.linalg.pinv(dense.matrix.mT, rtol=1e-9)
    fit = fit_glm(coded, batch["Y"], "linear")
    np.testing.assert_allclose(fit.mean(), np.vecdot(hat, batch["Y"][:, None]), atol=1e-8)
    leverage = coded.leverage(fit.inverse_information)
    np.testing.assert_allclose(leverage, hat.diagonal(axis1=1, axis2=2), atol=1e-9)


@pytest.mark.parametrize("family", ["linear", "logistic", "poisson"])
def test_resamples_fail_where_they_lose_a_level_and_otherwise_agree(family):
    batch, terms = block(1).take([0]), ["A", "G", "W"]
    y = special.expit(batch["Y"])
    copies = np.random.default_rng(0).multinomial(240, np.full(240, 1 / 240), 20).astype(float)
    ours = fit_glm(coded_design_of(terms, batch), y, family, copies)
    expected = fit_glm(design_of(terms, batch), y, family, copies)
    is_kept = copies[:, 0] > 0
    assert ours.status.failures == expected.status.failures
    assert list(ours.status.failures) == np.flatnonzero(~is_kept).tolist() != []
    np.testing.assert_allclose(ours.mean()[is_kept], expected.mean()[is_kept], atol=1e-9)


@pytest.mark.parametrize("terms", TERMS[1:], ids=str)
@pytest.mark.parametrize("setting", [{"A": 1}, {"W": 1e3}, {"G": 5}])
def test_predictions_at_other_values(terms, setting):
    batch, answers = block(2), []
    for design in (coded_design_of(terms, batch), design_of(terms, batch)):
        at, is_outside = design_at(design, terms, batch.setting(setting))
        means = fit_glm(design, batch["Y"], "linear").mean(at)
        answers.append(np.where(is_outside[:, None], np.nan, means))
    np.testing.assert_allclose(*answers, atol=1e-9)


def test_coefficients_in_the_terms_own_units_predict_alike_even_in_empty_levels():
    batch, terms, answers = block(3), ["A", "G", "W"], []
    values = np.random.default_rng(0).normal(size=LEVELS + 2)
    values[0] = 1
    for design in (coded_design_of(terms, batch), design_of(terms, batch)):
        slopes = design.term_coefficients(fit_glm(design, batch["Y"], "linear").coefficients)
        answers.append(np.vecdot(slopes, values - design.centre))
    np.testing.assert_allclose(*answers, rtol=1e-9)


@pytest.mark.parametrize(
    ("response", "family", "cause"),
    [
        (lambda b, coin: np.where(b["G"] == 2, 1, coin), "logistic", '"G[g2]" predicts'),
        (lambda b, coin: coin * (b["G"] != 7) * (b["G"] != 9), "poisson", '"G[g7]", "G[g9]" each'),
        (lambda b, coin: coin * (b["G"] != 0), "logistic", "and 5 more together"),
        (lambda b, coin: 1.0 * (b["twice"] > 1), "logistic", '"W" predicts'),
    ],
)
def test_separation_names_its_terms(response, family, cause):
    batch = block(4, 600)
    y = response(batch, batch["A"])
    failures = fit_glm(coded_design_of(["W", "G"], batch), y, family).status.failures
    assert cause in failures[1]
    assert failures == fit_glm(design_of(["W", "G"], batch), y, family).status.failures


def test_a_missing_level_fails_its_replicate_alone():
    batch = block(5)
    g = batch["G"].copy()
    g[1, 7] = np.nan
    batch = Batch(batch.schema, {**batch.columns, "G": g})
    fit = fit_glm(coded_design_of(["G", "W"], batch), batch["Y"], "linear")
    assert fit.status.failures == {1: "a term is not finite"}


def test_memory_does_not_grow_with_the_rows_times_the_levels():
    batch = block(6, n=10_000, levels=2000)
    tracemalloc.start()
    design = coded_design_of(["A", "G", "W"], batch)
    inference = Inference(batch, fit_glm(design, batch["Y"], "linear"), batch["Y"], "hc3")
    inference.error(inference.coefficient(1, "A", FitStatus()), FitStatus())
    separated = fit_glm(design, 1.0 * (batch["Y"] > 0), "logistic")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(separated.status.failures) == 3
    assert peak < 50 * batch["Y"].nbytes


ESTIMATORS = {
    "ols": "ols",
    "resampled ols": {"use": "ols", "resamples": 20},
    "regression": {"use": "regression", "family": "poisson", "estimand": "risk_ratio"},
    "ipw": "ipw",
    "partially_linear": "partially_linear",
    "g_computation": {"use": "g_computation", "pooled": True},
    "aipw": {"use": "aipw", "folds": 3},
    "lenient aipw": {"use": "aipw", "folds": 3, "on_separation": "warn", "clip": 0.01},
    "resampled tmle": {"use": "tmle", "resamples": 10},
}


@pytest.mark.parametrize("cluster", [None, "site"])
def test_studies_agree_with_those_on_indicators(cluster, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    g, w = rng.integers(LEVELS, size=3000), rng.normal(size=3000)
    a = rng.binomial(1, special.expit(w / 2))
    y = rng.binomial(1, special.expit((a + w - g / LEVELS) / 2))
    table = pd.DataFrame({"G": [f"g{code}" for code in g], "W": w, "A": a, "Y": y})
    generator = {"use": "bootstrap", "treatment": "A", "outcome": "Y"}
    if cluster:
        table["site"], generator["cluster"] = rng.integers(300, size=3000), cluster
    table.to_csv(tmp_path / "table.csv", index=False)
    generator |= {"data": str(tmp_path / "table.csv"), "estimands": {"ate": 0, "risk_ratio": 1}}
    spec = study(generator, ESTIMATORS, [20, 60] if cluster else [200, 600], 4)

    coded = run(spec).estimates.drop(columns="seconds")
    hold_as_codes_from(1000, monkeypatch)
    dense = run(spec).estimates.drop(columns="seconds")
    assert set(coded.estimator[coded.status == "ok"]) == set(ESTIMATORS)
    pd.testing.assert_frame_equal(coded, dense, rtol=1e-8, atol=1e-8)
