"""Runs every estimator, for every estimand, in every design, and judges what is accepted.

A combination is refused with an `InputError`; or is skipped, where theory says that the estimator
is not consistent; or is run. One that is run gets a test of each of: no bias, nominal coverage,
nominal size under the null, and a standard error that equals the spread of the errors. It is off
if a p-value is under `FAMILY_ALPHA` over the number of tests in the sweep (Bonferroni), or if more
than `MOST_FAILED` of its fits fail.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import attrs
import numpy as np
from scipy import stats

from simstudy import InputError
from simstudy.fit.truths import law_truth
from simstudy.interfaces import LawTruth
from simstudy.monitor import Monitor
from simstudy.plan.estimand_names import described_estimand
from simstudy.plan.estimands import known_estimands
from simstudy.plan.resolver import Resolver
from simstudy.plugins.registry import Registry
from simstudy.spec.load import load_study
from tests.studies import run, study
from tests.sweep.designs import DESIGNS, OF_CURVES, Holds
from tests.sweep.methods import METHODS

FAMILY_ALPHA = 0.01
MOST_FAILED = 0.01
ALPHA = 0.05

_KNOWN = known_estimands(Registry())
_NEED_A_TIME = {"survival_difference", "rmst_difference"}
ESTIMANDS = [*(name for name in _KNOWN if name not in _NEED_A_TIME), *OF_CURVES, "mean"]
ESTIMANDS.append("equal_survival")
#: Errors are for the population's effect. They are too large for a sample's, unless this holds.
_EXACT_ONLY_IF = {"sample_ate": Holds.SAME_EFFECT, "conditional_ate": Holds.SAME_DIFFERENCE}


class Combination(NamedTuple):
    design: str
    method: str
    estimand: str

    @property
    def general_estimand(self):
        """Its name without any arm."""
        return self.estimand.partition("[")[0]


class Check(NamedTuple):
    """A test that some `value` is the nominal one."""

    combination: Combination
    effect: float
    name: str
    value: float
    p_value: float

    def __str__(self):
        where = " / ".join(self.combination)
        return f"{where}, b = {self.effect}: {self.name} {self.value:.3f} (p = {self.p_value:.0e})"


@attrs.define
class Sweep:
    refused: list[Combination] = attrs.field(factory=list)
    skipped: list[Combination] = attrs.field(factory=list)
    judged: list[Combination] = attrs.field(factory=list)
    checks: list[Check] = attrs.field(factory=list)

    @property
    def off(self):
        """The checks that fail, after Bonferroni's correction."""
        return [check for check in self.checks if check.p_value < FAMILY_ALPHA / len(self.checks)]

    @property
    def never_right(self):
        """The methods and estimands that some design accepts, and in which none is judged."""
        judged = {(each.method, each.general_estimand) for each in self.judged}
        return {(each.method, each.general_estimand) for each in self.skipped} - judged


def sort_combinations(designs=DESIGNS, methods=METHODS):
    """A sweep with no checks yet: which combinations are refused, skipped and to be judged."""
    sweep = Sweep()
    for name in designs:
        design, entries = DESIGNS[name], _entries(name, methods)
        estimands = design.estimands or ESTIMANDS
        labelled = {
            f"{method} for {estimand}": {**entry, "estimand": estimand}
            for method, entry in entries.items()
            for estimand in estimands
        }
        context = load_study(study(design.generator(1), labelled, design.n))
        resolver = Resolver(context, None, Monitor(quiet=True))
        generator = resolver.generator("law", {"n": design.n})
        for estimand in estimands:
            has_truth = _has_truth(generator, estimand)
            for method in entries:
                combination = Combination(name, method, estimand)
                lacks_truth = METHODS[method].has_estimate and not has_truth
                if lacks_truth or _is_refused(resolver, f"{method} for {estimand}", generator):
                    sweep.refused.append(combination)
                elif METHODS[method].is_right(design, estimand):
                    sweep.judged.append(combination)
                else:
                    sweep.skipped.append(combination)
    return sweep


def _has_truth(generator, estimand):
    """False where a run is refused for want of one, as for the odds ratio of a count."""
    try:
        generator.require_truth(estimand)
        if isinstance(generator.truth(estimand), LawTruth):
            law_truth(generator, estimand, tolerance=math.inf)
    except InputError:
        return False
    return True


