import numpy as np
import pytest
from scipy import special

from simstudy.data import Batch, Column, Schema
from simstudy_plugins.numerics import Design, design_of, fit_glm
from tests.studies import RUNNING, run, study


@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_resamples_solve_their_score_equations(family):
    rng = np.random.default_rng(0)
    x = rng.exponential(size=(3, 1, 200))
    y = 1.0 * (rng.random((1, 200)) < special.expit(x[0] - x[1]))
    copies = rng.multinomial(200, np.full(200, 1 / 200), size=50).astype(float)
    fit = fit_glm(Design.of_terms([x], (1, 200)), y, family, copies)
    residuals = copies * (y - fit.mean())
    assert not fit.status.failures
    assert residuals.sum(axis=1) == pytest.approx(0, abs=1e-8)
    assert residuals @ x[:, 0].T == pytest.approx(0, abs=1e-8)


def test_resamples_of_entropy_balancing_do_not_fail():
    estimators = {"balanced": {"use": "entropy_balancing", "resamples": 200}}
    rows = run(study(RUNNING, estimators, 500, 8)).estimates
    assert (rows.status + rows.warning == "ok").all()


def table():
    rng = np.random.default_rng(1)
    columns = {name: rng.normal(size=(2, 300)) for name in ("age", "dose", "noise")}
    columns["site"] = 1.0 * rng.integers(3, size=(2, 300))
    columns["twice_noise"] = 2 * columns["noise"]
    kinds = dict.fromkeys(columns, Column()) | {"site": Column("category", labels=("a", "b", "c"))}
    return Batch(Schema(kinds), columns), 1.0 * rng.integers(2, size=(2, 300))


@pytest.mark.parametrize("redundant", [[], ["twice_noise"]])
@pytest.mark.parametrize(
    ("response", "family", "cause"),
    [
        (lambda b, coin: 1.0 * (b["dose"] < 0.3), "logistic", '"dose" predicts'),
        (lambda b, coin: np.where(b["site"] == 2, 1, coin), "logistic", '"site[c]" predicts'),
        (lambda b, coin: 3 * coin * (b["site"] != 1), "poisson", '"site[b]" predicts'),
        (lambda b, coin: coin * (b["site"] != 0), "logistic", '"site[b]", "site[c]" together'),
        (lambda b, coin: 1.0 * (b["age"] * b["dose"] > 0), "logistic", '"age*dose" predicts'),
        (lambda b, coin: 1.0 * (b["age"] > b["dose"]), "logistic", '"age", "dose"'),
        (lambda b, coin: 0 * coin, "logistic", "the response is the same"),
    ],
)
def test_separation_names_its_terms(response, family, cause, redundant):
    batch, coin = table()
    design = design_of(["age", "dose", "noise", "site", ("age", "dose"), *redundant], batch)
    y = np.stack([coin[0], response(batch, coin)[1]])
    failures = fit_glm(design, y, family).status.failures
    assert list(failures) == [1]
    assert failures[1].startswith(f"separation: {cause}")
    assert fit_glm(design, y, family, lenient=True).status.warnings == failures


def test_separation_is_sought_among_the_rows_with_weight():
    batch, coin = table()
    weights = 1.0 * (batch["noise"] > 0)
    y = np.where(weights, batch["age"] > 0, coin)
    failures = fit_glm(design_of(["dose", "age"], batch), y, "logistic", weights).status.failures
    assert set(failures.values()) == {'separation: "age" predicts some responses perfectly'}


@pytest.mark.parametrize(("width", "n"), [(3, 20), (3, 200), (15, 400)])
@pytest.mark.parametrize(("replicates", "weightings"), [(2, 2), (1, 2)])
def test_gram_matrices_of_short_long_and_wide_designs(width, n, replicates, weightings):
    rng = np.random.default_rng(0)
    design = Design.of_terms([rng.normal(size=(width, replicates, n))], (replicates, n))
    weights, x = rng.random((weightings, n)), design.matrix
    expected = np.einsum("...in,...n,...jn->...ij", x, weights, x)
    np.testing.assert_allclose(design.weighted_gram(weights), expected, atol=1e-11)
    np.testing.assert_allclose(design.gram, x @ x.mT, atol=1e-11)
