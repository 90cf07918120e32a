"""A slice of the sweep. `python -m tests.benchmarks sweep` runs it all."""

import pandas as pd
import pytest

from simstudy import InputError
from simstudy.plugins.registry import Registry
from tests.studies import law, run, study
from tests.sweep.designs import DESIGNS
from tests.sweep.methods import METHODS
from tests.sweep.sweep import ESTIMANDS, Combination, Sweep, judge, run_sweep, sort_combinations

QUICK_DESIGNS = ["binary trial", "varying effect", "waiting time", "categories", "within clusters"]
QUICK_DESIGNS += ["whole doses", "folds", "calibration", "survival trial"]


def test_every_estimator_and_estimand_is_judged_in_some_design():
    sweep, registry = sort_combinations(), Registry()
    built_in = {
        name
        for name in registry.names("estimator")
        if registry.find("estimator", name).origin == "simstudy"
    }
    assert {METHODS[each.method].entry["use"] for each in sweep.judged} == built_in
    assert {each.method for each in sweep.judged} == METHODS.keys()
    assert {each.design for each in sweep.judged} == DESIGNS.keys() - {"posterior in clusters"}
    assert not sweep.never_right
    assert set(ESTIMANDS) <= {each.estimand for each in sweep.judged}


def test_a_slice_of_the_sweep():
    sweep = run_sweep(QUICK_DESIGNS, replicate_fraction=0.2)
    assert len(sweep.judged) > 500
    assert not sweep.off, "\n".join(map(str, sweep.off))


@pytest.fixture(scope="module")
def sound_rows():
    design = DESIGNS["continuous trial"]
    return run(study(design.generator(0), ["ols"], 200, 1000)).estimates


@pytest.mark.parametrize(
    ("fault", "caught_by"),
    [
        (lambda rows: rows, set()),
        (lambda rows: rows.assign(estimate=rows.estimate + rows.se / 4), {"bias in SDs"}),
        (lambda rows: rows.assign(se=rows.se * 0.85), {"SD of error / se"}),
        (lambda rows: rows.assign(se=rows.se * 1.15), {"SD of error / se"}),
        (lambda rows: rows.assign(lower=rows.estimate - rows.se), {"share not covered"}),
        (lambda rows: rows.assign(p_value=rows.p_value / 2), {"size"}),
        (lambda rows: pd.concat([rows, rows[:20].assign(status="error")]), {"share failed"}),
    ],
)
def test_the_judge_catches_each_fault(sound_rows, fault, caught_by):
    checks = judge(Combination("continuous trial", "ols", "ate"), 0, fault(sound_rows))
    assert {check.name for check in Sweep(checks=checks).off} == caught_by


@pytest.mark.parametrize(
    ("treatment", "estimator", "message"),
    [
        ("poisson(2)", {"use": "aipw"}, "must have two values"),
        (
            "bernoulli(0.5)",
            {"use": "matching", "distance": "propensity", "resamples": 20},
            "the bootstrap gives wrong",
        ),
        (
            "bernoulli(0.5)",
            {"use": "regression", "estimand": "mean"},
            'say which term estimates "mean"',
        ),
        (
            "bernoulli(0.5)",
            {"use": "regression", "family": "poisson", "estimand": "hazard_ratio"},
            "write estimand: {hazard_ratio: rate_ratio}",
        ),
    ],
)
def test_what_can_never_be_right_is_refused(treatment, estimator, message):
    variables = {"A": treatment, "Y": "exponential(rate=exp(A))"}
    generator = law(variables, estimands={"hazard_ratio": "exp(1)"})
    with pytest.raises(InputError, match=message):
        run(study(generator, {"e": estimator}))


def test_both_fluctuations_of_tmle_can_be_resampled():
    """With a constant propensity, 1 / g as a covariate and as a weight give the same fit."""
    tmle = {"use": "tmle", "propensity_model": {"use": "glm", "terms": []}, "resamples": 30}
    estimators = {kind: {**tmle, "fluctuation": kind} for kind in ("covariate", "weight")}
    rows = run(study(law(), estimators, 200, 3)).estimates
    covariate, weight = (rows.se[rows.estimator == kind].to_numpy() for kind in estimators)
    assert weight == pytest.approx(covariate, rel=1e-6)
