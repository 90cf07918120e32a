"""A declared law's data and truths, without a run."""

import math

import numpy as np

from simstudy.fit.truths import law_truth
from simstudy.monitor import Monitor
from simstudy.plan.planner import make_plan
from simstudy.plan.resolver import Resolver
from simstudy.spec.load import load_study
from tests.studies import law, study


def resolved(variables, factors=None, **options):
    """The law as a study resolves it."""
    spec = study(law(variables, **options), {"nothing": lambda data: 0.0}, factors=factors or {})
    return make_plan(Resolver(load_study(spec), None, Monitor(quiet=True))).scenarios[0].generator


def drawn(generator, n, replicates=1):
    """The blocks of its first replicates."""
    return list(generator.draw(n, generator.streams.over(range(1, replicates + 1))))


def assert_truth(generator, name, expected, largest_se=2e-3):
    """The truth is within four of its own standard errors, and those are small."""
    value, se = law_truth(generator, name, math.inf)
    assert se <= largest_se, (name, se)
    assert abs(value - expected) <= 4 * se + 1e-12, (name, value, expected, se)


def normal_mean(function):
    """E[function(W)] for a standard normal W, by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    return (function(nodes) * weights).sum() / weights.sum()
