"""Curves that are interpolated in the baseline hazard, against those computed at every event."""

import numpy as np
import pytest

from simstudy_plugins.survival import interpolation
from simstudy_plugins.survival.interpolation import HazardNodes
from tests.studies import assert_same_rows, law, run, study


@pytest.mark.parametrize("largest_risk", [1e-6, 0.05, 1, 7, 60, 2000])
def test_a_few_nodes_give_every_curve_to_its_rounding(largest_risk):
    rng = np.random.default_rng(0)
    hazards = np.sort(rng.uniform(0, 1, 1000) ** 3)
    risks = largest_risk * np.append(rng.uniform(0, 1, 99) ** 4, 1)
    nodes = HazardNodes.of(hazards, risks)
    assert len(nodes.hazards) < 300
    curves = nodes.at_events(np.exp(-np.outer(nodes.hazards, risks)))
    np.testing.assert_allclose(curves, np.exp(-np.outer(hazards, risks)), rtol=0, atol=1e-11)


@pytest.mark.parametrize("largest_risk", [1e6, np.inf, np.nan])
def test_an_extreme_risk_keeps_every_event(largest_risk):
    hazards = np.linspace(0.001, 1, 1000)
    assert HazardNodes.of(hazards, np.append(np.ones(99), largest_risk)).basis is None


def test_a_restricted_mean_and_its_error_are_those_from_every_event(monkeypatch):
    variables = {
        "W": "normal(0, 1)",
        "site": "bernoulli(0.5)",
        "A": "bernoulli(expit(W))",
        "T": "exponential(rate=exp(W - A))",
    }
    cohort = law(variables, outcome={"time": "T", "censoring": 3}, estimands={"gain": 0})
    cox = {"use": "cox", "strata": ["site"], "estimand": {"gain": "rmst_difference(2)"}}
    spec = study(cohort, {"cox": cox}, 1500, 3)
    interpolated = run(spec).estimates
    monkeypatch.setattr(interpolation, "_FEW_HEIGHTS", np.inf)
    assert (interpolated.status == "ok").all()
    assert_same_rows(interpolated, run(spec).estimates)
