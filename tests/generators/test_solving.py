"""Constants that are solved to meet a target."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats

import simstudy
from tests.generators.laws import assert_truth, normal_mean, resolved
from tests.studies import law, run, study

LOGISTIC = {"W": "normal()", "Y": "bernoulli(expit(b + 2 * W))"}
CENSORED = {"time": "T", "censoring": "C"}


def intercept(prevalence):
    return optimize.brentq(
        lambda b: normal_mean(lambda w: special.expit(b + 2 * w)) - prevalence, -20, 20
    )


def solutions(variables, targets, **options):
    constants = {name: {"solve": target} for name, target in targets.items()}
    values = resolved(variables, constants=constants, **options).sampler.constants
    return [float(values[name]) for name in targets]


def test_each_scenario_has_its_solution_in_the_results():
    generator = law(LOGISTIC, constants={"b": {"solve": "mean(Y) == p"}})
    results = run(study(generator, {"mean": "mean"}, factors={"p": [0.001, 0.2]}, n=5000))
    achieved = results.adjustments.set_index(results.adjustments.columns[-3])
    expected = [intercept(0.001), intercept(0.2)]
    assert list(achieved.loc["b"].achieved) == pytest.approx(expected, abs=5e-3)
    assert list(achieved.loc["mean(Y) == p"].achieved) == pytest.approx([0.001, 0.2], rel=1e-3)
    assert sorted(set(results.estimates.truth)) == pytest.approx([0.001, 0.2], rel=5e-3)


@pytest.mark.parametrize("event_rate", [1e-4, 0.1, 300])
def test_a_censoring_rate_on_any_scale_of_time(event_rate):
    variables = {"T": f"exponential(rate={event_rate})", "C": "exponential(rate=r)"}
    (rate,) = solutions(variables, {"r": "mean(event) == 0.75"}, outcome=CENSORED)
    assert rate == pytest.approx(event_rate / 3, rel=2e-3)


def test_an_end_of_follow_up_far_from_the_start():
    outcome = {"time": "T", "censoring": "end"}
    variables = {"T": "weibull(4, scale=1000)"}
    (end,) = solutions(variables, {"end": "mean(event) == 0.5"}, outcome=outcome)
    assert end == pytest.approx(1000 * math.log(2) ** 0.25, rel=1e-4)


def test_a_rare_event_that_has_no_conditional_mean():
    (shift,) = solutions({"Y": "normal() + b > 0"}, {"b": "mean(Y) == 0.001"})
    assert shift == pytest.approx(stats.norm.ppf(0.001), abs=2e-3)


def test_the_published_coefficients_of_a_risk_model():
    """Pavlou et al. (2024). The c-statistic compares two people, with risks p and q."""
    risks = dict.fromkeys("pq", "expit(intercept + sd * normal())")
    targets = {"intercept": "mean(p) == 0.2", "sd": "mean(p * (1 - q) * (p > q)) / 0.16 == 0.85"}
    assert solutions(risks, targets) == pytest.approx([-2.0744, 1.7603], abs=2e-3)


def test_constants_are_solved_together_and_others_follow_them():
    variables = {"W": "normal()", "A": "randomize()", "Y": "bernoulli(normal_cdf(a + c * A + W))"}
    constants = {
        "a": {"solve": "mean(y1 - y0) == 0.1"},
        "b": {"solve": "mean(Y) == 0.25"},
        "c": "2 * b",
    }
    generator = resolved(variables, constants=constants)
    control, treated = math.sqrt(2) * stats.norm.ppf([0.2, 0.3])
    found = [generator.sampler.constants[name] for name in "ac"]
    np.testing.assert_allclose(found, [control, treated - control], atol=1e-4)
    assert_truth(generator, "c", found[1], largest_se=0)


def test_targets_may_be_spreads_or_formulas_or_among_the_rows_kept():
    variables = {"W": "normal()", "Y": "normal(W, s)"}
    assert solutions(variables, {"s": "corr(W, Y)**2 == 0.2"}) == pytest.approx([2], rel=1e-3)
    assert solutions(variables, {"s": "s**3 == 8"}) == pytest.approx([2], rel=1e-9)
    among_kept = solutions({"Y": "uniform(0, high)"}, {"high": "mean(Y) == 3"}, keep="Y > 0.25")
    assert among_kept == pytest.approx([5.75], rel=1e-4)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("mean(Y) == 1.2", 'no solution of "mean.Y. == 1.2" was found: the nearest was 1,'),
        ("mean(Y)", "needs an equation"),
        ("mean(W) == 1", "no part in any target"),
        ("mean(y) == 0.1", 'did you mean "Y"'),
        ("Y == 0.1", "one number"),
    ],
)
def test_a_target_that_cannot_be_met_is_refused(target, message):
    with pytest.raises(simstudy.InputError, match=message):
        solutions(LOGISTIC, {"b": target})
