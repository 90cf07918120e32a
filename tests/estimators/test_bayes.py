import json

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import simstudy
from simstudy.expressions import NUMPY
from simstudy_plugins.bayes import modes, pareto
from simstudy_plugins.bayes.ascent import maximise
from simstudy_plugins.bayes.parameters import Parameter
from simstudy_plugins.bayes.points import whitened_points
from tests.studies import ROOT, assert_near, assert_same_rows, law, measure, on_table, run, study

COUNTS = pd.DataFrame({"count": [1, 0, 3, 2, 1]})
A, B = 2 + 7, 1 + 5
GAMMA = {"priors": {"rate": "gamma(2, rate=1)"}, "likelihood": {"count": "poisson(rate)"}}
AS_IS = {"representation": {"rate": "identity"}}


def fit(frame, use, **options):
    rows = on_table(frame, {use: {"use": use, **options}}).set_index("estimand")
    assert (rows.status == "ok").all(), rows.message.tolist()
    return rows


def test_a_mode_depends_on_the_representation_and_has_no_spread():
    assert fit(COUNTS, "modal", **GAMMA, **AS_IS).estimate.item() == pytest.approx(
        (A - 1) / B, abs=1e-9
    )
    row = fit(COUNTS, "modal", **GAMMA).iloc[0]
    assert row.estimate == pytest.approx(A / B, abs=1e-9)
    assert row[["se", "lower", "upper", "p_value"]].isna().all()


def test_laplace_on_a_gamma_posterior():
    wanted = {"rate": "rate", "square": "rate**2", "log": "log(rate)", "tail": "rate > 2"}
    rows = fit(COUNTS, "laplace", **GAMMA, expectations=wanted)
    q = stats.lognorm(A**-0.5, scale=A / B)
    expected = [A / B * np.exp(1 / (2 * A)), q.moment(2), np.log(A / B)]
    assert rows.estimate[:3].tolist() == pytest.approx(expected, abs=1e-7)
    assert rows.estimate["tail"] == pytest.approx(q.sf(2), abs=3e-4)
    assert rows.loc["rate", ["se", "lower", "upper"]].tolist() == pytest.approx(
        [q.std(), *q.interval(0.95)]
    )
    as_is = fit(COUNTS, "laplace", **GAMMA, **AS_IS).iloc[0]
    assert (as_is.estimate, as_is.se) == pytest.approx(((A - 1) / B, np.sqrt(A - 1) / B), abs=1e-7)


def test_quadrature_and_importance_weights_recover_the_posterior():
    posterior = stats.gamma(A, scale=1 / B)
    expected = [posterior.mean(), posterior.std(), *posterior.interval(0.95)]
    columns = ["estimate", "se", "lower", "upper"]
    row = fit(COUNTS, "quadrature", **GAMMA, **AS_IS).iloc[0][columns].tolist()
    assert row[:2] == pytest.approx(expected[:2], abs=1e-9)
    assert row == pytest.approx(expected, abs=1e-4)
    assert fit(COUNTS, "laplace", **GAMMA, correct=True).iloc[0][columns].tolist() == pytest.approx(
        expected, abs=0.01
    )


def test_the_two_divergences_on_a_gamma_posterior():
    wanted = {"expectations": {"rate": "rate", "log": "log(rate)"}}
    rows = fit(COUNTS, "variational", **GAMMA, **wanted)
    assert (rows.estimate["rate"], rows.se["log"] ** 2) == pytest.approx((A / B, 1 / A), abs=1e-4)
    row = fit(COUNTS, "variational", **GAMMA, **wanted, divergence="forward_kl").loc["log"]
    expected = special.digamma(A) - np.log(B), float(special.polygamma(1, A))
    assert (row.estimate, row.se**2) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("size", [2, 12])
