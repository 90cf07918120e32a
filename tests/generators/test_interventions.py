"""Named worlds, against closed forms and sums over every history."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import simstudy
from simstudy.spec.yaml_file import read_yaml
from tests.generators.laws import assert_truth, drawn, normal_mean, resolved
from tests.studies import ROOT, assert_near, measure, run

MEDIATION = {
    "W": "normal()",
    "A": "bernoulli(expit(W))",
    "M": "normal(2 * A + W, 1)",
    "Y": "normal(A + 0.5 * M + A * M, 1)",
}
NATURAL = {"crossed": {"A": 1, "M": "never.M"}, "always": {"A": 1}, "never": {"A": 0}}


def assert_truths(variables, interventions, expected, largest_se=2e-3, **options):
    estimands = {f"truth{number}": text for number, text in enumerate(expected)}
    generator = resolved(variables, interventions=interventions, estimands=estimands, **options)
    for name, value in zip(estimands, expected.values()):
        assert_truth(generator, name, value, largest_se)


def test_natural_and_controlled_effects():
    worlds = NATURAL | {"blocked": {"A": 1, "M": 3}}
    expected = {
        "mean(crossed.Y - never.Y)": 1,
        "mean(always.Y) - mean(crossed.Y)": 3,
        "mean(blocked.Y)": 5.5,
        "mean(always.Y != y1)": 0,
        "corr(always.M, never.M)": 1,
        "var(always.Y)": 1.5**2 * 2 + 1,
    }
    assert_truths(MEDIATION, worlds, expected, largest_se=0.01)


def test_rules_may_be_dynamic_or_random_or_shift_the_natural_value():
    worlds = {
        "when_high": {"A": "W > 0"},
        "coin": {"A": "bernoulli(0.25)"},
        "more": {"M": "M + 1", "A": 0},
        "redrawn": {"M": MEDIATION["M"]},
    }
    expected = {
        "mean(when_high.Y)": 2 + stats.norm.pdf(0),
        "mean(coin.Y)": 1,
        "mean(more.Y)": 0.5,
        "var(redrawn.M - M) / 4": 0.5,
        "mean(more.W != W)": 0,
    }
    assert_truths(MEDIATION, worlds, expected)


def test_a_later_rule_sees_what_an_earlier_treatment_changed():
    variables = {
        "A0": "bernoulli(0.5)",
        "L": "bernoulli(0.8 - 0.5 * A0)",
        "A1": "bernoulli(0.5)",
        "Y": "bernoulli(0.2 + 0.6 * L - 0.1 * A1)",
    }
    assert_truths(variables, {"rule": {"A0": 1, "A1": "L"}}, {"mean(rule.Y)": 0.2 + 0.5 * 0.3})


def test_a_rule_may_know_both_potential_outcomes():
    variables = {"A": "bernoulli(0.5)", "Y": "bernoulli(0.2 + 0.4 * A)"}
    worlds = {"always": {"A": 1}, "never": {"A": 0}, "best": {"A": "always.Y > never.Y"}}
    assert_truths(variables, worlds, {"mean(best.Y)": 0.6, "mean(best.A)": 0.4})


def test_the_published_risks_of_a_time_varying_treatment():
    """Zivich et al. (2024) give these to within 0.0002."""
    (generator,) = read_yaml(ROOT / "studies/time_varying_treatment.yaml")[0]["generators"].values()
    del generator["use"]
    law = resolved(**generator)
    for name, treated, published in [("risk_if_always", 1, 0.44277), ("risk_if_never", 0, 0.13569)]:
        risk = 0
        for w0, w1, w2 in itertools.product((0, 1), repeat=3):
            p1 = special.expit(-1 + w0 - treated)
            p2 = special.expit(-1 + w1 + 0.5 * w0 - 1.2 * treated)
            chance = 0.5 * stats.bernoulli.pmf(w1, p1) * stats.bernoulli.pmf(w2, p2)
            risk += chance * special.expit(-1.2 + 1.3 * treated - 0.5 * w1 - 2 * w2)
        assert_truth(law, name, risk)
        assert risk == pytest.approx(published, abs=2e-4)


def test_iterated_expectations_mend_what_regression_gets_wrong(tmp_path):
    results = run(ROOT / "studies/time_varying_treatment.yaml", tmp_path, replicates=60)
    assert_near(measure(results, "bias", estimator="iterated", n=2000), 0)
    assert measure(results, "bias", estimator="adjusted", n=2000).value < -0.03


def test_a_category_is_set_by_its_label():
    variables = {
        "W": "normal()",
        "A": 'randomize([1, 1, 1], values=["none", "low", "high"])',
        "Y": 'normal((A == "low") + 4 * (A == "high"))',
    }
    worlds = {"all": {"A": "high"}, "some": {"A": 'where(W > 0, "high", "low")'}}
    expected = {"mean(all.Y)": 4, "mean(some.Y)": 2.5, 'mean(some.A == "low")': 0.5}
    assert_truths(variables, worlds, expected)


def test_worlds_are_for_members_of_clusters():
    variables = {"large": "bernoulli(0.5)", "A": "randomize()", "Y": "normal(A * large)"}
    cluster = {"size": "1 + 2 * large", "variables": ["large", "A"]}
    assert_truths(variables, {"always": {"A": 1}}, {"mean(always.Y)": 0.75}, cluster=cluster)


def test_a_rule_that_reads_a_per_replicate_value_has_a_truth_for_each():
    generator = resolved(
        {"A": "bernoulli(0.5)", "W": "normal()", "Y": "bernoulli(expit(A + W))"},
        per_replicate={"dose": "normal()"},
        interventions={"dosed": {"A": "dose"}},
        estimands={"risk": "mean(dosed.Y)"},
    )
    (batch,) = drawn(generator, 5, replicates=3)
    doses = batch.reveal("dose")[:, 0]
    expected = [normal_mean(lambda w, dose=dose: special.expit(dose + w)) for dose in doses]
    np.testing.assert_allclose(generator.truth("risk").compute(batch).value, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("worlds", "message"),
    [
        ({"always": {"a": 1}}, 'did you mean "A"'),
        ({"x": {"A": "M > 0"}}, '"M", which comes after it'),
        ({"x": {"M": "nevr.M"}, "never": {"A": 0}}, 'did you mean "never.M"'),
        ({"x": {"M": "y.M"}, "y": {"M": "x.M"}}, "cannot be made from itself"),
    ],
)
def test_impossible_worlds_are_refused(worlds, message):
    with pytest.raises(simstudy.InputError, match=message):
        resolved(MEDIATION, interventions=worlds)
