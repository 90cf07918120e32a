"""The log posterior and its derivatives, against PyTorch's on the model written out plainly."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from simstudy.expressions import Expression, Name, Scope, tensor_backend
from simstudy.expressions.vocabulary import ARGUMENT_COUNTS, SUMMARIES, WITHIN_CLUSTER
from simstudy.interfaces import Batch, Column, Schema, Streams
from simstudy_plugins.bayes.autodiff.kernels import sum_softplus
from simstudy_plugins.bayes.density import LogPosterior
from simstudy_plugins.bayes.model import Model, all_arguments_of, distribution_of

PRIORS = {
    "a": "normal(0, 2)",
    "s": "half_cauchy(1)",
    "b": "normal(a, s, size=3)",
    "p": "beta(2, 3)",
}
LIKELIHOODS = [
    ("y", "normal(a + dot(X, b) - w / 2, s)"),
    ("y", "normal(a + s * b[g] + p * w, s * (1 + p))"),
    ("y", "normal(sum(X * b) * w + b[0] * b[2], exp(p * w))"),
    ("y", "normal(a * w, 1)"),
    ("y", "normal(a, s)"),
    ("y", "normal(b * w + X, [s, 1, p])"),
    ("y", "normal([a, a * w, p][g] + b[w > a], 1)"),
    ("y", "normal(dot(repeat(s, 3), b) + sum([a, w * p]) + b[[2, 2, 0]][g], 1)"),
    ("y", "normal(a * (w - mean(w)) + mean(exp(p * w)) + sd(w * s) + cov(w, b[g]), 1)"),
    ("y", "normal(where(w > a, s * w, p) + clip(a * w, -0.3, p) + min(a, w) + row * p, 1)"),
    ("y", "normal(s**w + 2**a + (a * w) ** 3 + w % s + (9 * a) % 2, 1)"),
    ("y", "normal((a > w or not p < 0.5) + (a == w and s != 1) + round(a, 1), 1)"),
    ("y", "student_t(2 + s, a + dot(X, b), p)"),
    ("y", "cauchy(a + b[g], s)"),
    ("t", "lognormal(a + b[0] * w, s)"),
    ("t", "half_normal(s * exp(a * w))"),
    ("t", "gamma(s, rate=exp(a + b[1] * w))"),
    ("t", "exponential(rate=s)"),
    ("t", "weibull(s, scale=exp(a * w))"),
    ("t", "uniform(-s, 50 + p)"),
    ("d", "bernoulli(expit(a + dot(X, b) + w))"),
    ("d", "bernoulli(normal_cdf(p * w))"),
    ("d", "bernoulli(p)"),
    ("g", "binomial(2, expit(a + b[0] * w))"),
    ("g", "poisson(exp(a + b[d] * s))"),
    ("g", "poisson(s)"),
    ("g", "negative_binomial(exp(a * w), shape=s)"),
]
ELEMENTWISE = [
    name
    for name, counts in ARGUMENT_COUNTS.items()
    if 1 in counts and name not in (*SUMMARIES, *WITHIN_CLUSTER, "sum", "range")
]
EACH_FUNCTION = [("y", f"normal(a * {name}(expit(w * s) * p), 1)") for name in ELEMENTWISE]


def block(n, replicates=4, groups=3, seed=0):
    rng, shape = np.random.default_rng(seed), (replicates, n)
    columns = {
        "X": rng.normal(size=(3, *shape)),
        "w": rng.normal(size=shape),
        "y": rng.normal(size=shape),
        "t": rng.exponential(size=shape),
        "d": rng.integers(2, size=shape).astype(float),
        "g": rng.integers(groups, size=shape).astype(float),
    }
    schema = Schema({name: Column(width=3 if name == "X" else None) for name in columns})
    return Batch(schema, columns, Streams().over(range(replicates)))


def model_of(response, likelihood, priors=PRIORS):
    return Model(
        priors={name: Expression(text) for name, text in priors.items()},
        likelihood={response: Expression(likelihood)},
    )


def plain_density(model, batch, position):
    xp = tensor_backend()

    def density(point):
        values = {name: xp.number(x[..., position, :]) for name, x in batch.columns.items()}
        values["row"] = xp.number(np.arange(batch.n))
        total = 0
        for parameter in model.parameters:
            x = point[parameter.place][..., None]
            values[parameter.name] = parameter.value_at(x, xp)
            if parameter.representation != "identity":
                total = total + parameter.log_jacobian(x, xp).sum()
        scope = Scope(values.__getitem__, 1, xp, average=lambda x: x.mean(-1, keepdims=True))
        for name, text in (model.priors | model.likelihood).items():
            x, arguments = scope.number(Name(name), {}), all_arguments_of(text, scope)
            total = total + distribution_of(text).log_density(xp, x, **arguments).sum()
        return total

    return density


@np.errstate(all="ignore")
def assert_agrees_with_pytorch(model, batch, seed=1):
    points = np.random.default_rng(seed).normal(0, 0.5, (2, model.dimension))
    other = points.mean(axis=0)
    posterior, positions = LogPosterior(model, batch), np.array([2, 0])
    values, gradients = posterior.value_and_gradient(points[:, None], positions)
    _, precision = posterior.gradient_and_precision(points, positions)
    for k, position in enumerate(positions):
        density, point = plain_density(model, batch, position), torch.tensor(points[k])
        rise = values[k, 0] - posterior.at(other[None, None], positions[k : k + 1]).item()
        assert rise == pytest.approx((density(point) - density(torch.tensor(other))).item(), 1e-10)
        gradient = torch.autograd.functional.jacobian(density, point).numpy()
        hessian = torch.autograd.functional.hessian(density, point).numpy()
        assert gradients[k, 0] == pytest.approx(gradient, rel=1e-8, abs=1e-9)
        assert -precision[k] == pytest.approx(hessian, rel=1e-7, abs=1e-8)


@pytest.mark.parametrize(("response", "likelihood"), LIKELIHOODS + EACH_FUNCTION)
def test_the_value_the_gradient_and_the_hessian(response, likelihood):
    assert_agrees_with_pytorch(model_of(response, likelihood), block(12))


@pytest.mark.parametrize(("response", "likelihood"), LIKELIHOODS[:8])
def test_a_data_set_of_one_row(response, likelihood):
    assert_agrees_with_pytorch(model_of(response, likelihood), block(1))


@pytest.mark.parametrize("likelihood", ["normal(a + s * z[g], s)", "cauchy(z[g] ** 2 * w, s)"])
def test_a_parameter_for_each_of_many_groups(likelihood):
    priors = {"a": "flat()", "s": "half_normal(1)", "z": "normal(0, 1, size=70)"}
    assert_agrees_with_pytorch(model_of("y", likelihood, priors), block(100, groups=70))


def formulas():
    def combine(parts):
        forms = ["({} + {})", "({} - {})", "({} * {})", "({} / (2 + tanh({})))", "sum(b * {} + {})"]
        return st.builds(str.format, st.sampled_from(forms), parts, parts)

    leaves = st.sampled_from(["a", "s", "w", "-w", "2", "b[1]", "b[g]", "dot(X, b)", "mean(a * w)"])
    return st.recursive(leaves, combine, max_leaves=6)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(formulas(), st.sampled_from(["normal({}, s)", "bernoulli(expit(({}) / 20))"]))
def test_any_formula(formula, likelihood):
    assert_agrees_with_pytorch(model_of("d", likelihood.format(formula)), block(9))


@pytest.mark.parametrize("draws", [1, 5])
@pytest.mark.parametrize(("response", "likelihood"), LIKELIHOODS)
def test_a_replicate_has_the_same_bits_in_any_block(response, likelihood, draws):
    priors = PRIORS | {"long": "normal(0, s, size=19)"}
    model, batch = model_of(response, likelihood, priors), block(37, replicates=6)
    points = np.random.default_rng(2).normal(0, 0.5, (6, draws, model.dimension))

    def results(posterior, points):
        positions = np.arange(len(points))
        with np.errstate(all="ignore"):
            hessian = posterior.gradient_and_precision(points[:, 0], positions)
            return [*posterior.value_and_gradient(points, positions), *hessian]

    together = results(LogPosterior(model, batch), points)
    alone = results(LogPosterior(model, batch.take([3])), points[3:4])
    for whole, part in zip(together, alone):
        np.testing.assert_array_equal(whole[3], part[0])


def test_a_sum_of_squares_keeps_its_digits_far_from_zero():
    batch = block(50)
    far = Batch(batch.schema, {**batch.columns, "y": batch["y"] + 1e7}, batch.streams)
    model = model_of("y", "normal(a + b * w, 1)", {"a": "flat()", "b": "flat()"})
    value = LogPosterior(model, far).at(np.array([[[1e7, 0.5]]]), np.array([0])).item()
    residuals = batch["y"][0] - 0.5 * batch["w"][0]
    assert value == pytest.approx(-(residuals**2 + np.log(2 * np.pi)).sum() / 2, rel=1e-7)


def test_a_value_outside_a_limit_or_undefined_is_impossible():
    priors, points = {"a": "flat()"}, np.array([[[-1.0], [0.5]]])
    for likelihood in ("normal(0, a)", "normal(sqrt(a) > 1, 1)", "normal([1, 2][2 * a], 1)"):
        posterior = LogPosterior(model_of("y", likelihood, priors), block(5))
        with np.errstate(all="ignore"):
            ((outside, inside),) = posterior.at(points, np.array([0]))
        assert outside == -np.inf
        assert np.isfinite(inside)


@pytest.mark.parametrize("rows", [2, 19, 20, 47, 3000])
@pytest.mark.parametrize("sd", [0.1, 30, 2000])
def test_a_sum_of_softplus_is_right_where_its_products_overflow(rows, sd):
    x = np.random.default_rng(rows).normal(0, sd, (3, 7, rows))
    with np.errstate(over="ignore"):
        total = sum_softplus(x)
    expected = np.logaddexp(0, x).sum(axis=-1, keepdims=True)
    np.testing.assert_allclose(total, expected, rtol=1e-13, atol=1e-14)
