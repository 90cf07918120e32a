"""Laws drawn at random, each with an estimand whose value has a closed form."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from simstudy.expressions import Expression
from simstudy_plugins.generators.parametric.generator import Parametric


class Case(NamedTuple):
    variables: dict
    estimand: str
    truth: float


def computed_truth(variables, estimand, tolerance=math.inf):
    """The value and the standard error of a named or a declared estimand."""
    roles = {"treatment": "A"} if "A" in variables else {}
    covariates = tuple(name for name in variables if name not in ("A", "Y"))
    expressions = {name: Expression(text) for name, text in variables.items()}
    declaration = Parametric(variables=expressions, outcome="Y", covariates=covariates, **roles)
    with np.errstate(all="ignore"):
        sampler = declaration.prepare(None)
        known = {**sampler.parameters(), **sampler.truths()}
        truth = known.get(estimand) or sampler.declare(Expression(estimand))
        return truth.compute(tolerance)


def rare_cause(rng):
    p, size = 10 ** rng.uniform(-8, -2), 10 ** rng.uniform(0, 6)
    variables = {"W": "normal()", "R": f"bernoulli({p})", "Y": f"normal(W + {size} * R, 1)"}
    return Case(variables, "mean", p * size)


def rare_threshold(rng):
    cut = rng.uniform(2, 6)
    if rng.random() < 0.5:
        return Case({"Y": f"abs(normal()) > {cut}"}, "mean", 2 * stats.norm.sf(cut))
    return Case({"Y": f"normal() > {cut}"}, "mean", stats.norm.sf(cut))


def rare_in_many_dimensions(rng):
    width, cut = rng.integers(2, 40), rng.uniform(1, 5)
    variables = {"X": f"normal(size={width})", "Y": f"sum(X) > {cut * math.sqrt(width)}"}
    return Case(variables, "mean", stats.norm.sf(cut))


def rare_conjunction(rng):
    chances = 10 ** rng.uniform(-2.5, -0.5, rng.integers(2, 5))
    variables = {f"B{j}": f"bernoulli({p})" for j, p in enumerate(chances)}
    return Case({**variables, "Y": " * ".join(variables)}, "mean", chances.prod())


def any_of_many(rng):
    width, cut = rng.integers(2, 25), rng.uniform(3, 5.5)
    variables = {"X": f"normal(size={width})", "Y": f"sum(X > {cut}) > 0"}
    return Case(variables, "mean", -math.expm1(width * stats.norm.logcdf(cut)))


def rare_ratio(rng):
    base, effect = rng.uniform(-14, -3), rng.uniform(0.2, 1.5)
    variables = {"A": "bernoulli(0.5)", "Y": f"logit(uniform()) < {base} + {effect} * A"}
    if rng.random() < 0.5:
        return Case(variables, "log_odds_ratio", effect)
    return Case(variables, "risk_ratio", special.expit(base + effect) / special.expit(base))


def step(rng):
    cut, size = rng.uniform(-2.5, 2.5), rng.uniform(0.1, 5)
    variables = {"W": "normal()", "A": "bernoulli(expit(W))"}
    variables["Y"] = f"normal(W + {size} * A * (W > {cut}), 1)"
    return Case(variables, "ate", size * stats.norm.sf(cut))


def window(rng):
    low, width = rng.uniform(0.1, 0.8), 10 ** rng.uniform(-6, -1)
    return Case({"U": "uniform()", "Y": f"{low} < U < {low + width}"}, "mean", width)


def lognormal(rng):
    sd = rng.uniform(0.5, 5)
    variables = {"W": f"lognormal(0, {sd})", "A": "bernoulli(0.5)", "Y": "normal(A * W, 1)"}
    return Case(variables, "ate", math.exp(sd**2 / 2))


def exponential_of_many(rng):
    width, sd = rng.integers(2, 30), rng.uniform(0.3, 3)
    variables = {"X": f"normal(size={width})"}
    variables["Y"] = f"poisson(exp({sd / math.sqrt(width)} * sum(X)))"
    return Case(variables, "mean", math.exp(sd**2 / 2))


def student(rng):
    df = rng.uniform(1.3, 5)
    absolute_mean = 2 * math.sqrt(df) / ((df - 1) * special.beta(df / 2, 0.5))
    return Case({"Y": f"student_t({df})"}, "mean(abs(Y))", absolute_mean)


def pareto_product(rng):
    shapes = rng.uniform(1.3, 4, rng.integers(1, 4))
    product = " * ".join(f"uniform() ** (-1 / {shape})" for shape in shapes)
    return Case({"Y": product}, "mean", (shapes / (shapes - 1)).prod())


def pole(rng):
    power, centre = rng.uniform(0.1, 0.65), rng.uniform(0.2, 0.8)
    truth = (centre ** (1 - power) + (1 - centre) ** (1 - power)) / (1 - power)
    return Case({"Y": f"abs(uniform() - {centre}) ** -{power}"}, "mean", truth)


def probit(rng):
    width, slope, base = rng.integers(1, 30), rng.uniform(0.1, 0.6), rng.uniform(-5, 1)
    variables = {"X": f"normal(size={width})", "A": "bernoulli(0.5)"}
    variables["Y"] = f"bernoulli(normal_cdf({base} + A + {slope} * sum(X)))"
    treated, control = stats.norm.cdf(np.array([base + 1, base]) / math.sqrt(1 + width * slope**2))
    if rng.random() < 0.5:
        return Case(variables, "risk_ratio", treated / control)
    return Case(variables, "ate", treated - control)


def discrete(rng):
    chances, effects = rng.dirichlet(np.full(4, 0.5)), rng.normal(size=4)
    g = rng.uniform(0.05, 0.95, 4)
    variables = {"G": f"categorical({chances.tolist()})", "A": f"bernoulli({g.tolist()}[G])"}
    variables["Y"] = f"normal(A * {effects.tolist()}[G], 1)"
    estimand = rng.choice(["ate", "att", "ato"])
    weights = {"ate": 1, "att": g, "ato": g * (1 - g)}[estimand] * chances
    return Case(variables, estimand, np.average(effects, weights=weights))


def rare_treatment(rng):
    cut = rng.uniform(-1, 5)
    variables = {"W": "normal()", "A": f"W + normal() > {cut * math.sqrt(2)}"}
    variables["Y"] = "normal(A * W, 1)"
    return Case(variables, "att", stats.norm.pdf(cut) / stats.norm.sf(cut) / math.sqrt(2))


def count_tail(rng):
    mean, least = rng.uniform(0.5, 5), rng.integers(1, 13)
    truth = stats.poisson.sf(least, mean)
    return Case({"Y": f"poisson({mean})"}, f"mean(Y > {least})", truth)


def spread(rng):
    sd, p = rng.uniform(0.3, 1.5), rng.choice([0.1, 0.5, 0.9, 0.999])
    variables = {"Y": f"lognormal(0, {sd})"}
    if rng.random() < 0.5:
        return Case(variables, "sd(Y)", stats.lognorm.std(sd))
    return Case(variables, f"quantile(Y, {p})", stats.lognorm.ppf(p, sd))


FAMILIES = [
    rare_cause, rare_threshold, rare_in_many_dimensions, rare_conjunction, any_of_many, rare_ratio,
    step, window, lognormal, exponential_of_many, student, pareto_product, pole, probit, discrete,
    rare_treatment, count_tail, spread,
]  # fmt: skip


def cases(count, seed):
    """Laws from each family in turn, with the family's name."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        family = FAMILIES[index % len(FAMILIES)]
        yield family.__name__, family(rng)
