"""Every causal generator, with and without adjustments, judged by what its own draws show."""

import functools

import numpy as np
import pytest
from scipy import special

import simstudy
from simstudy.interfaces import Hidden
from tests.studies import assert_mean, assert_near, law, measure, run, study

KINDS = ["parametric", "plasmode", "autoregressive", "causal_vae"]
OUTCOMES = {
    "real": "normal(A * (1 + W) + W, 1)",
    "binary": "bernoulli(expit(A * (0.5 + 0.7 * W) + 0.3 * W))",
    "count": "poisson(exp(1 + A * (0.2 + 0.2 * W)))",
}
ORACLES = {
    "ipw": {"use": "ipw", "propensity_model": "oracle", "normalize": False},
    "g": {"use": "g_computation", "outcome_model": "oracle"},
    "att": {"use": "g_computation", "outcome_model": "oracle", "estimand": "att"},
}
CASES = [(kind, "real") for kind in KINDS]
CASES += [("parametric", "binary"), ("parametric", "count"), ("plasmode", "binary")]
CASES += [("autoregressive", "binary"), ("autoregressive", "count")]


@pytest.fixture(scope="module")
def generator_of(tmp_path_factory):
    """Makes a study's entry for a kind of generator and of outcome. Each is learned only once."""

    @functools.cache
    def make(kind, outcome):
        declared = law(
            {"W": "uniform(-2, 2)", "A": "bernoulli(expit(0.6 * W))", "Y": OUTCOMES[outcome]}
        )
        if kind == "parametric":
            return declared
        table = {"data": simstudy.sample(study(declared), 1000), "treatment": "A", "outcome": "Y"}
        if kind == "plasmode":
            return {"use": "plasmode", **table}
        if kind == "published":
            return {"use": "causal_vae", "preset": "published", **table}
        folder = tmp_path_factory.mktemp("fit")
        simstudy.save(study({"use": kind, **table}), folder)
        return {"use": "saved", "path": folder}

    return make


def drawn(generator, n=40_000):
    """One data set's columns, with what only a score can see."""
    columns = {}

    @simstudy.score
    def keep(extra, hidden: Hidden):
        columns.update(
            {k: hidden[k] for k in ("y0", "y1", "mean0", "mean1", "propensity")}, **extra
        )

    def peek(data):
        return simstudy.Estimate(0, extra={name: data[name] for name in data.columns})

    results = run(study(generator, {"peek": peek}, n, 1, scores=[keep], criteria=[]))
    columns["effect"] = columns["mean1"] - columns["mean0"]
    return columns, results


def assert_calibrated(values, means):
    """In each decile of the means, the values average what the means do."""
    order = np.argsort(means, kind="stable")
    for decile in np.array_split(order, 10):
        assert_mean(values[decile] - means[decile], 0, errors=4.5)


@pytest.mark.parametrize(
    "adjust", [None, {"effect": 0.05, "heterogeneity": 0.5, "selection": 1.5, "prevalence": 0.3}]
)
@pytest.mark.parametrize(("kind", "outcome"), [*CASES, ("published", "real")])
def test_oracles_are_unbiased_for_the_reported_truth(generator_of, kind, outcome, adjust):
    generator = generator_of(kind, outcome) | {"adjust": adjust}
    results = run(study(generator, ORACLES, 1000, 100, criteria=[]))
    for label in ORACLES:
        assert_near(measure(results, "bias", estimator=label), 0)
    rows, _ = drawn(generator)
    assert (np.where(rows["A"], rows["y1"], rows["y0"]) == rows["Y"]).all()
    assert_calibrated(rows["A"], rows["propensity"])
    assert_calibrated(rows["Y"], np.where(rows["A"], rows["mean1"], rows["mean0"]))


@pytest.mark.parametrize(("kind", "outcome"), CASES)
def test_each_adjustment_has_its_measured_result(generator_of, kind, outcome):
    base = generator_of(kind, outcome)
    before, _ = drawn(base)
    asked = {"effect": -0.1, "heterogeneity": 0.5, "selection": 2, "prevalence": 0.25}
    rows, results = drawn(base | {"adjust": asked})
    assert results.estimates.truth.item() == -0.1
    assert_mean(rows["y1"] - rows["y0"], -0.1)
    assert_mean(rows["A"], 0.25)
    assert rows["effect"].std() / before["effect"].std() == pytest.approx(0.5, rel=0.03)
    logits = [special.logit(draw["propensity"]).std() for draw in (rows, before)]
    assert logits[0] / logits[1] == pytest.approx(2, rel=0.03)
    assert results.adjustments.set_index("property").achieved[
        list(asked)
    ].to_dict() == pytest.approx(asked, rel=0.01)
    if outcome != "real":
        assert set(rows["Y"]) <= set(range(2 if outcome == "binary" else 100))


@pytest.mark.parametrize("kind", KINDS)
def test_an_effect_expression_and_no_selection(generator_of, kind):
    rows, _ = drawn(generator_of(kind, "real") | {"adjust": {"effect": "2 + W**2", "selection": 0}})
    assert rows["effect"] == pytest.approx(2 + rows["W"] ** 2)
    assert np.ptp(rows["propensity"]) == 0


@pytest.mark.parametrize("kind", KINDS)
def test_hidden_confounding_biases_as_a_probit_model_says(generator_of, kind):
    adjust = {"hidden_confounding": 0.4, "selection": 0, "prevalence": 0.5}
    generator = generator_of(kind, "real") | {"adjust": adjust}
    rows, _ = drawn(generator)
    for arm in "01":
        noise = rows["y" + arm] - rows["mean" + arm]
        assert np.corrcoef(noise, rows["A"])[0, 1] == pytest.approx(
            0.4 * np.sqrt(2 / np.pi), abs=0.025
        )
    att = run(
        study(generator, {"att": ORACLES["att"]}, replicates=1, criteria=[])
    ).estimates.truth.item()
    assert_mean((rows["y1"] - rows["y0"])[rows["A"] == 1], att)


@pytest.mark.parametrize(
    ("outcome", "adjust", "message"),
    [
        (OUTCOMES["binary"], {"effect": 2}, "cannot be met"),
        (OUTCOMES["binary"], {"heterogeneity": 50}, "out of its range"),
        (OUTCOMES["count"], {"effect": -10}, "cannot be met"),
        ("normal(A, 1)", {"heterogeneity": 2}, "no heterogeneity"),
        ("normal(normal(A, 1)**2, 1)", {"effect": 1}, "known mean"),
        ("normal(A, 1)", {"effect": "Y"}, "not defined"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(outcome, adjust, message):
    with pytest.raises(simstudy.InputError, match=message):
        run(study(law({"W": "normal(0, 1)", "A": "bernoulli(0.5)", "Y": outcome}, adjust=adjust)))