def test_a_gaussian_posterior(size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, size)) + rng.normal(size=(30, 1))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=rng.normal(size=30))
    model = {
        "priors": {"b": f"normal(0, 2, size={size})"},
        "likelihood": {"y": f"normal(dot([{', '.join(frame.columns[:-1])}], b), 1)"},
    }
    precision = x.T @ x + np.eye(size) / 4
    mean, sd = np.linalg.solve(precision, x.T @ frame.y), np.sqrt(np.diag(np.linalg.inv(precision)))
    for use, options, spread in [
        ("laplace", {}, sd),
        ("variational", {"family": "full_rank"}, sd),
        ("variational", {}, np.diag(precision) ** -0.5),
        ("variational", {"divergence": "forward_kl"}, sd),
    ]:
        rows = fit(frame, use, **model, **options)
        assert rows.estimate.tolist() == pytest.approx(mean, abs=1e-8)
        assert rows.se.tolist() == pytest.approx(spread, abs=1e-7)


@pytest.mark.parametrize("family", ["mean_field", "full_rank"])
def test_variational_fits_of_eight_schools_converge_and_are_the_same_in_any_block(family):
    spec = yaml.safe_load((ROOT / "studies/eight_schools.yaml").read_text())
    spec["estimators"] = {family: spec["estimators"][family] | {"importance_draws": 64}}
    spec |= {"reference": family}
    rows = run(spec, replicates=100).estimates
    assert (rows.status == "ok").all()
    assert rows.truth[rows.estimand == "log_tau"].max() > 5  # Such a posterior is a narrow ridge.
    assert_same_rows(run(spec, replicates=7).estimates, rows[rows.replicate <= 7])


def test_a_users_log_density():
    def poisson(parameters, data):
        rate = parameters["rate"]
        return (data["count"] * torch.log(rate) - rate).sum()

    own = fit(COUNTS, "variational", priors=GAMMA["priors"], log_density=poisson)
    assert own.estimate.item() == pytest.approx(fit(COUNTS, "variational", **GAMMA).estimate.item())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            {
                "priors": {"rate": "exponential(rate=1)"},
                "likelihood": {"zero": "poisson(rate)"},
                **AS_IS,
            },
            "boundary",
        ),
        (
            {
                "priors": {"rate": "gamma(.5, rate=1)"},
                "likelihood": {"zero": "poisson(rate)"},
                **AS_IS,
            },
            "boundary",
        ),
        (
            {"priors": {"a": "flat()", "b": "flat()"}, "likelihood": {"count": "normal(a + b, 1)"}},
            "indefinite",
        ),
        ({"priors": {"a": "flat()"}, "likelihood": {"zero": "bernoulli(expit(a))"}}, "converge"),
        ({"priors": {"p": "beta(1, 1)"}, "likelihood": {"count": "bernoulli(p)"}}, "cannot give"),
    ],
)
def test_failures_say_why(model, message):
    rows = on_table(COUNTS.assign(zero=0), {"laplace": {"use": "laplace", **model}})
    assert (rows.status == "error").all()
    assert rows.message.str.contains(message).all()


def test_starts_find_both_optima_and_forward_kl_covers_them():
    model = {"priors": {"a": "normal(0, 3)"}, "likelihood": {"y": "normal(a**2, 1)"}, "starts": 6}
    frame = pd.DataFrame({"y": [3.5, 4.5] * 20})
    reverse = fit(frame, "variational", **model).iloc[0]
    assert (reverse.optima, reverse.optimum_1) == pytest.approx((2, -reverse.optimum_2), abs=1e-5)
    forward = fit(frame, "variational", **model, divergence="forward_kl")
    exact = fit(frame, "quadrature", **model)
    assert forward.se.item() == pytest.approx(exact.se.item(), rel=1e-3)
    assert exact.estimate.item() == pytest.approx(0, abs=1e-8)
    assert reverse.se < exact.se.item() / 5


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_k_hat_estimates_a_pareto_tail(shape):
    weights = stats.genpareto(shape).rvs((200, 4000), random_state=0)
    assert pareto.smooth(np.log(weights))[1].mean() == pytest.approx(shape, abs=0.04)


