"""`autoregressive`, the default `causal_vae` and `saved`, and the pieces that they share."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import simstudy
from simstudy.testing import check_generator
from simstudy_plugins.generators.learned.distributions import Mixture
from simstudy_plugins.generators.learned.marginal import Marginal
from simstudy_plugins.generators.learned.relations import ForcingRule, find_forcing_rules
from simstudy_plugins.generators.learned.smoothing import smoothed_counts
from tests.studies import RUNNING, assert_mean, assert_same_rows, run, study

MODELS = ["autoregressive", "causal_vae"]


def messy(n=1200):
    """A table with categories, derived columns, a forced zero, heaps, gaps and a constant."""
    rng = np.random.default_rng(0)
    age = rng.integers(20, 80, n)
    smoker = rng.random(n) < 0.4
    city = rng.choice(list("abcdef"), n, p=[0.4, 0.3, 0.15, 0.1, 0.04, 0.01])
    height = rng.normal(1.7, 0.1, n).round(2)
    weight = (rng.lognormal(4.3, 0.2, n) + 9 * (city == "b")).round(1)
    treated = rng.random(n) < special.expit((age - 50) / 20)
    columns = {
        "age": age,
        "city": city,
        "region": np.where(np.isin(city, ["a", "c"]), "north", "south"),
        "smoker": smoker,
        "cigarettes": smoker * rng.choice([5, 10, 20, 20, 20, 23, 40], n),
        "height": height,
        "weight": weight,
        "bmi": (weight / height**2).round(2),
        "income": np.where(
            rng.random(n) < special.expit((age - 60) / 5),
            np.nan,
            rng.lognormal(10, 1, n) * (rng.random(n) < 0.7),
        ),
        "constant": 1.5,
        "A": np.where(treated, "Yes", "No"),
        "Y": rng.poisson(np.exp(0.5 * treated + age / 100)),
    }
    return pd.DataFrame(columns)


def learned(use, frame, **options):
    """A generator that trains on every row of `frame`."""
    roles = {"treatment": "A", "outcome": "Y"}
    return {"use": use, "data": frame, **roles, "holdout": 0, "refits": 1, **options}


@pytest.fixture(scope="module", params=MODELS)
def saved(request, tmp_path_factory):
    """Each model, fitted to the messy table and saved."""
    folder = tmp_path_factory.mktemp("saved")
    simstudy.save(study(learned(request.param, messy())), folder)
    return {"use": "saved", "path": folder}


def test_a_messy_table_keeps_its_types_rules_and_patterns(saved):
    real = messy()
    synthetic = simstudy.sample(study(saved), 20_000)
    assert synthetic.dtypes.equals(real.dtypes)
    assert set(synthetic.city) == set(real.city)
    assert (synthetic.region == np.where(synthetic.city.isin(["a", "c"]), "north", "south")).all()
    assert ((synthetic.cigarettes > 0) == synthetic.smoker).all()
    assert set(synthetic.cigarettes) == set(real.cigarettes)
    assert (synthetic.bmi - synthetic.weight / synthetic.height**2).abs().max() < 0.02
    assert (synthetic.weight == synthetic.weight.round(1)).all()
    assert (synthetic.constant == 1.5).all()
    assert synthetic.income.min() == synthetic.Y.min() == 0
    # As many fresh rows of the true law match a real one 0.12 times on average.
    assert len(synthetic.merge(real)) <= stats.poisson.isf(0.001, 0.12)

    def traits(rows):
        young = rows.age < 50
        lacks_income = rows.income.isna()
        return [
            rows.income.eq(0)[~lacks_income],
            lacks_income[young],
            lacks_income[~young],
            rows.cigarettes == 20,
            rows.A[young] == "Yes",
        ]

    for in_synthetic, in_real in zip(traits(synthetic), traits(real)):
        largest_se = np.sqrt(0.25 / len(in_real))
        assert abs(in_synthetic.mean() - in_real.mean()) < 4 * largest_se


def test_a_saved_generator_passes_the_checks_and_draws_as_its_source(saved):
    check_generator(saved)
    spec = study(saved, {"d": "difference_in_means"}, n=[7, 300])
    assert_same_rows(run(spec, workers=1).estimates, run(spec).estimates)


def test_the_residual_correlation_is_set_without_a_refit(tmp_path):
    frame = simstudy.sample({"generators": {"g": RUNNING}}, 500)
    spec = study(
        learned("autoregressive", frame, residual_correlation="$rho"), factors={"rho": [-0.8, 1]}
    )
    achieved = run(spec, tmp_path).adjustments.set_index(["rho", "property"]).achieved
    assert len(list((tmp_path / "generators").iterdir())) == 1
    for rho in (-0.8, 1):
        rows = simstudy.sample(spec, 20_000, complete=True, factors={"rho": rho}, results=tmp_path)
        assert rows.y0.corr(rows.y1) == pytest.approx(
            achieved[rho, "marginal_correlation"], abs=0.03
        )
    assert achieved[1, "marginal_correlation"] > achieved[-0.8, "marginal_correlation"]


def test_the_ate_is_near_the_efficient_estimate_on_the_training_rows():
    rows = simstudy.sample({"generators": {"g": RUNNING}}, 3000, complete=True)
    q1 = 0.5 * special.expit(-5 * (rows.W1 - 1)) + 0.5 * special.expit(rows.W3)
    q0 = 0.5 * special.expit(3 * (rows.W2 + 0.5)) + 0.5 * special.expit(rows.W3)
    g, a, y = rows.propensity, rows.A, rows.Y
    efficient = (q1 - q0 + a * (y - q1) / g - (1 - a) * (y - q0) / (1 - g)).mean()
    generator = learned("autoregressive", rows.iloc[:, :7], covariates_from="data")
    assert run(study(generator, replicates=1)).estimates.truth.item() == pytest.approx(
        efficient, abs=0.005
    )


def test_a_missing_outcome_is_deleted_after_the_truth_is_known():
    frame = messy(600)[["age", "A", "Y"]]
    frame = frame.assign(
        Y=(frame.Y > 2).astype(float).mask((frame.A == "Yes") & (frame.index % 2 == 0))
    )
    rows = simstudy.sample(study(learned("autoregressive", frame)), 5000, complete=True)
    assert rows.y1.notna().all()
    assert rows.Y[rows.A == "Yes"].isna().mean() == pytest.approx(0.5, abs=0.12)
    assert rows.Y[rows.A == "No"].isna().mean() < 0.05


def test_a_damaged_saved_generator_is_named(saved, tmp_path):
    for path in saved["path"].iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    arrays = tmp_path / "arrays.safetensors"
    arrays.write_bytes(arrays.read_bytes()[:-1])
    with pytest.raises(simstudy.InputError, match="is damaged"):
        run(study(saved | {"path": tmp_path}))


@given(st.integers(0, 10_000))
def test_a_mixtures_quantile_inverts_its_distribution(seed):
    rng = np.random.default_rng(seed)
    mixture = Mixture.of(rng.normal(size=(9, 1, 50)) * 2)
    normal = rng.normal(size=(1, 50)) * 1.5
    with np.errstate(all="ignore"):
        score = mixture.quantile(normal)
    cdf = (mixture.weights * stats.norm.cdf(score, mixture.locations, mixture.sds)).sum(axis=0)
    assert cdf == pytest.approx(stats.norm.cdf(normal), abs=1e-6)


@pytest.mark.parametrize("column", ["Y", "income", "weight", "smoker"])
def test_a_marginals_mean_is_that_of_its_draws(column):
    marginal = Marginal.of(messy()[column].to_numpy(float), smooth=True)
    normal = stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000)
    for location, sd in [(0, 1), (1.3, 0.2), (-0.7, 2)]:
        draws = marginal.value(location + sd * normal)
        assert marginal.mean(np.array(location), np.array(sd)) == pytest.approx(
            draws.mean(), abs=2e-3 * draws.std() + 1e-5
        )
    assert_mean(messy()[column].dropna(), marginal.mean(np.array(0.0), np.array(1.0)), errors=1)


def test_a_mixtures_draws_follow_its_distribution():
    rng = np.random.default_rng(0)
    mixture = Mixture.of(rng.normal(size=(9, 1, 1)))
    scores = mixture.draw(rng.random((1, 20_000)), rng.normal(size=(1, 20_000)))
    cdf = (mixture.weights * stats.norm.cdf(scores, mixture.locations, mixture.sds)).sum(axis=0)
    assert stats.kstest(cdf[0], "uniform").pvalue > 0.001


def test_smoothing_keeps_a_heap_and_evens_out_the_other_counts():
    counts = np.random.default_rng(0).poisson(20, 200)
    counts[100] = 500
    masses = smoothed_counts(np.arange(200.0), counts)
    assert masses.sum() == pytest.approx(counts.sum())
    assert masses[100] == pytest.approx(500)
    assert np.delete(masses, 100).std() < np.delete(counts, 100).std() / 2


def test_a_forcing_rule_is_found_only_where_there_is_one():
    table = messy()[["smoker", "age", "cigarettes"]].astype(float)
    rules = find_forcing_rules({name: table[name].to_numpy() for name in table})
    assert rules == {"smoker": [], "age": [], "cigarettes": [ForcingRule("smoker", 0, 0)]}


@pytest.mark.parametrize("roles", [{}, {"treatment": "A"}, {"outcome": "Y"}], ids=str)
def test_a_table_needs_neither_a_treatment_nor_an_outcome(roles):
    frame = messy(200)[["age", "A", "Y"]]
    generator = {"use": "autoregressive", "refits": 1, "data": frame, "steps": 10, **roles}
    rows = simstudy.sample(study(generator), 100)
    assert rows.dtypes.equals(frame.dtypes)
    assert rows.notna().all(axis=None)
