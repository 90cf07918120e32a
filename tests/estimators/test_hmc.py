import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import simstudy
from simstudy.expressions import Expression
from simstudy.interfaces import Batch, Column, Request, Schema, Streams
from simstudy_plugins.bayes.hmc import Hmc
from simstudy_plugins.bayes.mixing import mixing
from simstudy_plugins.bayes.model import Model
from tests.studies import assert_near, assert_same_rows, law, measure, on_table, run, study

COUNTS = pd.DataFrame({"count": [1, 0, 3, 2, 1]})
GAMMA = {"priors": {"rate": "gamma(2, rate=1)"}, "likelihood": {"count": "poisson(rate)"}}
#: Rubin (1981).
SCHOOLS = pd.DataFrame(
    {"y": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [15, 10, 16, 11, 9, 11, 10, 18]}
)
HIERARCHY = {
    "priors": {"mu": "normal(0, 5)", "tau": "half_cauchy(5)", "z": "normal(0, 1, size=8)"},
    "likelihood": {"y": "normal(mu + tau * z[row], sigma)"},
}


def rows_of(frame, **options):
    return on_table(frame, {"hmc": {"use": "hmc", **options}}).set_index("estimand")


def fit(frame, **options):
    rows = rows_of(frame, **options)
    assert (rows.status == "ok").all(), rows.message.tolist()
    return rows


def assert_moments(rows, mean, sd, kurtosis=3):
    """Within four Monte Carlo errors, by the rows' own effective size."""
    error = 4 / np.sqrt(rows.effective_size.iloc[0])
    assert ((rows.estimate - mean) / sd).abs().max() < error
    assert (rows.se / sd - 1).abs().max() < error * np.sqrt(kurtosis - 1) / 2


def test_a_gamma_posterior_in_any_representation():
    posterior = stats.gamma(9, scale=1 / 6)
    rows = fit(COUNTS, **GAMMA, representation={"rate": "identity"})
    assert_moments(rows, posterior.mean(), posterior.std(), kurtosis=3 + 6 / 9)
    row = rows.iloc[0]
    error = 4 * np.sqrt(0.025 * 0.975 / row.effective_size)
    assert posterior.cdf([row.lower, row.upper]) == pytest.approx([0.025, 0.975], abs=error)
    assert (row.r_hat < 1.01, row.effective_size > 2000, row.divergences) == (True, True, 0)


def test_a_regression_with_unknown_variance_on_collinear_columns_of_any_scale():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(25, 12)) + 20 * rng.normal(size=(25, 1))) * np.logspace(-3, 3, 12)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=rng.normal(size=25))
    rows = fit(
        frame,
        priors={"b": "flat(size=12)", "log_sd": "flat()"},
        likelihood={"y": f"normal(dot([{', '.join(frame.columns[:-1])}], b), exp(log_sd))"},
    )
    b, (squares,), *_ = np.linalg.lstsq(x, frame.y, rcond=1e-15)
    df = 25 - 12  # The coefficients' posterior is Student's.
    sd = np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * squares / (df - 2))
    assert_moments(rows[:12], b, sd, kurtosis=3 + 6 / (df - 4))


def test_eight_schools_against_an_integral_over_tau():
    """Given tau, mu is normal."""
    tau = np.exp(np.linspace(-12, 7, 4000))
    precisions = 1 / (SCHOOLS.sigma.to_numpy() ** 2 + tau[:, None] ** 2)
    variance, total = 1 / (precisions.sum(axis=1) + 1 / 25), precisions @ SCHOOLS.y.to_numpy()
    weights = np.exp((variance * total**2 - precisions @ SCHOOLS.y.to_numpy() ** 2) / 2)
    weights *= np.sqrt(variance * precisions.prod(axis=1)) * stats.halfcauchy(0, 5).pdf(tau) * tau
    weights /= weights.sum()
    mean = np.array([variance * total, np.log(tau)]) @ weights
    square = np.array([variance + (variance * total) ** 2, np.log(tau) ** 2]) @ weights
    rows = fit(SCHOOLS, **HIERARCHY, expectations={"mu": "mu", "log_tau": "log(tau)"})
    assert_moments(rows, mean, np.sqrt(square - mean**2), kurtosis=7)


