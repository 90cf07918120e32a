"""Declared laws with labelled categories, several arms, and a time to an event."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import simstudy
from simstudy.testing import check_generator
from tests.generators.laws import assert_truth, drawn, normal_mean, resolved
from tests.studies import assert_mean, law, study

TRIAL = {
    "site": 'categorical([.2, .5, .3], values=["north", "south", "east"])',
    "A": 'randomize([1, 1, 2], values=["placebo", "low", "high"])',
    "Y": 'normal((A == "low") + (2 + (site == "south")) * (A == "high"), 1)',
}
SURVIVAL = {
    "W": "bernoulli(0.4)",
    "A": "bernoulli(0.3 + 0.4 * W)",
    "T": "weibull(1.5, hazard=0.1 * exp(W - 0.5 * A))",
    "C": "uniform(0, 5)",
}
CENSORED = {"time": "T", "censoring": "C"}


def test_texts_are_categories_and_arms_have_their_sizes():
    frame = simstudy.sample(study(law(TRIAL)), 400)
    assert frame.A.value_counts().to_dict() == {"high": 200, "placebo": 100, "low": 100}
    assert_mean(frame.site == "north", 0.2)
    assert_mean(frame.Y[(frame.A == "high") & (frame.site == "south")], 3)
    check_generator(law(TRIAL))


def test_each_arm_has_truths_against_the_control():
    trial = resolved(TRIAL)
    assert_truth(trial, "ate[low]", 1, largest_se=0)
    assert_truth(trial, "ate[high]", 2.5)
    assert_truth(trial, "mean_control", 0, largest_se=0)
    assert trial.truth("ate") is None

    against_low = resolved(TRIAL, control="low")
    assert against_low.sampler.schema.columns["A"].labels == ("low", "placebo", "high")
    assert_truth(against_low, "ate[placebo]", -1, largest_se=0)
    (batch,) = drawn(against_low, 400)
    assert np.bincount(batch.treatment[0].astype(int)).tolist() == [100, 100, 200]


def test_confounded_arms_have_propensities_and_effects_among_their_own():
    variables = {
        "W": "normal()",
        "A": "categorical([1, exp(W), exp(-W)] / (1 + exp(W) + exp(-W)), values=[5, 10, 2])",
        "Y": "bernoulli(expit(W + 0.1 * A))",
    }
    generator = resolved(variables)

    def chance(w):
        return np.exp(w) / (1 + 2 * np.cosh(w))

    def risk(dose):
        return lambda w: special.expit(w + 0.1 * dose)

    among_ten = normal_mean(lambda w: chance(w) * (risk(10)(w) - risk(5)(w))) / normal_mean(chance)
    assert_truth(generator, "att[10]", among_ten)
    assert_truth(generator, "risk_ratio[2]", normal_mean(risk(2)) / normal_mean(risk(5)))
    (batch,) = drawn(generator, 50)
    np.testing.assert_allclose(batch.reveal("propensity1"), chance(batch["W"]))
    np.testing.assert_allclose(batch.reveal("mean2"), risk(2)(batch["W"]))
    effects = batch.reveal("y2") - batch.reveal("y0")
    assert generator.truth("sample_ate[2]").compute(batch).value == effects.mean()


def test_a_control_makes_arms_of_numbers_and_may_be_either_of_two():
    assert_truth(resolved({"A": "binomial(2, 0.5)", "Y": "normal(A**2)"}, control=1), "ate[2]", 3)
    assert_truth(resolved({"A": "bernoulli(0.2)", "Y": "normal(2 * A)"}, control=1), "ate", -2)
    two = {"A": 'randomize(0.25, values=["drug", "placebo"])', "Y": "normal(2 * A)"}
    frame = simstudy.sample(study(law(two, control="placebo")), 400)
    assert (frame.A == "placebo").sum() == 100
    assert_mean(frame.Y[frame.A == "drug"], 2)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 4), min_size=2, max_size=5), st.integers(1, 40))
def test_every_arm_of_every_stratum_is_within_one_of_its_share(ratio, n):
    variables = {"S": "bernoulli(0.5)", "G": f"randomize({ratio}, strata=S)"}
    (batch,) = drawn(resolved(variables), n, replicates=5)
    for stratum, arm in zip(batch["S"], batch["G"].astype(int)):
        counts = np.bincount(arm[stratum == 1], minlength=len(ratio))
        assert np.abs(counts - stratum.sum() * np.array(ratio) / sum(ratio)).max() < 1


def test_every_permuted_block_holds_the_ratio():
    (batch,) = drawn(resolved({"G": "randomize([1, 1, 2], block=4)"}), 40, replicates=200)
    assert (np.sort(batch["G"].reshape(-1, 4)) == [0, 1, 2, 2]).all()
    assert_mean(batch["G"][:, 0] == 1, 0.25)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"Y": "normal(A)"}, {}, 'not a number; compare it, as in A == "placebo"'),
        ({"Y": 'normal(A == "hihg")'}, {}, 'did you mean "high"'),
        ({"Y": "normal(A == 1)"}, {}, "named in quotes"),
        ({"site": 'categorical([.5, .5], values=["a", 1])'}, {}, "all text or all numbers"),
        ({}, {"control": "plazebo"}, 'did you mean "placebo"'),
        ({}, {"adjust": {"effect": 1}}, "two arms"),
        ({"A": "normal()", "Y": "normal()"}, {"control": 0}, "a few values"),
    ],
)
def test_misused_categories_are_refused(changes, options, message):
    with pytest.raises(simstudy.InputError, match=message):
        resolved(TRIAL | changes, **options)


def test_estimators_see_only_the_censored_time():
    generator = resolved(SURVIVAL, outcome=CENSORED)
    (batch,) = drawn(generator, 200)
    assert list(batch.columns) == ["W", "A", "time", "event"]
    assert batch.schema.covariates == ("W",)
    assert (batch.outcome == np.minimum(batch.reveal("T"), batch.reveal("C"))).all()
    assert (batch.role("event") == (batch.reveal("T") <= batch.reveal("C"))).all()
    check_generator(law(SURVIVAL, outcome=CENSORED))


def test_survival_truths_are_of_the_uncensored_times():
    def difference(t):
        curves = [np.exp(-0.1 * np.exp(np.array([0, 1]) - 0.5 * a) * t**1.5) for a in (0, 1)]
        return (curves[1] - curves[0]) @ [0.6, 0.4]

    generator = resolved(SURVIVAL, outcome=CENSORED, estimands={"seen": "mean(time <= 5)"})
    assert_truth(generator, "survival_difference(6)", difference(6))
    assert_truth(generator, "rmst_difference(8)", integrate.quad(difference, 0, 8)[0])
    assert_truth(generator, "seen", 1)


@pytest.mark.parametrize(
    ("time", "distribution"),
    [
        ("exponential(scale=S)", lambda s: stats.expon(scale=s)),
        ("weibull(1.5, scale=S)", lambda s: stats.weibull_min(1.5, scale=s)),
        ("gamma(2, scale=S)", lambda s: stats.gamma(2, scale=s)),
        ("lognormal(log(S), 0.7)", lambda s: stats.lognorm(0.7, scale=s)),
        ("gompertz(0.5, rate=1 / S)", lambda s: stats.gompertz(2 / s, scale=2)),
        ("gompertz(0, rate=1 / S)", lambda s: stats.expon(scale=s)),
    ],
)
def test_a_survival_function_makes_its_truth_precise(time, distribution):
    def difference(w):
        return distribution(math.exp(w + 0.5)).sf(1.2) - distribution(math.exp(w)).sf(1.2)

    variables = {"W": "uniform(0, 1)", "A": "bernoulli(0.5)", "S": "exp(W + 0.5 * A)", "T": time}
    generator = resolved(variables, outcome={"time": "T", "censoring": 3})
    expected = integrate.quad(difference, 0, 1)[0]
    assert_truth(generator, "survival_difference(1.2)", expected, largest_se=2e-6)


def test_survival_truths_of_a_rounded_time_and_of_a_scale_that_is_negative_far_out():
    outcome, coin = {"time": "T", "censoring": 3}, {"A": "bernoulli(0.5)"}
    rounded = resolved(coin | {"T": "ceil(exponential(rate=1 + A))"}, outcome=outcome)
    assert_truth(rounded, "survival_difference(1.5)", math.exp(-2) - math.exp(-1))

    def difference(w):
        curves = stats.weibull_min(1.5, scale=np.array([7, 8]) + w).sf(5)
        return (curves[1] - curves[0]) * stats.norm.pdf(w)

    variables = {"W": "normal(0, 1)", **coin, "T": "weibull(1.5, scale=7 + W + A)"}
    expected = integrate.quad(difference, -6.9, 7)[0]
    assert_truth(resolved(variables, outcome=outcome), "survival_difference(5)", expected)


def test_survival_truths_of_several_arms_and_of_no_effect():
    variables = {"A": TRIAL["A"], "T": 'gompertz(0.2, rate=0.1 * exp(-(A == "high")))'}
    generator = resolved(variables, outcome={"time": "T", "censoring": 3})
    cumulative_hazard = 0.1 * math.expm1(0.2 * 5) / 0.2
    expected = math.exp(-cumulative_hazard / math.e) - math.exp(-cumulative_hazard)
    assert_truth(generator, "survival_difference(5)[high]", expected)
    assert_truth(generator, "survival_difference(5)[low]", 0, largest_se=0)
    assert generator.truth("survival_difference(5)") is None


@pytest.mark.parametrize(
    ("changes", "outcome", "message"),
    [
        ({"time": "normal()"}, CENSORED, 'makes the column "time"'),
        ({}, {"time": "T", "censoring": "minimum(C, 3)"}, "make this a variable"),
        ({}, {"time": "t", "censoring": "C"}, 'did you mean "T"'),
        ({"C": "normal()"}, CENSORED, "below 0"),
    ],
)
def test_misdeclared_times_are_refused(changes, outcome, message):
    with pytest.raises(simstudy.InputError, match=message):
        resolved(SURVIVAL | changes, outcome=outcome)
