"""Log densities and log probabilities, elementwise, on the arrays of any backend `xp`."""

from __future__ import annotations

import math

from simstudy.expressions.backend import ArrayOrTensor as Values
from simstudy.expressions.backend import Backend

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


def normal(xp: Backend, x: Values, mean: Values, sd: Values) -> Values:
    """The normal log density."""
    return -0.5 * ((x - mean) / sd) ** 2 - (xp.log(sd) + _LOG_ROOT_2PI)


def lognormal(xp: Backend, x: Values, meanlog: Values, sdlog: Values) -> Values:
    """The log density of x, where log(x) is normal."""
    return normal(xp, xp.log(x), meanlog, sdlog) - xp.log(x)


def half_normal(xp: Backend, x: Values, scale: Values) -> Values:
    """The log density of the size of a normal variable about 0, for x > 0."""
    return normal(xp, x, 0, scale) + math.log(2)


def student_t(xp: Backend, x: Values, df: Values, location: Values, scale: Values) -> Values:
    """The log density of location + scale * t."""
    constant = xp.lgamma((df + 1) / 2) - xp.lgamma(df / 2) - xp.log(xp.sqrt(df * math.pi) * scale)
    return constant - (df + 1) / 2 * xp.log1p(((x - location) / scale) ** 2 / df)


def cauchy(xp: Backend, x: Values, location: Values, scale: Values) -> Values:
    """The Cauchy log density."""
    return -xp.log1p(((x - location) / scale) ** 2) - xp.log(math.pi * scale)


def half_cauchy(xp: Backend, x: Values, scale: Values) -> Values:
    """The log density of the size of a Cauchy variable about 0, for x > 0."""
    return cauchy(xp, x, 0, scale) + math.log(2)


def uniform(xp: Backend, x: Values, low: Values, high: Values) -> Values:
    """The uniform log density, which is minus infinity outside its interval."""
    return xp.where((x >= low) & (x <= high), -xp.log(high - low), -math.inf)


def beta(xp: Backend, x: Values, a: Values, b: Values) -> Values:
    """The beta log density, whose mean is a / (a + b)."""
    constant = xp.lgamma(a + b) - xp.lgamma(a) - xp.lgamma(b)
    return constant + xp.xlogy(a - 1, x) + xp.xlogy(b - 1, 1 - x)


def gamma(xp: Backend, x: Values, shape: Values, scale: Values) -> Values:
    """The gamma log density, whose mean is shape * scale."""
    return xp.xlogy(shape - 1, x) - x / scale - shape * xp.log(scale) - xp.lgamma(shape)


def exponential(xp: Backend, x: Values, scale: Values) -> Values:
    """The exponential log density, whose mean is scale."""
    return -x / scale - xp.log(scale)


def weibull(xp: Backend, x: Values, shape: Values, scale: Values) -> Values:
    """The Weibull log density, whose cumulative hazard is (x / scale) ** shape."""
    return xp.log(shape / scale) + xp.xlogy(shape - 1, x / scale) - (x / scale) ** shape


def bernoulli(xp: Backend, x: Values, p: Values) -> Values:
    """The log probability of x, which is 1 with probability p and otherwise 0."""
    return xp.xlogy(x, p) + xp.xlogy(1 - x, 1 - p)


def binomial(xp: Backend, x: Values, trials: Values, p: Values) -> Values:
    """The log probability of x successes."""
    log_choose = xp.lgamma(trials + 1) - xp.lgamma(x + 1) - xp.lgamma(trials - x + 1)
    return log_choose + xp.xlogy(x, p) + xp.xlogy(trials - x, 1 - p)


def poisson(xp: Backend, x: Values, mean: Values) -> Values:
    """The log probability of the Poisson count x."""
    return xp.xlogy(x, mean) - mean - xp.lgamma(x + 1)


def negative_binomial(xp: Backend, x: Values, mean: Values, shape: Values) -> Values:
    """The log probability of the count x, whose variance is mean + mean**2 / shape."""
    log_choose = xp.lgamma(x + shape) - xp.lgamma(shape) - xp.lgamma(x + 1)
    return log_choose + xp.xlogy(x, mean / (mean + shape)) - shape * xp.log1p(mean / shape)


def flat(xp: Backend, x: Values) -> Values:
    """The improper prior's 0, in the shape of x."""
    return 0 * x
