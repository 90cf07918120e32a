"""Declared laws: their truths against closed forms and quadrature, their draws, their errors."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import simstudy
from tests.studies import RUNNING, RUNNING_ATE, assert_mean, law, measure, run, study


def truths(generator, *names):
    """The first replicate's row for each of these estimands, with `truth` and `truth_se`."""

    @simstudy.estimator
    def constant(data):
        return dict.fromkeys(names, simstudy.Estimate(1.0))

    rows = run(study(generator, {"constant": constant}, replicates=1)).estimates
    assert (rows.status == "ok").all(), rows.message.tolist()
    return rows.set_index("estimand").loc[list(names)]


def normal_mean(function):
    """E[f(W)] for a standard normal W."""
    return integrate.quad(lambda w: function(w) * stats.norm.pdf(w), -12, 12)[0]


def sample(generator, n, **options):
    return simstudy.sample({"generators": {"g": generator}}, n, **options)


def test_the_running_examples_ate():
    row = truths(RUNNING, "ate").iloc[0]
    assert abs(row.truth - RUNNING_ATE) < min(2e-5, 5 * row.truth_se)


def test_causal_truths_match_quadrature():
    binary = law(
        {"W": "normal(0, 1)", "A": "bernoulli(expit(W))", "Y": "bernoulli(expit(A + W - 1))"}
    )
    g, q1, q0 = special.expit, special.expit, lambda w: special.expit(w - 1)
    one, zero = normal_mean(q1), normal_mean(q0)
    expected = {
        "ate": one - zero,
        "att": normal_mean(lambda w: g(w) * (q1(w) - q0(w))) / 0.5,
        "ato": normal_mean(lambda w: g(w) * g(-w) * (q1(w) - q0(w)))
        / normal_mean(lambda w: g(w) * g(-w)),
        "mean_control": zero,
        "risk_ratio": one / zero,
        "log_odds_ratio": special.logit(one) - special.logit(zero),
    }
    assert truths(binary, *expected).truth.to_dict() == pytest.approx(expected, abs=2e-5)


def test_a_dose_has_the_effect_of_one_unit_more_and_no_arms():
    dose = law({"A": "normal(2, 1)", "Y": "normal(A**2, 1)"})
    assert truths(dose, "ate").truth.item() == pytest.approx(2 * 2 + 1, abs=1e-3)
    for name in ("att", "mean_treated", "risk_ratio"):
        estimator = {"use": lambda data: 1.0, "estimand": name}
        with pytest.raises(simstudy.InputError, match="knows no truth"):
            run(study(dose, {"constant": estimator}))


def test_sample_truths_are_means_over_the_replicates_own_rows():
    generator = law({"W": "normal(0, 1)", "A": "bernoulli(0.5)", "Y": "normal(A * W, 1 + A)"})

    def recovered(data):
        w, a, y = data["W"], data["A"], data["Y"]
        noise = (y - a * w) / (1 + a)
        means = {"sample_ate": (w + noise).mean(), "conditional_ate": w.mean()}
        return {name: simstudy.Estimate(mean) for name, mean in means.items()}

    rows = run(study(generator, {"recovered": recovered}, replicates=3)).estimates
    assert len(rows) == 6
    assert rows.truth.tolist() == pytest.approx(rows.estimate.tolist())


def test_a_mediator_has_a_truth_but_no_oracle():
    mediated = law({"A": "bernoulli(0.5)", "M": "normal(2 * A, 1)", "Y": "normal(M**2, 1)"})
    assert truths(mediated, "ate").truth.item() == pytest.approx(4, abs=1e-3)
    with pytest.raises(simstudy.InputError, match=r"oracle.*mediator"):
        run(study(mediated, {"o": {"use": "g_computation", "outcome_model": "oracle"}}))


