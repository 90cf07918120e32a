"""Columns' types come from the declaration, and terms mean what they say."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st

import simstudy
from simstudy.expressions import Expression
from simstudy.interfaces import Streams
from simstudy_plugins.generators.parametric.columns import declared_ranges
from simstudy_plugins.generators.parametric.generator import Parametric
from simstudy_plugins.generators.parametric.reading import read_law
from simstudy_plugins.generators.parametric.sampler import ParametricSampler
from tests.studies import assert_near, law, measure, run, study

CAUSES = {"W": "normal()", "B": "bernoulli(1e-6)", "G": "categorical([.5, .3, .2])"}


def declaration(text, **options):
    variables = {name: Expression(each) for name, each in (CAUSES | {"Y": text}).items()}
    return read_law(Parametric(variables=variables, **options))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("logit(uniform()) < -12", "binary"),
        ("B * bernoulli(0.5)", "binary"),
        ("1 - B", "binary"),
        ("B + (1 - B) * (W > 0)", "binary"),
        ("(G == 1) + (G == 2)", "binary"),
        ("where(W > 9, 1, B)", "binary"),
        ("[0, 1, 1][G]", "binary"),
        ("minimum(poisson(0.001), 1)", "binary"),
        ("binomial(1, 0.001)", "binary"),
        ("floor(2 * uniform())", "binary"),
        ("round(expit(W))", "binary"),
        ("poisson(1e-6)", "integer"),
        ("B * poisson(3)", "integer"),
        ("B + bernoulli(0.5)", "integer"),
        ("binomial(2, 1e-6)", "integer"),
        ("B * [1, 2][0]", "binary"),
        ("B * W", "real"),
        ("maximum(W - 9, 0)", "real"),
        ("categorical([1, 0], values=[3, 4])", "category"),
    ],
)
def test_a_type_follows_from_the_expression_however_rare_its_values(text, kind):
    column = ParametricSampler(declaration(text)).schema.columns["Y"]
    assert (column.kind, column.width) == (kind, None)


def compound(parts):
    forms = [
        *(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", ">", "and")),
        *(f"{name}({{}})" for name in ("abs", "floor", "ceil", "round", "sign", "tanh", "-")),
        "minimum({}, {})", "where({}, {}, {})", "({} // 2)", "({} % 3)", "({} ** 2)",
    ]  # fmt: skip
    return st.builds(str.format, st.sampled_from(forms), parts, parts, parts)


LEAVES = st.sampled_from(["W", "B", "G", "2", "0.5", "uniform()", "poisson(2)", "binomial(3, .5)"])


@given(st.recursive(LEAVES, compound, max_leaves=12))
def test_every_value_drawn_is_in_the_range_worked_out(text):
    declared = declaration(text)
    expected = declared_ranges(declared, {})["Y"]
    (batch,) = ParametricSampler(declared).draw(500, Streams())
    y = batch["Y"]
    assert expected.low <= y.min() <= y.max() <= expected.high
    assert not expected.whole or (y % 1 == 0).all()
    assert not expected.listed or np.isin(y, expected.listed).all()


def test_an_outcome_whose_type_cannot_be_known_is_refused():
    with pytest.raises(simstudy.InputError, match="end it with a comparison"):
        ParametricSampler(declaration("(W > 1) + (W < -1)", outcome="Y"))
    ordinal = ParametricSampler(declaration("(W > 1) + (W > -1)", outcome="Y"))
    assert ordinal.schema.columns["Y"].kind == "integer"


def test_a_rare_outcome_gets_a_logistic_regression():
    variables = {"A": "bernoulli(0.5)", "Y": "logit(uniform()) < -7 + b * A"}
    estimators = {"r": {"use": "regression", "coefficients": {"b": "A"}}}
    assert_near(
        measure(run(study(law(variables, constants={"b": 0.7}), estimators, 40_000)), "bias"), 0
    )


def fitted(generator, estimator):
    """An estimator's rows on one replicate, by estimand, and that replicate's data."""
    frames = []

    def keep(data):
        frames.append(data.frame)
        return 0.0

    spec = study(generator, {"fit": estimator, "keep": keep}, 300, 1)
    rows = run(spec).estimates.query("estimator == 'fit'")
    return rows.set_index("estimand"), frames[-1]


@pytest.mark.parametrize("terms", [{}, {"terms": ["A", "W", "A * W"]}])
def test_a_coefficient_is_per_unit_and_an_effect_is_between_the_arms(terms):
    variables = {"W": "normal()", "A": "2 * bernoulli(0.5) - 1", "Y": "normal(1 + b * A + W)"}
    generator = law(variables, constants={"b": 3, "one": 1})
    coefficients = {"b": "A", "ate": "A", "one": "intercept"}
    rows, frame = fitted(generator, {"use": "regression", "coefficients": coefficients, **terms})
    fit = smf.ols("Y ~ A * W" if terms else "Y ~ A + W", frame).fit()
    rows = rows.loc[["b", "ate", "one"]]
    assert set(frame.A) == {-1, 1}
    assert rows.truth.tolist() == [3, 6, 1]
    for ours, theirs in ((rows.estimate, fit.params), (rows.se, fit.bse)):
        assert ours.tolist() == pytest.approx([theirs.A, 2 * theirs.A, theirs.Intercept])


def test_a_rare_arm_is_known_from_the_declaration():
    variables = {"A": "where(uniform() < 1e-5, 5, 2)", "Y": "normal(A)"}
    rows = run(study(law(variables), {"zero": lambda data: 0.0}, replicates=1)).estimates
    assert rows.truth.tolist() == [3]


def test_categorical_draws_are_indicators_to_models_and_values_in_expressions():
    variables = {
        "G": "categorical([.3, .4, .3], values=[9, 2, 4])",
        "H": "categorical([.3, .4, .3], size=2)",
        "A": "bernoulli(0.2 + 0.5 * (G == 2))",
        "Y": "normal(A + 2 * (G == 2) + (H[1] == 1), 1)",
    }
    generator = law(variables, estimands={"g": "mean(G)"})
    rows, frame = fitted(generator, "ols")
    frame = frame.rename(columns={"H[0]": "H0", "H[1]": "H1"})
    fit = smf.ols("Y ~ A + C(G) + C(H0) + C(H1)", frame).fit()
    assert rows.estimate.item() == pytest.approx(fit.params.A)
    rows, frame = fitted(generator, {"use": "mean", "of": "G", "estimand": "g"})
    assert rows.estimate.item() == pytest.approx(frame.G.mean())
    assert rows.truth.item() == pytest.approx(4.7, abs=1e-3)


def test_a_chance_of_deletion_sees_a_categorys_value():
    variables = {"G": "categorical([.5, .5], values=[7, 3])", "Y": "normal()"}
    frame = simstudy.sample(study(law(variables, missing={"Y": "G == 7"})), 50)
    assert (frame.Y.isna() == (frame.G == 7)).all()


def test_a_bounded_dose_has_no_effect_of_one_unit_more():
    generator = law({"A": "binomial(2, 0.5)", "Y": "normal((A == 1) + 2 * (A == 2))"})
    with pytest.raises(simstudy.InputError, match="three or more values"):
        run(study(generator, {"zero": lambda data: 0.0}))


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("W + V", r"write \[W, V\] for a term each, or \(W \+ V\)"),
        ("(W) - V**2 + 1", r"write \[W, V \*\* 2\]"),
        ("W:V", r"W1 \* W2"),
        ("W^2", r"W\*\*2"),
        ("I(W + V)", "needs no I"),
        ("Y ~ W + V", "list the terms alone"),
        ("~ W", "list the terms alone"),
    ],
)
def test_terms_in_the_style_of_r_say_what_to_write(term, message):
    variables = {"W": "normal()", "V": "normal()", "A": "bernoulli(.5)", "Y": "normal(A)"}
    with pytest.raises(simstudy.InputError, match=message):
        run(study(law(variables), {"ols": {"use": "ols", "terms": [term]}}))


@pytest.mark.parametrize("term", ["(W + V)", "(W + V) + 1", "2 * (W + V)"])
def test_a_sum_in_brackets_is_one_term(term):
    variables = {"W": "normal()", "V": "normal()", "A": "bernoulli(.5)", "Y": "normal(A + W)"}
    rows, frame = fitted(law(variables), {"use": "ols", "terms": [term]})
    assert rows.estimate.item() == pytest.approx(smf.ols("Y ~ A + I(W + V)", frame).fit().params.A)


def counts_generator(mean, **options):
    def draw(n, rng):
        return simstudy.Dataset({"Y": rng.poisson(mean, n)}, outcome="Y", **options)

    return {"use": draw}


def test_a_functions_count_is_never_binary_in_some_replicates():
    spec = study(counts_generator(0.15, counts=["Y"]), {"r": "regression", "m": "mean"}, 20, 40)
    rows = run(spec).estimates.set_index("estimator")
    assert rows.estimate["r"].tolist() == pytest.approx(rows.estimate["m"].tolist())
    with pytest.raises(simstudy.InputError, match=r'counts=\["Y"\]'):
        run(study(counts_generator(0.03), {"r": "regression"}, 20, 1000))