def _is_refused(resolver, label, generator):
    try:
        resolver.match(resolver.estimator(label, {}), generator)
    except InputError:
        return True
    return False


def run_sweep(designs=DESIGNS, methods=METHODS, replicate_fraction=1.0, workers=0):
    """The sweep over these designs and methods, by name."""
    sweep = sort_combinations(designs, methods)
    for name in designs:
        design, entries = DESIGNS[name], _entries(name, methods)
        by_replicates = defaultdict(dict)
        for _, method, estimand in (each for each in sweep.judged if each.design == name):
            fraction = replicate_fraction * METHODS[method].replicate_fraction
            estimators = by_replicates[round(design.replicates * fraction)]
            entry = estimators.setdefault(method, {**entries[method], "estimand": []})
            entry["estimand"].append(estimand)
        for effect in design.effects:
            for replicates, estimators in by_replicates.items():
                spec = study(design.generator(effect), estimators, design.n, replicates)
                # Each design has a label, and so random numbers, of its own.
                spec["generators"] = {f"{name} {effect}": spec["generators"]["law"]}
                spec |= {"metrics": ["failure_rate"], "criteria": []}
                estimates = run(spec, workers=workers).estimates
                for (method, estimand), rows in estimates.groupby(["estimator", "estimand"]):
                    sweep.checks += judge(Combination(name, method, estimand), effect, rows)
    return sweep


def _entries(design_name, methods):
    """Each method's entry for a design, with its right models and the design's options."""
    design, entries = DESIGNS[design_name], {}
    for name in methods:
        models = METHODS[name].models(design)
        if models is not None and name in (design.methods or METHODS):
            entries[name] = METHODS[name].entry | models | design.options
    return entries


def judge(combination, effect, rows):
    """The checks of one combination's rows of `Results.estimates`."""
    failed = (rows.status != "ok").mean()
    if failed > MOST_FAILED:
        return [Check(combination, effect, "share failed", failed, 0.0)]
    rows = rows[rows.status == "ok"]
    method, known = METHODS[combination.method], described_estimand(combination.estimand, _KNOWN)
    if not method.has_estimate:
        size = _nominal_rate(~(rows.p_value > ALPHA), is_exact=True)
        return [] if effect else [Check(combination, effect, "size", *size)]
    error, se, truth_se = rows.estimate - rows.truth, rows.se, rows.truth_se.fillna(0)
    if known and known.scale == "log":
        error = np.log(rows.estimate / rows.truth)
        se, truth_se = se / rows.estimate, truth_se / rows.truth

    tests = {"bias in SDs": _no_bias(error, truth_se.mean())}
    if method.has_interval:
        needed = _EXACT_ONLY_IF.get(combination.estimand, Holds.NOTHING)
        is_exact = not method.is_conservative and needed in DESIGNS[combination.design].holds
        is_covered = (rows.lower <= rows.truth) & (rows.truth <= rows.upper)
        tests["share not covered"] = _nominal_rate(~is_covered, is_exact)
        tests["SD of error / se"] = _unit_spread(error / se, is_exact)
        is_null = known and np.allclose(rows.truth, known.null_value, rtol=0, atol=1e-9)
        if is_null and rows.p_value.notna().any():
            tests["size"] = _nominal_rate(~(rows.p_value > ALPHA), is_exact)
    return [
        Check(combination, effect, name, value, 0.0 if math.isnan(p_value) else p_value)
        for name, (value, p_value) in tests.items()
    ]


def _no_bias(error, truth_se):
    """A t test, which allows for the truth's own error."""
    t = error.mean() / math.hypot(error.sem(), truth_se)
    return error.mean() / error.std(), 2 * stats.t.sf(abs(t), len(error) - 1)


def _nominal_rate(events, is_exact):
    """An exact binomial test of the rate `ALPHA`."""
    count, total = int(events.sum()), len(events)
    too_many = stats.binom.sf(count - 1, total, ALPHA)
    too_few = stats.binom.cdf(count, total, ALPHA)
    return count / total, 2 * min(too_many, too_few) if is_exact else too_many


def _unit_spread(z, is_exact):
    """A chi-squared test that standardised errors have variance 1. It is keener than coverage."""
    df, sd = len(z) - 1, z.std(skipna=False)
    too_wide, too_narrow = stats.chi2.sf(df * sd**2, df), stats.chi2.cdf(df * sd**2, df)
    return sd, 2 * min(too_wide, too_narrow) if is_exact else too_wide
