"""The one table of distributions: parameters, limits, sampling, means and densities."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import attrs
import numpy as np

from simstudy.data import Array
from simstudy.errors import InputError, suggest
from simstudy.expressions import quantiles
from simstudy.expressions.functions import special

Limit = tuple[str, Callable[[Array], Array]]
Support = Literal["real", "positive", "unit", "interval", "binary", "count"]

REAL: Limit = "a finite number", np.isfinite
POSITIVE: Limit = "above 0", lambda x: (x > 0) & (x < np.inf)
NONNEGATIVE: Limit = "0 or more", lambda x: (x >= 0) & (x < np.inf)
PROBABILITY: Limit = "between 0 and 1", lambda x: (x >= 0) & (x <= 1)
CORRELATION: Limit = "between -1 and 1", lambda x: np.abs(x) <= 1
COUNT: Limit = "a whole number, 0 or more", lambda x: (x >= 0) & (x % 1 == 0)

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


@attrs.frozen
class Distribution:
    """`transform` turns standard `noise` into a draw, so both arms can share the noise.

    `sample` is a quicker way to draw where nothing is shared. `log_density` takes an array
    backend and the value first. Parameters after the first `positional` need their keyword,
    and exactly one of `either` must be given.
    """

    limits: Mapping[str, Limit]
    transform: Callable[..., Array] | None
    mean: Callable[..., Array] | None = None
    log_density: Callable[..., Array] | None = None
    support: Support = "real"
    noise: Literal["normal", "uniform"] = "uniform"
    sample: Callable[..., Array] | None = None
    defaults: Mapping[str, float | None] = attrs.field(factory=dict)
    positional: int = 9
    either: tuple[str, ...] = ()

    def bind(self, name: str, count: int, keywords: list[str]) -> tuple[str, ...]:
        """The parameter that each argument of a call sets."""
        known = list(self.limits)
        if count > min(self.positional, len(known)):
            named = " or ".join(f"{key}=" for key in self.either or known[self.positional :])
            mend = f"; name the last, as {named}" if named else f", which are {', '.join(known)}"
            raise InputError(f"{name}() has more arguments than parameters in order{mend}")
        given = known[:count] + keywords
        for key in keywords:
            if key not in [*known, "size"]:
                raise InputError(f'{name}() has no parameter "{key}"{suggest(key, known)}')
            if given.count(key) > 1:
                raise InputError(f'{name}() is given "{key}" twice')
        for key in known:
            if key not in (*given, *self.defaults, *self.either):
                raise InputError(f'{name}() needs "{key}"')
        if self.either and sum(key in given for key in self.either) != 1:
            raise InputError(f"{name}() needs exactly one of {'= and '.join(self.either)}=")
        return tuple(given)

    def complete(self, given: Mapping[str, Array], backend: Any) -> dict[str, Array]:
        """Parameters with the defaults filled in, and a rate turned into a scale."""
        defaults = {k: v if v is None else backend.number(v) for k, v in self.defaults.items()}
        parameters = {**defaults, **given}
        parameters.pop("size", None)
        if "rate" in parameters:
            parameters["scale"] = 1 / parameters.pop("rate")
        return parameters

    def check(self, name: str, given: Mapping[str, Array]) -> None:
        for key, value in given.items():
            wanted, holds = self.limits.get(key, COUNT)
            if not (valid := holds(value)).all():
                found = np.asarray(value)[~valid].flat[0]
                raise InputError(f'"{key}" of {name}() must be {wanted}, but it is {found:g}')
        if "low" in self.limits and np.any(given.get("low", 0) > given.get("high", 1)):
            raise InputError(f'"low" of {name}() is above "high"')


def _normal(xp: Any, x: Array, mean: Array, sd: Array) -> Array:
    return -0.5 * ((x - mean) / sd) ** 2 - (xp.log(sd) + _LOG_ROOT_2PI)


def _cauchy(xp: Any, x: Array, location: Array, scale: Array) -> Array:
    return -xp.log1p(((x - location) / scale) ** 2) - xp.log(math.pi * scale)


def _student_t(xp: Any, x: Array, df: Array, location: Array, scale: Array) -> Array:
    constant = xp.lgamma((df + 1) / 2) - xp.lgamma(df / 2) - xp.log(xp.sqrt(df * math.pi) * scale)
    return constant - (df + 1) / 2 * xp.log1p(((x - location) / scale) ** 2 / df)


def _gamma(xp: Any, x: Array, shape: Array, scale: Array) -> Array:
    return xp.xlogy(shape - 1, x) - x / scale - shape * xp.log(scale) - xp.lgamma(shape)


def _weibull(xp: Any, x: Array, shape: Array, scale: Array) -> Array:
    return xp.log(shape / scale) + xp.xlogy(shape - 1, x / scale) - (x / scale) ** shape


def _beta(xp: Any, x: Array, a: Array, b: Array) -> Array:
    constant = xp.lgamma(a + b) - xp.lgamma(a) - xp.lgamma(b)
    return constant + xp.xlogy(a - 1, x) + xp.xlogy(b - 1, 1 - x)


def _binomial(xp: Any, x: Array, trials: Array, p: Array) -> Array:
    ways = xp.lgamma(trials + 1) - xp.lgamma(x + 1) - xp.lgamma(trials - x + 1)
    return ways + xp.xlogy(x, p) + xp.xlogy(trials - x, 1 - p)


def _negative_binomial(xp: Any, x: Array, mean: Array, shape: Array) -> Array:
    ways = xp.lgamma(x + shape) - xp.lgamma(shape) - xp.lgamma(x + 1)
    return ways + xp.xlogy(x, mean / (mean + shape)) - shape * xp.log1p(mean / shape)


def _uniform(xp: Any, x: Array, low: Array, high: Array) -> Array:
    return xp.where((x >= low) & (x <= high), -xp.log(high - low), -math.inf)


_RATE_OR_SCALE = {"rate": POSITIVE, "scale": POSITIVE}
_LOCATION_SCALE = {"location": REAL, "scale": POSITIVE}

DISTRIBUTIONS: dict[str, Distribution] = {
    "normal": Distribution(
        {"mean": REAL, "sd": NONNEGATIVE},
        lambda z, mean, sd: mean + sd * z,
        lambda mean, sd: mean,
        _normal,
        noise="normal",
        defaults={"mean": 0, "sd": 1},
    ),
    "lognormal": Distribution(
        {"meanlog": REAL, "sdlog": NONNEGATIVE},
        lambda z, meanlog, sdlog: np.exp(meanlog + sdlog * z),
        lambda meanlog, sdlog: np.exp(meanlog + sdlog**2 / 2),
        lambda xp, x, meanlog, sdlog: _normal(xp, xp.log(x), meanlog, sdlog) - xp.log(x),
        "positive",
        noise="normal",
        defaults={"meanlog": 0, "sdlog": 1},
    ),
    "half_normal": Distribution(
        {"scale": POSITIVE},
        lambda u, scale: scale * math.sqrt(2) * special("erfinv")(u),
        lambda scale: scale * math.sqrt(2 / math.pi),
        lambda xp, x, scale: _normal(xp, x, 0, scale) + math.log(2),
        "positive",
    ),
    "student_t": Distribution(
        {"df": POSITIVE, **_LOCATION_SCALE},
        lambda u, df, location, scale: location + scale * special("stdtrit")(df, u),
        lambda df, location, scale: location,
        _student_t,
        sample=lambda rng, size, df, location, scale: location + scale * rng.standard_t(df, size),
        defaults={"location": 0, "scale": 1},
    ),
    "cauchy": Distribution(
        _LOCATION_SCALE,
        lambda u, location, scale: location + scale * np.tan(np.pi * (u - 0.5)),
        lambda location, scale: location,  # It has no mean, so its centre stands in.
        _cauchy,
        defaults={"location": 0, "scale": 1},
    ),
    "half_cauchy": Distribution(
        {"scale": POSITIVE},
        lambda u, scale: scale * np.tan(np.pi * u / 2),
        log_density=lambda xp, x, scale: _cauchy(xp, x, 0, scale) + math.log(2),
        support="positive",
    ),
    "uniform": Distribution(
        {"low": REAL, "high": REAL},
        lambda u, low, high: low + (high - low) * u,
        lambda low, high: (low + high) / 2,
        _uniform,
        "interval",
        defaults={"low": 0, "high": 1},
    ),
    "beta": Distribution(
        {"a": POSITIVE, "b": POSITIVE},
        lambda u, a, b: special("betaincinv")(a, b, u),
        lambda a, b: a / (a + b),
        _beta,
        "unit",
        sample=lambda rng, size, a, b: rng.beta(a, b, size),
    ),
    "gamma": Distribution(
        {"shape": POSITIVE, **_RATE_OR_SCALE},
        lambda u, shape, scale: scale * special("gammaincinv")(shape, u),
        lambda shape, scale: shape * scale,
        _gamma,
        "positive",
        sample=lambda rng, size, shape, scale: scale * rng.standard_gamma(shape, size),
        positional=1,
        either=("rate", "scale"),
    ),
    "exponential": Distribution(
        _RATE_OR_SCALE,
        lambda u, scale: -scale * np.log1p(-u),
        lambda scale: scale,
        lambda xp, x, scale: -x / scale - xp.log(scale),
        "positive",
        positional=0,
        either=("rate", "scale"),
    ),
    "weibull": Distribution(
        {"shape": POSITIVE, **_RATE_OR_SCALE},
        lambda u, shape, scale: scale * (-np.log1p(-u)) ** (1 / shape),
        lambda shape, scale: scale * special("gamma")(1 + 1 / shape),
        _weibull,
        "positive",
        positional=1,
        either=("rate", "scale"),
    ),
    "bernoulli": Distribution(
        {"p": PROBABILITY},
        lambda u, p: (u >= 1 - p).astype(float),
        lambda p: p,
        lambda xp, x, p: xp.xlogy(x, p) + xp.xlogy(1 - x, 1 - p),
        "binary",
    ),
    "binomial": Distribution(
        {"trials": COUNT, "p": PROBABILITY},
        quantiles.binomial,
        lambda trials, p: trials * p,
        _binomial,
        "count",
        sample=lambda rng, size, trials, p: rng.binomial(trials.astype(np.int64), p, size),
    ),
    "poisson": Distribution(
        {"mean": ("between 0 and 1e15", lambda x: (x >= 0) & (x <= 1e15))},
        quantiles.poisson,
        lambda mean: mean,
        lambda xp, x, mean: xp.xlogy(x, mean) - mean - xp.lgamma(x + 1),
        "count",
        sample=lambda rng, size, mean: rng.poisson(mean, size),
    ),
    "negative_binomial": Distribution(
        {"mean": NONNEGATIVE, "shape": POSITIVE},
        quantiles.negative_binomial,
        lambda mean, shape: mean,
        _negative_binomial,
        "count",
        positional=1,
    ),
    "categorical": Distribution(
        {"probabilities": PROBABILITY, "values": REAL},
        quantiles.categorical,
        lambda probabilities, values: (
            probabilities * quantiles.category_values(probabilities, values)
        ).sum(axis=0),
        defaults={"values": None},
    ),
    "mvnormal": Distribution(
        {"size": COUNT, "mean": REAL, "sd": NONNEGATIVE, "ar1": CORRELATION}
        | {"exchangeable": CORRELATION},
        quantiles.mvnormal,
        lambda mean, **_: mean,
        noise="normal",
        defaults={"mean": 0, "sd": 1, "ar1": None, "exchangeable": None},
        positional=1,
    ),
    "randomize": Distribution(
        {"p": PROBABILITY, "strata": REAL, "block": COUNT},
        lambda u, p, **_: (u >= 1 - p).astype(float),
        lambda p, **_: p,
        support="binary",
        defaults={"p": 0.5, "strata": None, "block": None},
        positional=1,
    ),
    "flat": Distribution({}, None, log_density=lambda xp, x: 0 * x),
}