@pytest.mark.parametrize("name", ["eight_schools", "kidiq"])
def test_the_reference_posteriors(reference_data, name):
    stored = json.loads((reference_data / f"posteriors/{name}.json").read_text())
    frame = pd.DataFrame({k: x for k, x in stored["data"].items() if isinstance(x, list)})
    effects = {f"theta_{j}": f"mu + tau * z[{j}]" for j in range(8)}
    models = {
        "eight_schools": HIERARCHY | {"expectations": effects | {"mu": "mu", "tau": "tau"}},
        "kidiq": {
            "priors": {"beta": "flat(size=2)", "sigma": "half_cauchy(2.5)"},
            "likelihood": {"kid_score": "normal(beta[0] + beta[1] * mom_iq, sigma)"},
        },
    }
    rows = fit(frame, **models[name])
    mean, sd = np.array([[x["mean"], x["sd"]] for x in stored["reference"].values()]).T
    assert (abs(rows.estimate - mean) < 0.1 * sd).all()
    assert (abs(rows.se - sd) < 0.1 * sd).all()


def test_a_users_log_density():
    def poisson(parameters, data):
        return (data["count"] * torch.log(parameters["rate"]) - parameters["rate"]).sum()

    rows = fit(COUNTS, priors=GAMMA["priors"], log_density=poisson, draws=100)
    assert_moments(rows, 9 / 6, 3 / 6, kurtosis=3 + 6 / 9)


def test_it_needs_no_regular_mode():
    """The posterior is proportional to exp(-2 |a|)."""
    model = {"priors": {"a": "flat()"}, "likelihood": {"y": "exponential(rate=exp(-abs(a)))"}}
    assert_moments(fit(pd.DataFrame({"y": [0.0, 0.0]}), **model), 0, np.sqrt(2) / 2, kurtosis=6)


@pytest.mark.parametrize(
    ("frame", "model", "message"),
    [
        (
            pd.DataFrame({"y": [3.5, 4.5] * 20}),
            {"priors": {"a": "normal(0, 3)"}, "likelihood": {"y": "normal(a**2, 1)"}},
            "not mixed: R-hat is over 1.05",
        ),
        (
            COUNTS,
            {"priors": {"a": "flat()", "b": "flat()"}, "likelihood": {"count": "normal(a + b, 1)"}},
            "not mixed|diverged",
        ),
        (
            COUNTS,
            {"priors": {"top": "half_normal(5)"}, "likelihood": {"count": "uniform(0, 3 * top)"}},
            "diverged",
        ),
        (
            COUNTS,
            {"priors": {"top": "uniform(0, 1)"}, "likelihood": {"count": "uniform(0, top)"}},
            "density is 0",
        ),
        (COUNTS, GAMMA | {"draws": 20, "chains": 1}, "not mixed"),
    ],
)
def test_chains_that_cannot_be_trusted_fail_with_the_cause(frame, model, message):
    rows = rows_of(frame, **{"draws": 50} | model)
    assert (rows.status == "error").all()
    assert rows.message.str.contains(message).all()


@pytest.mark.parametrize("chains", [1, 6])
def test_a_replicate_fails_alone_and_has_the_same_bits_in_any_block(chains):
    """The second data set has two modes, and the third a value that cannot be."""
    rng = np.random.default_rng(0)
    columns = {"y": rng.normal(size=(5, 30)), "w": rng.normal(size=(5, 30)), "d": np.ones((5, 30))}
    columns["y"][1] += 9
    columns["d"][2, 0] = 2
    batch = Batch(Schema(dict.fromkeys(columns, Column())), columns, Streams().over(range(5)))
    priors = {"a": "normal(0, 3)", "s": "half_normal(1)", "b": "normal(0, 1, size=8)"}
    likelihood = {"y": "normal(a**2 + b[0] * w, s)", "d": "bernoulli(expit(sum(b) * w))"}
    model = Model(
        priors={name: Expression(text) for name, text in priors.items()},
        likelihood={name: Expression(text) for name, text in likelihood.items()},
    )

    @np.errstate(all="ignore")
    def estimates(block):
        hmc = Hmc(model=model, chains=chains, draws=150)
        return hmc.fit(block, Request((), streams=block.streams))["a"]

    together, alone = estimates(batch), estimates(batch.take([3]))
    assert (alone.value[0], alone.se[0]) == (together.value[3], together.se[3])
    assert "cannot give" in together.status.failures[2]
    if chains > 1:
        assert together.status.failures.keys() == {1, 2}
        assert "R-hat" in together.status.failures[1]