def test_kidiq(reference_data):
    stored = json.loads((reference_data / "posteriors/kidiq.json").read_text())
    frame = pd.DataFrame({name: stored["data"][name] for name in ("kid_score", "mom_iq")})
    model = {
        "priors": {"beta": "flat(size=2)", "sigma": "half_cauchy(2.5)"},
        "likelihood": {"kid_score": "normal(beta[0] + beta[1] * mom_iq, sigma)"},
    }
    mean, sd = np.array([[x["mean"], x["sd"]] for x in stored["reference"].values()]).T
    for rows in (
        fit(frame, "laplace", **model),
        fit(frame, "variational", **model, family="full_rank"),
    ):
        assert (abs(rows.estimate - mean) < 0.15 * sd).all()
        assert (rows.pareto_k < 0.7).all()
    narrow = fit(frame, "variational", **model).iloc[0]
    assert narrow.se < sd[0] / 5
    assert narrow.pareto_k > 0.7
    assert "unreliable" in narrow.warning
    exact = [[x["mean"], x["sd"]] for x in stored["quadrature"]["moments"].values()]
    assert fit(frame, "quadrature", **model)[["estimate", "se"]].to_numpy() == pytest.approx(
        np.array(exact), rel=1e-6
    )


def test_calibration_passes_the_exact_posterior_and_fails_a_poor_one():
    generator = law({"count": "poisson(rate)"}, per_replicate={"rate": "gamma(2, rate=1)"})
    estimators = {
        "exact": {"use": "quadrature", **GAMMA},
        "poor": {"use": "laplace", **GAMMA, **AS_IS},
    }
    results = run(study(generator, estimators, n=1, replicates=1000, reference="exact"))
    assert_near(measure(results, "calibration_shift", estimator="exact"), 0)
    assert_near(measure(results, "calibration_spread", estimator="exact"), 1)
    assert measure(results, "calibration_p_value", estimator="exact").value > 0.001
    assert measure(results, "calibration_p_value", estimator="poor").value < 0.001
    shape = 2 + np.arange(200)
    chances = stats.nbinom.pmf(np.arange(200), 2, 0.5)
    assert_near(measure(results, "mean_error", estimator="poor"), chances @ -(shape**-0.5))
    assert_near(
        measure(results, "spread_error", estimator="poor"), chances @ np.sqrt(1 - 1 / shape) - 1
    )


def test_bayesian_g_computation_is_near_the_frequentist_one_in_any_block():
    generator = law(
        {"W": "normal(0, 1)", "A": "bernoulli(expit(W))", "Y": "bernoulli(expit(A + W))"}
    )
    model = {
        "priors": {"b": "normal(0, 10, size=3)"},
        "likelihood": {"Y": "bernoulli(expit(dot(b, [1, A, W])))"},
        "estimand": "ate",
    }
    estimators = {name: {"use": name, **model} for name in ("modal", "laplace")}
    estimators |= {
        "vi": {"use": "variational", "family": "full_rank", **model},
        "g": {"use": "g_computation", "pooled": True},
    }
    rows = run(study(generator, estimators, n=1000, replicates=12)).estimates
    wide = rows.pivot(index="replicate", columns="estimator")
    assert (wide.estimate.sub(wide.estimate.g, axis=0).abs().max(axis=1) < 0.05 * wide.se.g).all()
    assert wide.se.laplace.tolist() == pytest.approx(wide.se.g.tolist(), rel=0.1)
    assert_same_rows(
        run(study(generator, estimators, n=1000, replicates=3)).estimates, rows[rows.replicate <= 3]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"priors": {"rate": "poisson(3)"}}, "continuous"),
        ({"likelihood": {"counts": "poisson(rate)"}}, 'did you mean "count"'),
        ({"likelihood": {"count": "rate + 1"}}, "one distribution"),
        ({"expectations": {"x": "rate * count"}}, "one number"),
        ({"priors": {"rate": "gamma(2, rate=1, size=4)"}}, "at most 3"),
        ({"estimand": "ratte"}, 'no "ratte".*did you mean "rate"'),
    ],
)
def test_bad_models_are_refused(change, message):
    with pytest.raises(simstudy.InputError, match=message):
        fit(COUNTS, "quadrature", **GAMMA | change)


