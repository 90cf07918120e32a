"""The penalised regressions, against glmnet 5.0 (see glmnet.R) and their own score equations."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from simstudy_plugins.learners.elastic_net import ElasticNet, Lasso
from simstudy_plugins.numerics.compiled.penalised import fit_path
from tests.studies import RUNNING, run, study

GLMNET = json.loads(Path(__file__).with_name("glmnet.json").read_text())


def regression(n, p, is_binary):
    state, uniforms = 20100201, []
    for _ in range(n * (p + 1)):
        state = 16807 * state % 2147483647
        uniforms.append(state / 2147483647)
    z = special.ndtri(uniforms).reshape(p + 1, n).T.copy()
    x = z[:, :p] + 0.7 * z[:, :1]
    y = x[:, :3] @ [1, -0.8, 0.4] + 1.5 * z[:, p] - 0.5
    return x * np.arange(1, p + 1) + 3, 1.0 * (y > 0) if is_binary else 10 + 4 * y


@pytest.mark.parametrize("case", GLMNET, ids="{0[family]}-{0[alpha]}-p{0[p]}".format)
def test_fits_paths_and_cross_validation_are_glmnets(case):
    is_binary = case["family"] == "binomial"
    x, y = regression(case["n"], case["p"], is_binary)
    learner = ElasticNet(l1_share=case["alpha"], penalty=0.05)
    assert learner.coefficients(x, y, is_binary, 0) == pytest.approx(
        case["coefficients"], rel=1e-6, abs=1e-6
    )
    penalties, deviances = learner.cross_validate(x, y, is_binary, np.arange(len(y)) % 5)
    assert penalties[[-1, 0]] == pytest.approx(case["lambda_ends"], rel=1e-8)
    assert deviances[::10] == pytest.approx(case["every_tenth_cvm"], rel=2e-4)
    assert penalties[deviances.argmin()] == pytest.approx(case["lambda_min"], rel=1e-8)


@settings(deadline=None)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(3, 80),
    p=st.integers(1, 40),
    is_binary=st.booleans(),
    alpha=st.sampled_from([0.0, 0.3, 1.0]),
    penalty=st.sampled_from([1e-5, 1e-3, 0.05, 5.0]),
)
def test_awkward_data_solve_the_score_equations(seed, n, p, is_binary, alpha, penalty):
    rng = np.random.default_rng(seed)
    base = rng.standard_t(2, size=(n, p))
    rare = np.arange(n) == 0
    x = np.column_stack([base, base[:, 0], base.sum(axis=1), rare, np.full(n, 0.1)])
    y = base[:, 0] + rng.choice([0, 1]) * rng.normal(size=n)
    if is_binary:
        y = 1.0 * (y > np.quantile(y, rng.choice([0.5, 0.95])))

    learner = ElasticNet(l1_share=alpha, penalty=penalty)
    residual = y - learner.fit(x, y, is_binary, 0)(x)
    *slopes, of_constant = learner.coefficients(x, y, is_binary, 0)[1:]
    sd, s = x[:, :-1].std(axis=0), 1 if is_binary else y.std()
    b = slopes * sd
    score = residual @ x[:, :-1] / sd / n - penalty * (1 - alpha) * b / s
    assert of_constant == 0
    assert residual.mean() == pytest.approx(0, abs=1e-8)
    assert score[b != 0] == pytest.approx(alpha * penalty * np.sign(b[b != 0]), abs=1e-8)
    assert (abs(score) <= alpha * penalty + 1e-8).all()
    assert np.isfinite(ElasticNet(l1_share=alpha).coefficients(x, y, is_binary, seed)).all()


def test_a_lasso_that_keeps_no_term_is_the_mean():
    def ipw(model):
        return {"use": "ipw", "normalize": False, "folds": 1, "propensity_model": model}

    estimators = {"mean": ipw("mean"), "lasso": ipw({"use": "lasso", "penalty": 1})}
    rows = run(study(RUNNING, estimators, 300, 10)).estimates
    mean, lasso = (rows.estimate[rows.estimator == name].to_numpy() for name in estimators)
    assert lasso == pytest.approx(mean, abs=1e-12)


def test_a_term_that_is_not_finite_is_an_error():
    x = np.array([[1.0], [np.inf], [2.0], [0.0]])
    with pytest.raises(ValueError, match="not finite"):
        Lasso().fit(x, np.arange(4.0), False, 0)


def test_numba_is_imported_only_to_fit_and_needs_no_cache(tmp_path):
    program = """