@pytest.fixture(scope="module")
def calibration_study():
    priors = {"b": "normal(0, 1.5, size=4)"}
    likelihood = {"Y": "bernoulli(expit(dot(X, b)))"}
    generator = law(
        {"X": "mvnormal(4)", **likelihood}, per_replicate=priors, estimands={"b0": "b[0]"}
    )
    model = {"priors": priors, "likelihood": likelihood, "expectations": {"b0": "b[0]"}}
    estimators = {
        "hmc": {"use": "hmc", **model, "draws": 200},
        "mean_field": {"use": "variational", **model, "importance_draws": 16},
    }
    return study(generator, estimators, n=8, replicates=200, reference="hmc")


def test_it_is_calibrated_and_is_a_reference_past_three_parameters(calibration_study):
    results = run(calibration_study)
    assert (results.estimates.status == "ok").all()
    assert_near(measure(results, "coverage", estimator="hmc"), 0.95)
    assert_near(measure(results, "calibration_shift", estimator="hmc"), 0)
    assert_near(measure(results, "calibration_spread", estimator="hmc"), 1)
    assert measure(results, "calibration_p_value", estimator="hmc").value > 0.001
    assert measure(results, "spread_error", estimator="mean_field").value < -0.03


def test_it_agrees_with_quadrature_on_skewed_posteriors():
    priors, likelihood = (
        {"a": "gamma(2, rate=1)", "b": "normal(0, 1)"},
        {"Y": "poisson(a * exp(b * W))"},
    )
    generator = law({"W": "normal(0, 1)", **likelihood}, per_replicate=priors)
    model = {"priors": priors, "likelihood": likelihood, "estimand": "a"}
    estimators = {
        "hmc": {"use": "hmc", **model, "draws": 200},
        "exact": {"use": "quadrature", **model},
    }
    results = run(study(generator, estimators, n=3, replicates=60, reference="exact"))
    assert_near(measure(results, "mean_error", estimator="hmc"), 0)
    assert_near(measure(results, "spread_error", estimator="hmc"), 0)


def test_rows_do_not_depend_on_the_workers(calibration_study):
    spec = calibration_study | {"estimators": {"hmc": calibration_study["estimators"]["hmc"]}}
    rows = run(spec, replicates=6).estimates
    assert_same_rows(run(spec, replicates=3, workers=2).estimates, rows[rows.replicate <= 3])


def test_draws_that_would_not_fit_in_memory_are_refused():
    with pytest.raises(simstudy.InputError, match="ask for fewer"):
        rows_of(COUNTS, **GAMMA, draws=1_000_000, chains=1000)


def autoregressive(correlation, shape=(4, 301)):
    noise = np.random.default_rng(3).normal(size=shape)
    draws = np.zeros(shape)
    for t in range(shape[1]):
        draws[:, t] = correlation * draws[:, t - 1] + noise[:, t]
    return draws


FIRST_CHAIN = np.array([[1], [0], [0], [0]])


@pytest.mark.parametrize(
    ("draws", "r_hat", "effective_size"),
    [
        (autoregressive(0.6), 1.0047290747, 334.23),
        (autoregressive(-0.4), 0.9978813210, 1203.54),
        (autoregressive(0.6) + FIRST_CHAIN, 1.0787326721, 43.81),
        (autoregressive(0.6) / (1 + 2 * FIRST_CHAIN), 1.1085609500, 334.71),
        (autoregressive(0.6) + np.linspace(0, 2, 301), 1.1010379573, 29.06),
        (np.round(autoregressive(0.6) ** 3), 1.0057175967, 354.01),
    ],
)
def test_mixing_agrees_with_arviz(draws, r_hat, effective_size):
    """ArviZ 0.23.4's values. It treats the last lags of its sum a little differently."""
    assert mixing(draws).r_hat == pytest.approx(r_hat, abs=1e-9)
    assert mixing(draws).effective_size == pytest.approx(effective_size, rel=0.02)


def test_the_effective_size_of_an_autoregression():
    draws = autoregressive(0.8, (8, 10_000))
    assert mixing(draws).effective_size == pytest.approx(draws.size * 0.2 / 1.8, rel=0.1)


@given(st.integers(0, 1000))
def test_the_effective_size_ignores_the_scale_and_the_chains_order(seed):
    draws = np.random.default_rng(seed).normal(size=(3, 40)).cumsum(axis=1)
    expected = mixing(draws).effective_size
    assert mixing(np.exp(draws[::-1])).effective_size == pytest.approx(expected)