@pytest.mark.parametrize("outcome", ["bernoulli(expit({}))", "poisson(exp({}))"])
def test_a_predictor_as_a_matrix_product_agrees_with_one_for_each_row(outcome):
    frame = simstudy.sample(study(law({"W": "normal(0, 1)", "Y": outcome.format("W / 2")})), 60)
    priors = {"a": "flat()", "b": "normal([1, 0], 2)"}
    linear = "a - dot(b, [W, W**2]) / 2 + W"
    for use in ("laplace", "variational"):
        as_product, by_row = (
            fit(frame, use, priors=priors, likelihood={"Y": outcome.format(text)})[
                ["estimate", "se", "pareto_k"]
            ].to_numpy()
            for text in (linear, "a - max(dot(b, [W, W**2]), -inf) / 2 + W")
        )
        assert as_product == pytest.approx(by_row, abs=1e-6)


@pytest.fixture(scope="module")
def trial():
    variables = {"W": "normal(0, 1)", "A": "bernoulli(expit(W))", "Y": "normal(3 + A + A * W, 1)"}
    return simstudy.sample(study(law(variables)), 80)


INTERACTION = {
    "priors": {"b": "flat(size=4)"},
    "likelihood": {"Y": "normal(dot(b, [1, A, W, A * W]), 1)"},
}


@pytest.mark.parametrize("estimand", ["ate", "att", "conditional_ate", "mean_control"])
def test_g_computation_matches_its_closed_form_in_a_linear_model(trial, estimand):
    def design(a):
        return np.column_stack([np.ones(len(trial)), a, trial.W, a * trial.W])

    x, ones = design(trial.A), np.ones(len(trial))
    covariance = np.linalg.inv(x.T @ x)
    b = covariance @ x.T @ trial.Y
    rows = design(0 * ones) if estimand == "mean_control" else design(ones) - design(0 * ones)
    if estimand == "att":
        rows = rows[trial.A == 1]
    average = rows.mean(axis=0)
    variance = average @ covariance @ average
    if estimand != "conditional_ate":  # The Bayesian bootstrap's variance, averaged over b.
        spread = np.cov(rows.T, ddof=0)
        variance += np.sum(spread * (covariance + np.outer(b, b))) / (len(rows) + 1)

    mode = fit(trial, "modal", **INTERACTION, estimand=estimand).estimate.item()
    assert mode == pytest.approx(average @ b, abs=1e-9)
    # The bootstrap's 512 fixed draws have a chance correlation of about 0.04 with the posterior's.
    row = fit(trial, "laplace", **INTERACTION, estimand=estimand).iloc[0]
    assert row.se == pytest.approx(np.sqrt(variance), rel=0.06)


def test_a_causal_estimand_is_known_by_its_meaning_and_not_by_its_name(trial):
    def estimate(**options):
        return fit(trial, "modal", **INTERACTION | options).estimate.to_dict()

    att = estimate(estimand="att")["att"]
    assert estimate(estimand={"effect": "att"}) == {"effect": att}
    assert estimate(estimand={"b[0]": "att"}) == {"b[0]": att}
    assert estimate(expectations={"ate": "b[1]"}) == {"ate": estimate()["b[1]"]}


def test_an_estimand_that_the_outcome_model_cannot_give_is_refused(trial):
    one_parameter = {"priors": {"b": "flat()"}, "likelihood": {"Y": "normal(b * A, 1)"}}
    with pytest.raises(simstudy.InputError, match='cannot estimate "ato"'):
        fit(trial, "laplace", **one_parameter, estimand="ato")
    with pytest.raises(simstudy.InputError, match="two values"):
        fit(trial.assign(A=trial.A + trial.W), "laplace", **one_parameter, estimand="att")


def test_estimators_share_the_modes_of_the_same_model_only(monkeypatch):
    searches, newton = [], modes._newton

    def counted(posterior, *arguments):
        searches.append(posterior.model.priors["rate"].text)
        return newton(posterior, *arguments)

    monkeypatch.setattr(modes, "_newton", counted)
    estimators = {use: {"use": use, **GAMMA} for use in ("variational", "modal", "laplace")}
    estimators["other"] = {"use": "modal", **GAMMA, "priors": {"rate": "gamma(3, rate=1)"}}
    rows = on_table(COUNTS, estimators)
    assert searches == ["gamma(2, rate=1)", "gamma(3, rate=1)"]
    assert rows.estimate[["modal", "other"]].tolist() == pytest.approx([A / B, (A + 1) / B])


