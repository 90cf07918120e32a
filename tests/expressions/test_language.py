import doctest
import inspect
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simstudy import InputError, expressions
from simstudy.expressions import Categories, Expression, Scope, tensor_backend

VALUES = {
    "x": np.array([[0.5, -2.0]]),
    "g": np.array([[1.0, 0.0]]),
    "body weight": np.array([[3.0, 4]]),
}


def value(text):
    return Expression(text).evaluate(Scope(VALUES.__getitem__))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 - 3 - 4", -5),
        ("-2**2 + 2**3**2", 508),
        ("7 // 2 + 7 % 2", 4),
        ("(x > 0) + (x > -5)", [2, 1]),
        ("-(x > 0)", [-1, 0]),
        ("0 < x < 1 or not g", [1, 1]),
        ("[0.1, 0.3][g]", [0.3, 0.1]),
        ("dot([x, g], [2, 3])", [4, -4]),
        ("sum(range(4) * repeat(2, 4))", 12),
        ("where(g, clip(x, 1, 2), abs(x))", [1, 2]),
        ("round(logit(expit(1.234)), 2)", 1.23),
        ("`body weight` * pi", [3 * math.pi, 4 * math.pi]),
        ("9**9**9", math.inf),
        ("log(x) > 0", [0, math.nan]),
        (" + ".join(["x"] * 500), [250, -1000]),
    ],
)
def test_values(text, expected):
    assert np.ravel(value(text)) == pytest.approx(np.ravel(expected), nan_ok=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').system('true')", "cannot hold"),
        ("x.real", '"x.real" is not defined'),
        ("x.real.imag", "backticks"),
        ("[i for i in x]", "cannot hold"),
        ("x ^ 2", r"\*\*"),
        ("exp(1, 2)", "takes 1"),
        ("expt(x)", 'did you mean "exp'),
        ("gamma(2, 1)", "rate= or scale="),
        ("exponential(2)", "rate= or scale="),
        ("normal(0, std=1)", 'did you mean "sd"'),
        ("[1, 2][2]", "from 0 to 1"),
        ("[1, 2] + [1, 2, 3]", "lengths"),
        ("mean(x)", "estimands"),
        ("'a' * 3", "compared"),
        ("range(1e9)", "at most|from 1 to"),
        ("(" * 300 + "x" + ")" * 300, "cannot read"),
        ("-" * 100 + "x", "nested"),
        ("x + " * 5000 + "x", "characters"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        value(text)


TOKENS = [
    *"xg19.()[],+-*/%<>=:`'\"@~{} ",
    "**", "==", "exp(", "dot(", "range(", "where(", "round(", "normal(", "lambda", " if ", " else ",
    " and ", "not ", "__class__", "open(", "1e308", "sum(",
]  # fmt: skip


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join) | st.text(max_size=12))
def test_any_text_gives_numbers_or_a_clear_error(text):
    try:
        result = value(text)
    except InputError:
        return
    assert result.dtype == float


ARITHMETIC = st.recursive(
    st.integers(1, 9).map(str),
    lambda inner: st.tuples(inner, st.sampled_from("+-*"), inner, st.booleans()).map(
        lambda t: ("({} {} {})" if t[3] else "{} {} {}").format(*t)
    ),
)


@given(ARITHMETIC)
def test_arithmetic_is_pythons(text):
    assert value(text) == pytest.approx(eval(text))


def test_summaries_are_numpys():
    x, y = np.random.default_rng(1).normal(size=(2, 101))
    columns = {"x": x[None], "y": y[None]}
    scope = Scope(columns.__getitem__, average=lambda values: values.mean(-1, keepdims=True))
    expected = {
        "mean(x)": x.mean(),
        "var(x)": x.var(),
        "sd(x)": x.std(),
        "median(x)": np.median(x),
        "quantile(x, 0.9)": np.quantile(x, 0.9, method="inverted_cdf"),
        "cov(x, y)": np.cov(x, y, ddof=0)[0, 1],
        "corr(x, y)": np.corrcoef(x, y)[0, 1],
    }
    computed = {text: Expression(text).evaluate(scope).item() for text in expected}
    assert computed == pytest.approx(expected)


def test_a_category_is_compared_with_its_label_on_either_side():
    site = Categories("site", np.array([[0, 2, np.nan]]), ("north", "south", "west"))
    scope = Scope({"site": site}.__getitem__)
    for text in ["site == 'west'", "'north' != site"]:
        np.testing.assert_array_equal(Expression(text).evaluate(scope), [[0, 1, np.nan]])
    with pytest.raises(InputError, match="is a category, not a number"):
        Expression("site + 1").evaluate(scope)


def test_tensors_give_what_arrays_give():
    text = "dot([x, g], range(2) + 1) + round(normal_cdf(x), 2) + min(expit(x), [0.1, 0.3][g])"
    backend = tensor_backend()
    scope = Scope(lambda name: backend.number(VALUES[name]), backend=backend)
    assert Expression(text).evaluate(scope).numpy() == pytest.approx(value(text))


def test_the_example_in_help_is_right_and_every_public_name_has_help():
    assert doctest.testmod(expressions) == (0, 3)
    for name in expressions.__all__:
        assert inspect.getdoc(getattr(expressions, name))