import sys
import simstudy_plugins.learners.super_learner, simstudy_plugins.learners.elastic_net
assert "numba" not in sys.modules
from simstudy_plugins.numerics.compiled.families import inverse_link
assert inverse_link(0.0, True) == 0.5
assert inverse_link.stats.cache_path is None
"""
    (tmp_path / "file").touch()
    nowhere_to_write = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
    }
    subprocess.run([sys.executable, "-c", program], env=os.environ | nowhere_to_write, check=True)


@pytest.mark.parametrize("n", [8, 200])
def test_seventy_powers_of_one_column_can_be_fitted(n):
    rng = np.random.default_rng(0)
    for _ in range(10):
        x = rng.random((n, 1)) ** np.arange(1, 71)
        assert Lasso(penalty=1e-6).fit(x, x[:, 0], False, 0)(x) == pytest.approx(x[:, 0], abs=1e-4)


@settings(deadline=None, max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(6, 60),
    p=st.integers(1, 90),
    is_binary=st.booleans(),
    shared=st.sampled_from([0, 1, 30]),
    length=st.sampled_from([5, 12, 100]),
)
def test_a_ridge_path_solves_the_score_equations(seed, n, p, is_binary, shared, length):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + shared * rng.normal(size=(n, 1))
    y = x[:, 0] + rng.choice([0, 1]) * rng.normal(size=n)
    if is_binary:
        y = 1.0 * (y > np.median(y))
    penalties, coefficients = fit_path(x, y, is_binary, 0.0, length)

    linear = coefficients[1:, :1] + coefficients[1:, 1:] @ x.T
    residuals = y - (special.expit(linear) if is_binary else linear)
    sd, s = x.std(axis=0), 1 if is_binary else y.std()
    score = residuals @ (x - x.mean(axis=0)) / sd / n
    error = score - penalties[1:, None] * coefficients[1:, 1:] * sd / s
    # With more terms than rows, the solver's tolerance of 1e-4 holds on other axes.
    allowed = 1e-4 * np.linalg.norm(score, axis=1) if is_binary else 1e-9 * s
    assert (abs(error).max(axis=1) <= allowed).all()


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("p", [1, 20])
def test_ridge_on_constant_terms_is_the_mean(p, is_binary):
    x, y = np.ones((10, p)), np.arange(10.0) % 2
    assert ElasticNet(l1_share=0).fit(x, y, is_binary, 0)(x) == pytest.approx(0.5)


def test_a_change_to_a_called_file_is_compiled_again(tmp_path):
    header = "from simstudy_plugins.numerics.compiled.jit import compiled\n"
    calls = "from inner import inner\n@compiled\ndef outer():\n    return inner()\n"
    (tmp_path / "outer.py").write_text(header + calls)
    for number in (1, 22):
        (tmp_path / "inner.py").write_text(
            f"{header}@compiled\ndef inner():\n    return {number}\n"
        )
        program = f"from outer import outer; assert outer() == {number}"
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.parametrize("alpha", [0.0, 0.3, 1.0])
@pytest.mark.parametrize(("n", "p"), [(300, 600), (600, 250)])
def test_hundreds_of_active_terms_solve_the_score_equations(n, p, alpha):
    rng = np.random.default_rng(0)
    x = rng.standard_t(3, size=(n, p)) + rng.normal(size=(n, 1))
    y = 1.0 * (x[:, 0] + 3 * rng.normal(size=n) > 0)
    penalty = 1e-4
    coefficients = ElasticNet(l1_share=alpha, penalty=penalty).coefficients(x, y, True, 0)
    b = coefficients[1:] * x.std(axis=0)
    residual = y - special.expit(coefficients[0] + x @ coefficients[1:])
    score = residual @ x / x.std(axis=0) / n - penalty * (1 - alpha) * b
    assert np.count_nonzero(b) > 100
    assert score[b != 0] == pytest.approx(alpha * penalty * np.sign(b[b != 0]), abs=1e-8)
    assert (abs(score) <= alpha * penalty + 1e-8).all()