@given(st.sampled_from(["log", "logit"]), st.floats(-3, 3), st.floats(0.1, 5), st.floats(-5, 5))
def test_a_representation_has_its_inverse_and_its_jacobian(representation, low, length, x):
    high = low + length if representation == "logit" else np.inf
    parameter, x = Parameter("p", slice(0, 1), False, low, high, representation), np.array(x)
    assert parameter.coordinates_of(parameter.value_at(x)) == pytest.approx(x, abs=1e-9)
    slope = (parameter.value_at(x + 1e-4) - parameter.value_at(x - 1e-4)) / 2e-4
    assert parameter.log_jacobian(x, NUMPY) == pytest.approx(np.log(slope), abs=1e-6)


@given(st.integers(0, 1000), st.integers(1, 6))
def test_lbfgs_finds_the_top_of_each_quadratic(seed, size):
    rng = np.random.default_rng(seed)
    tops, roots = rng.normal(size=(3, size)), rng.normal(size=(3, size, size))
    curvatures = roots @ roots.mT + np.eye(size)

    def objective(points, problems):
        gradients = np.einsum("rij,rj->ri", curvatures[problems], tops[problems] - points)
        return np.vecdot(gradients, points - tops[problems]) / 2, gradients

    points = np.zeros((3, size))
    with np.errstate(all="ignore"):
        slopes = maximise(objective, points, *objective(points, np.arange(3)), most_steps=200)
    assert (slopes < 1e-9).all()
    assert points == pytest.approx(tops, abs=1e-8)


def test_the_default_k_hat_sees_a_heavy_tail():
    law = {"use": "parametric", "constants": {"b": 0}, "variables": {"Y": "cauchy(b, 1)"}}
    model = {"priors": {"b": "normal(0, 20)"}, "likelihood": {"Y": "cauchy(b, 1)"}}
    estimators = {
        "default": model | {"use": "variational"},
        "many": model | {"use": "variational", "importance_draws": 4096},
    }
    rows = run(study(law, estimators, 3, 40)).estimates
    warned = rows.warning.str.contains("k-hat").groupby(rows.estimator).sum()
    assert warned["default"] == warned["many"] > 25


@pytest.mark.parametrize("arms", [(-1, 1), (1, 2), (0, 5, 20)])
def test_a_treatment_keeps_its_own_numbers(arms):
    rng = np.random.default_rng(0)
    a = rng.choice(arms, 60)
    frame = pd.DataFrame({"A": a, "Y": rng.normal(0.7 * a)})
    slope = np.polyfit(a, frame.Y, 1)[0]
    line = {"priors": {"b": "flat(size=2)"}, "likelihood": {"Y": "normal(b[0] + b[1] * A, 1)"}}
    entry = {"use": "modal", **line, "estimand": ["b[1]", "att"]}
    rows = on_table(frame, {"line": entry}, categorical=["A"])
    effects = [slope * (arm - arms[0]) for arm in arms[1:]]
    assert rows.estimate.tolist() == pytest.approx([slope, *effects], abs=1e-7)


def test_a_modelled_treatment_of_two_numbers_is_0_and_1():
    frame = pd.DataFrame({"A": [-1, 1, 1, 1], "Y": [0.1, 0.5, 0.2, 0.9]})
    model = {"priors": {"g": "flat()"}, "likelihood": {"A": "bernoulli(expit(g))"}}
    assert fit(frame, "modal", **model).estimate.item() == pytest.approx(np.log(3), abs=1e-7)


@pytest.mark.parametrize("count", [16, 128, 4096])
def test_whitened_points_have_the_normals_moments(count):
    z = whitened_points(count, 1)
    assert [np.mean(z**k) for k in (1, 2, 3, 4)] == pytest.approx([0, 1, 0, 3], abs=1e-10)
