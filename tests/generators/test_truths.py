"""Truths: their errors are honest, and they belong to the law that is drawn from."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import simstudy
from tests.generators.closed_forms import FAMILIES, cases, computed_truth
from tests.generators.test_parametric import truths
from tests.studies import assert_near, law, measure, run, study


def assert_truth(row, expected, largest_se):
    assert 0 < row.truth_se < largest_se
    assert abs(row.truth - expected) <= 4 * row.truth_se, (row.truth, expected, row.truth_se)


def test_one_law_of_each_family_is_within_its_error():
    for family, case in cases(len(FAMILIES), seed=5):
        value, se = computed_truth(case.variables, case.estimand)
        assert abs(value - case.truth) <= 4 * se, (family, case)


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ("normal() > 4.5", stats.norm.sf(4.5)),
        ("uniform() < 1e-9", 1e-9),
        ("bernoulli(bernoulli(0.0095))", 0.0095),
        ("uniform() ** (-1 / 1.5)", 3),
        ("exp(4 * normal())", np.exp(8)),
    ],
)
def test_rare_events_and_heavy_tails_are_found_to_a_percent(outcome, expected):
    value, se = computed_truth({"Y": outcome}, "mean")
    assert 0 < se < expected / 100
    assert abs(value - expected) <= 4 * se


@pytest.mark.parametrize(
    ("variables", "estimand", "expected"),
    [
        ({"Y": "bernoulli(0.0001)"}, "mean", 0.0001),
        ({"Y": "lognormal(0, 2)"}, "mean(Y)", np.exp(2)),
        ({"Y": "normal(A + W, 1)"}, "ate", 1),
        ({"Y": "normal(1e9 + 0.3 * A + exp(W) / 3, 1 + A)"}, "att", 0.3),
        ({"Y": "cauchy(2 * A + W)"}, "ato", 2),
        ({"M": "normal(2 * A + W)", "Y": "normal(3 * M - A)"}, "ate", 5),
        ({"Y": "poisson(exp(0.5 * A))"}, "risk_ratio", np.exp(0.5)),
    ],
)
def test_what_is_the_same_for_everyone_is_exact(variables, estimand, expected):
    causes = {"W": "normal()", "A": "bernoulli(expit(W))"}
    assert computed_truth(causes | variables, estimand) == (pytest.approx(expected, rel=1e-13), 0)


def test_the_error_allows_for_the_part_of_a_pole_that_no_point_reaches():
    centre, power = 0.7914177152811996, 0.5755
    value, se = computed_truth({"Y": f"abs(uniform() - {centre}) ** -{power}"}, "mean")
    expected = (centre ** (1 - power) + (1 - centre) ** (1 - power)) / (1 - power)
    assert abs(value - expected) <= 4 * se < 0.1 * expected


def test_an_event_that_no_point_finds_is_not_taken_for_impossible():
    value, se = computed_truth({"W": "normal()", "Y": "abs(W - 1) < 1e-11"}, "mean")
    assert value == 0 < se


@pytest.mark.parametrize(
    "variables",
    [
        {"Y": "cauchy()"},
        {"Y": "student_t(0.8)"},
        {"Y": "1 / normal()"},
        {"Y": "1 / uniform()"},
        {"W": "student_t(5)", "Y": "normal(exp(W))"},
        {"W": "normal()", "Y": "normal(exp(W**2 / 2))"},
    ],
)
def test_a_mean_that_does_not_exist_is_refused(variables):
    with pytest.raises(simstudy.InputError, match="no finite value"):
        computed_truth(variables, "mean")


def test_a_law_may_be_undefined_where_no_sample_goes():
    variables = {"W": "normal()", "L": "log(9 + W)", "Y": "bernoulli(0.5 + 0.05 * W) * (W > 4)"}
    value, se = computed_truth(variables, "mean")
    assert abs(value - 0.5 * stats.norm.sf(4) - 0.05 * stats.norm.pdf(4)) <= 4 * se


@pytest.mark.parametrize("cut", ["uniform(0, 5.5)", "5.5 - uniform(0, 5.5)"])
def test_each_replicates_rare_truth_has_an_honest_error(cut):
    generator = law({"Y": "normal() > cut"}, per_replicate={"cut": cut})
    estimators = {name: {"use": "mean", "estimand": name} for name in ("mean", "cut")}
    rows = run(study(generator, estimators, replicates=20)).estimates.set_index("estimand")
    expected = stats.norm.sf(rows.truth["cut"].to_numpy())
    assert (np.abs(rows.truth["mean"] - expected) <= 4 * rows.truth_se["mean"]).all()
    assert (rows.truth_se["mean"] < expected / 5).all()


def test_a_bootstraps_truth_leaves_out_the_rows_that_are_held_out():
    frame = simstudy.sample(study(), 30)
    estimands = {"mean": {"estimator": "mean"}, "declared": "mean(Y)"}
    generator = {"use": "bootstrap", "data": frame, "outcome": "Y", "holdout": 0.5}
    rows = truths({**generator, "estimands": estimands}, "mean", "declared")
    drawn_from = simstudy.sample(study(generator), 2000).Y.unique()
    assert len(drawn_from) == 15
    assert rows.truth.tolist() == pytest.approx([drawn_from.mean()] * 2)


def overlap_mean_of_w(propensity, sd=1):
    """E[h W] / E[h] for a normal W, where h = g (1 - g) and g(w) = E[propensity(w, Z)]."""
    z, weights = np.polynomial.hermite_e.hermegauss(120)
    w = sd * z
    g = propensity(w[:, None], z) @ weights / weights.sum()
    return np.average(w, weights=weights * g * (1 - g))


INSTRUMENT = {
    "U": "normal()",
    "W": "normal()",
    "A": "bernoulli(expit(-1.5 + W + 2 * U))",
    "Y": "normal(A * (1 + W) + W, 1)",
}


@pytest.mark.parametrize("options", [{"hidden": ["U"]}, {"covariates": ["W"]}])
def test_the_overlap_weights_are_given_the_covariates_alone(options):
    expected = 1 + overlap_mean_of_w(lambda w, z: special.expit(-1.5 + w + 2 * z))
    assert expected == pytest.approx(1.2259, abs=5e-5)
    assert_truth(truths(law(INSTRUMENT, **options), "ato").iloc[0], expected, 1e-3)


def test_the_overlap_where_a_covariate_measures_the_hidden_cause():
    generator = law(INSTRUMENT | {"W": "normal(U, 1)"}, hidden=["U"])
    # Given W, U is normal with the mean W / 2 and the variance 1 / 2.
    mean = overlap_mean_of_w(lambda w, z: special.expit(-1.5 + 2 * w + 2**0.5 * z), sd=2**0.5)
    assert_truth(truths(generator, "ato").iloc[0], 1 + mean, 2e-3)


def test_the_overlap_of_a_treatment_that_is_a_threshold():
    expected = 1 + overlap_mean_of_w(lambda w, z: stats.norm.cdf(w - 1 + 0 * z))
    for treatment in ("W + U > 1", "W + normal() > 1"):
        generator = law(INSTRUMENT | {"A": treatment}, hidden=["U"])
        assert_truth(truths(generator, "ato").iloc[0], expected, 5e-3)


def test_the_overlap_where_a_category_measures_the_hidden_cause():
    variables = {
        "U": "bernoulli(0.5)",
        "G": "categorical([0.8 - 0.6 * U, 0.2 + 0.6 * U], values=[5, 2])",
        "A": "bernoulli(0.1 + 0.5 * U)",
        "Y": "normal(A * G)",
    }
    g = np.array([0.1 + 0.5 * 0.2, 0.1 + 0.5 * 0.8])
    expected = np.average([5, 2], weights=g * (1 - g))
    assert_truth(truths(law(variables, hidden=["U"]), "ato").iloc[0], expected, 2e-3)


def test_an_overlap_that_cannot_be_computed_says_what_to_declare():
    generator = law(INSTRUMENT | {"W": "exp(U)"}, hidden=["U"], covariates=["W"])
    with pytest.raises(simstudy.InputError, match=r"not one draw with a density.*declare"):
        truths(generator, "ato")


def test_each_arm_has_its_own_enrolment():
    generator = law(
        {"L": "bernoulli(0.5)", "A": "bernoulli(0.5)", "Y": "normal(2 * A * L, 1)"},
        cluster={"size": "5 + 10 * A * L", "variables": ["L", "A"]},
    )
    rows = truths(generator, "ate", "cluster_ate", "mean")
    assert rows.truth.tolist() == pytest.approx([2 * 15 / 20, 1, 2 * 15 / 30], abs=1e-3)


def test_an_effect_that_grows_with_the_number_of_clusters_is_refused():
    generator = law({"A": "bernoulli(0.5)", "Y": "normal(A * cluster)"}, cluster={"size": 3})
    with pytest.raises(simstudy.InputError, match="depends on n"):
        truths(generator, "ate")


def test_stratified_allocation_treats_those_whom_the_truth_weighs():
    variables = {
        "S": "bernoulli(0.3)",
        "A": "randomize([0.2, 0.75][S], strata=S, block=4)",
        "Y": "normal(4 * A * S, 0.1)",
    }
    estimators = {"treated": {"use": "g_computation", "estimand": "att"}}
    results = run(study(law(variables), estimators, n=2000, replicates=100))
    assert_truth(results.estimates.iloc[0], 4 * 0.225 / (0.225 + 0.14), 1e-3)
    assert_near(measure(results, "bias"), 0)


def test_an_adjusted_law_keeps_its_constants_and_has_its_own_mean():
    variables = {"W": "normal()", "A": "bernoulli(expit(W))", "Y": "normal(b + A + W)"}
    generator = law(
        variables,
        constants={"b": 2},
        adjust={"effect": 5, "prevalence": 0.2},
        estimands={"twice": "2 * b"},
    )
    rows = truths(generator, "b", "twice", "ate", "mean")
    assert rows.truth.tolist() == pytest.approx([2, 4, 5, 2 + 5 * 0.2], abs=1e-3)
    assert rows.truth_se.tolist()[:3] == [0, 0, 0]


def test_an_adjusted_ate_is_not_exact_where_a_rare_effect_was_missed():
    variables = {"W": "normal()", "A": "bernoulli(0.5)", "Y": "normal(1e6 * A * (W > 5))"}
    row = truths(law(variables, adjust={"effect": 1}), "ate").iloc[0]
    tail = integrate.quad(stats.norm.pdf, 5, np.inf)[0]
    assert_truth(row, 1 + 1e6 * tail, 1e-2)
