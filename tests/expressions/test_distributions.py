import numpy as np
import pytest
from scipy import stats

import simstudy
from simstudy.expressions import DISTRIBUTIONS, NUMPY, Expression, Scope
from tests.studies import assert_mean, law

CASES = {
    "normal(1, 2)": stats.norm(1, 2),
    "lognormal(0.5, 0.3)": stats.lognorm(0.3, scale=np.exp(0.5)),
    "half_normal(2)": stats.halfnorm(scale=2),
    "student_t(5, 1, 2)": stats.t(5, 1, 2),
    "cauchy(1, 2)": stats.cauchy(1, 2),
    "half_cauchy(2)": stats.halfcauchy(scale=2),
    "uniform(-1, 3)": stats.uniform(-1, 4),
    "beta(2, 5)": stats.beta(2, 5),
    "gamma(2, rate=4)": stats.gamma(2, scale=0.25),
    "exponential(scale=3)": stats.expon(scale=3),
    "weibull(1.5, scale=2)": stats.weibull_min(1.5, scale=2),
    "bernoulli(0.3)": stats.bernoulli(0.3),
    "binomial(12, 0.3)": stats.binom(12, 0.3),
    "poisson(3.5)": stats.poisson(3.5),
    "poisson(400)": stats.poisson(400),
    "negative_binomial(30, shape=0.5)": stats.nbinom(0.5, 0.5 / 30.5),
}


def apply(text, use):
    def draw(node, given):
        distribution = DISTRIBUTIONS[node.distribution]
        return use(distribution, distribution.complete(given, NUMPY))

    return Expression(text).evaluate(Scope({}.__getitem__, draw=draw))


@pytest.mark.parametrize("text", CASES)
def test_quantiles_densities_and_means_are_scipys(text):
    expected, u = CASES[text], np.linspace(0.0013, 0.9991, 200)
    noise = {"uniform": u, "normal": stats.norm.ppf(u)}
    x = apply(text, lambda d, given: d.transform(noise[d.noise], **given))
    assert x == pytest.approx(expected.ppf(u), rel=1e-8)
    density = getattr(expected, "logpmf" if hasattr(expected.dist, "pmf") else "logpdf")
    assert apply(text, lambda d, given: d.log_density(NUMPY, x, **given)) == pytest.approx(
        density(x)
    )
    if np.isfinite(expected.mean()):
        assert apply(text, lambda d, given: d.mean(**given)) == pytest.approx(expected.mean())


@pytest.mark.parametrize("text", CASES)
def test_draws_follow_the_distribution(text):
    x = simstudy.sample({"generators": {"g": law({"X": text})}}, 20_000).X
    for point in CASES[text].ppf([0.1, 0.5, 0.69]):
        assert_mean(x <= point, CASES[text].cdf(point))


def test_vectors_and_categories():
    variables = {
        "X": "mvnormal(3, ar1=0.7)",
        "Z": "mvnormal(3, exchangeable=-0.3, sd=2, mean=[1, 2, 3])",
        "G": "categorical([.2, .3, .5], values=[1, 2, 9])",
    }
    rows = simstudy.sample({"generators": {"g": law(variables)}}, 50_000)
    assert_mean(rows["X[0]"] * rows["X[2]"], 0.49)
    assert_mean(rows["X[2]"] ** 2, 1)
    assert_mean((rows["Z[0]"] - 1) * (rows["Z[2]"] - 3), -1.2)
    assert_mean(rows.G == 9, 0.5)
    assert_mean(rows.G == 1, 0.2)