def test_declared_estimands():
    estimands = {
        "slope": "2 * b",
        "tail": "mean(Y > 2)",
        "q": "quantile(Y, 0.9)",
        "ate": 7,
        "sd": "sd(Y)",
    }
    generator = law({"Y": "normal(b, 1)"}, constants={"b": 1}, estimands=estimands)
    expected = {
        "slope": 2,
        "tail": stats.norm.sf(1),
        "q": 1 + stats.norm.ppf(0.9),
        "ate": 7,
        "sd": 1,
    }
    assert truths(generator, *expected).truth.to_dict() == pytest.approx(expected, abs=1e-3)


def test_a_rough_truth_is_refined_to_a_tenth_of_the_bias_error():
    variables = {"X": "mvnormal(30)", "A": "bernoulli(0.5)", "Y": "normal(A * (sum(X) > 1), 0.01)"}
    results = run(study(law(variables), {"d": "difference_in_means"}, n=2000, replicates=200))
    row = results.estimates.iloc[0]
    assert row.truth_se < measure(results, "bias").mcse / 10
    assert abs(row.truth - stats.norm.sf(1 / np.sqrt(30))) < 4 * row.truth_se


def test_per_replicate_values_give_per_replicate_truths():
    variables = {"A": "bernoulli(0.5)", "Y": "normal(b * A, 0.001)"}
    generator = law(variables, per_replicate={"b": "normal(3, 1)"})
    rows = run(study(generator, {"d": "difference_in_means"}, replicates=100)).estimates
    assert rows.estimate.to_numpy() == pytest.approx(rows.truth.to_numpy(), abs=1e-3)
    assert_mean((rows.truth - 3) ** 2, 1)


@pytest.mark.parametrize(
    "outcome", ["normal(A + W, 1)", "poisson(exp(A + W))", "bernoulli(expit(A + W))"]
)
def test_both_arms_share_their_noise(outcome):
    rows = sample(
        law({"W": "normal(0, 1)", "A": "bernoulli(expit(W))", "Y": outcome}), 2000, complete=True
    )
    assert (np.where(rows.A, rows.y1, rows.y0) == rows.Y).all()
    assert (rows.y1 >= rows.y0).all()
    assert rows.propensity.to_numpy() == pytest.approx(special.expit(rows.W))


def test_a_treatment_coded_1_and_2():
    generator = law({"A": "categorical([.5, .5], values=[1, 2])", "Y": "normal(3 * A, 0.01)"})
    rows = run(study(generator, {"d": "difference_in_means"}, replicates=2)).estimates
    assert rows.truth.tolist() == [3, 3]
    assert rows.estimate.tolist() == pytest.approx([3, 3], abs=0.02)
    assert set(sample(generator, 50).A) == {1, 2}


def test_hidden_variables_reach_no_estimator():
    variables = {
        "U": "normal(0, 1)",
        "W": "normal(U, 1)",
        "A": "bernoulli(expit(U))",
        "Y": "normal(U, 1)",
    }

    @simstudy.estimator
    def peek(data):
        assert data.columns == list(data.frame) == ["W", "A", "Y"]
        return data["U"].mean()

    rows = run(study(law(variables, hidden=["U"]), {"peek": peek}, replicates=1)).estimates
    assert 'no column "U"' in rows.message.item()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"A": "bernoulli(3)"}, "between 0 and 1, but it is 3"),
        ({"W": "normal(0, -1)"}, "0 or more"),
        ({"W": "normal(0, 1)", "Z": "log(W)"}, "undefined"),
        ({"W": "normal(Z, 1)", "Z": "normal(0, 1)"}, "defined before"),
        ({"Weight": "normal(0, 1)", "Z": "normal(weight, 1)"}, 'did you mean "Weight"'),
        ({"G": "categorical([.5, .6])"}, "add up to 1.1"),
        ({"W": "normal()", "g": "expit(W)", "A": "bernoulli(g)", "Y": "normal(A)"}, "list the cov"),
        ({"e": "normal()", "A": "bernoulli(.5)", "Y": "A + e"}, "list the cov"),
    ],
)
def test_impossible_laws_are_refused(variables, message):
    with pytest.raises(simstudy.InputError, match=message):
        sample(law(variables), 10)
