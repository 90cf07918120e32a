"""The one table of distributions. In a `transform`, z is standard normal and u is uniform."""

from __future__ import annotations

import math

import numpy as np

from simstudy.expressions import densities, quantiles, transforms
from simstudy.expressions.distribution import (
    CORRELATION,
    COUNT,
    NONNEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    Distribution,
    Limit,
)
from simstudy.expressions.functions import special

#: Floats hold whole numbers exactly only a little further.
_POISSON_MEAN = Limit("between 0 and 1e15", lambda x: (x >= 0) & (x <= 1e15))

DISTRIBUTIONS: dict[str, Distribution] = {
    "normal": Distribution(
        limits={"mean": REAL, "sd": NONNEGATIVE},
        defaults={"mean": 0, "sd": 1},
        noise="normal",
        transform=transforms.normal,
        mean=lambda mean, sd: mean,
        log_density=densities.normal,
    ),
    "lognormal": Distribution(
        limits={"meanlog": REAL, "sdlog": NONNEGATIVE},
        defaults={"meanlog": 0, "sdlog": 1},
        support="positive",
        noise="normal",
        transform=lambda z, meanlog, sdlog: np.exp(meanlog + sdlog * z),
        mean=lambda meanlog, sdlog: np.exp(meanlog + sdlog**2 / 2),
        log_density=densities.lognormal,
        survival=transforms.lognormal_survival,
    ),
    "half_normal": Distribution(
        limits={"scale": POSITIVE},
        support="positive",
        transform=lambda u, scale: scale * math.sqrt(2) * special("erfinv")(u),
        mean=lambda scale: scale * math.sqrt(2 / math.pi),
        log_density=densities.half_normal,
    ),
    "student_t": Distribution(
        limits={"df": POSITIVE, "location": REAL, "scale": POSITIVE},
        defaults={"location": 0, "scale": 1},
        transform=lambda u, df, location, scale: location + scale * quantiles.student_t(u, df),
        sample=lambda rng, size, df, location, scale: location + scale * rng.standard_t(df, size),
        mean=lambda df, location, scale: location,
        log_density=densities.student_t,
    ),
    "cauchy": Distribution(
        limits={"location": REAL, "scale": POSITIVE},
        defaults={"location": 0, "scale": 1},
        transform=lambda u, location, scale: location + scale * np.tan(np.pi * (u - 0.5)),
        mean=lambda location, scale: location,  # It has no mean, so its centre stands in.
        log_density=densities.cauchy,
    ),
    "half_cauchy": Distribution(
        limits={"scale": POSITIVE},
        support="positive",
        transform=lambda u, scale: scale * np.tan(np.pi * u / 2),
        log_density=densities.half_cauchy,
    ),
    "uniform": Distribution(
        limits={"low": REAL, "high": REAL},
        defaults={"low": 0, "high": 1},
        support="interval",
        transform=lambda u, low, high: low + (high - low) * u,
        mean=lambda low, high: (low + high) / 2,
        log_density=densities.uniform,
    ),
    "beta": Distribution(
        limits={"a": POSITIVE, "b": POSITIVE},
        support="unit",
        transform=lambda u, a, b: quantiles.beta(u, a, b),
        sample=lambda rng, size, a, b: rng.beta(a, b, size),
        mean=lambda a, b: a / (a + b),
        log_density=densities.beta,
    ),
    "gamma": Distribution(
        limits={"shape": POSITIVE, "rate": POSITIVE, "scale": POSITIVE},
        positional=1,
        either=("rate", "scale"),
        support="positive",
        transform=lambda u, shape, scale: scale * quantiles.gamma(u, shape),
        sample=lambda rng, size, shape, scale: scale * rng.standard_gamma(shape, size),
        mean=lambda shape, scale: shape * scale,
        log_density=densities.gamma,
        survival=lambda t, shape, scale: special("gammaincc")(shape, t / scale),
    ),
    "exponential": Distribution(
        limits={"rate": POSITIVE, "scale": POSITIVE},
        positional=0,
        either=("rate", "scale"),
        support="positive",
        transform=lambda u, scale: -scale * np.log1p(-u),
        mean=lambda scale: scale,
        log_density=densities.exponential,
        survival=lambda t, scale: np.exp(-t / scale),
    ),
    "gompertz": Distribution(
        limits={"shape": REAL, "rate": POSITIVE},
        positional=1,
        support="positive",
        transform=transforms.gompertz,
        survival=transforms.gompertz_survival,
    ),
    "weibull": Distribution(
        limits={"shape": POSITIVE, "rate": POSITIVE, "scale": POSITIVE, "hazard": POSITIVE},
        positional=1,
        either=("rate", "scale", "hazard"),
        support="positive",
        transform=lambda u, shape, scale: scale * (-np.log1p(-u)) ** (1 / shape),
        mean=lambda shape, scale: scale * special("gamma")(1 + 1 / shape),
        log_density=densities.weibull,
        survival=lambda t, shape, scale: np.exp(-((t / scale) ** shape)),
    ),
    "bernoulli": Distribution(
        limits={"p": PROBABILITY},
        support="binary",
        transform=transforms.bernoulli,
        mean=lambda p: p,
        log_density=densities.bernoulli,
    ),
    "binomial": Distribution(
        limits={"trials": COUNT, "p": PROBABILITY},
        support="count",
        transform=transforms.binomial,
        sample=lambda rng, size, trials, p: rng.binomial(trials.astype(np.int64), p, size),
        mean=lambda trials, p: trials * p,
        log_density=densities.binomial,
    ),
    "poisson": Distribution(
        limits={"mean": _POISSON_MEAN},
        support="count",
        transform=transforms.poisson,
        sample=lambda rng, size, mean: rng.poisson(mean, size),
        mean=lambda mean: mean,
        log_density=densities.poisson,
    ),
    "negative_binomial": Distribution(
        limits={"mean": NONNEGATIVE, "shape": POSITIVE},
        positional=1,
        support="count",
        transform=transforms.negative_binomial,
        mean=lambda mean, shape: mean,
        log_density=densities.negative_binomial,
    ),
    "categorical": Distribution(
        limits={"probabilities": PROBABILITY, "values": REAL},
        defaults={"values": None},
        transform=transforms.categorical,
        mean=transforms.categorical_mean,
    ),
    "mvnormal": Distribution(
        limits={
            "size": COUNT,
            "mean": REAL,
            "sd": NONNEGATIVE,
            "ar1": CORRELATION,
            "exchangeable": CORRELATION,
            "cov": REAL,
        },
        defaults={"size": None, "mean": 0, "sd": 1, "ar1": None, "exchangeable": None, "cov": None},
        positional=1,
        noise="normal",
        transform=transforms.mvnormal,
        mean=lambda mean, **spread: mean,
    ),
    "randomize": Distribution(
        limits={"p": PROBABILITY, "values": REAL, "strata": REAL, "block": COUNT},
        defaults={"p": 0.5, "values": None, "strata": None, "block": None},
        positional=1,
        # One row alone is a plain draw. The generator balances the rows of a sample.
        transform=lambda u, p, values, **design: transforms.randomize(u, p, values),
        mean=lambda p, values, **design: transforms.randomize_mean(p, values),
    ),
    "flat": Distribution(limits={}, transform=None, log_density=densities.flat),
}
