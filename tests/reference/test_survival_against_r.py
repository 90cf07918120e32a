"""Agreement with R's survival package: on data that `survival.R` simulated, and on outside data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simstudy

FOLDER = Path(__file__).parent
R = json.loads((FOLDER / "survival.json").read_text())["fits"]
HORIZONS = {"days": 20, "months": 7}
AFT = {"use": "weibull", "form": "aft", "coefficients": {"log_time_ratio": "A"}}
EVERY_COLUMN = {"covariates": ["age", "stage", "sex", "w"]}
WEIGHTED = {"propensity_model": "glm"}


def estimate(table, estimators):
    spec = {"generators": {"table": {"use": "bootstrap", **table}}, "estimators": estimators}
    return simstudy.estimate(spec).set_index("estimator")


def groups(horizon):
    """Estimators by label, under the roles that they need beside the defaults."""
    curves = {name: f"{name}_difference({horizon})" for name in ("survival", "rmst")}
    two_arms = {
        "category": {"use": "cox", "coefficients": {"b": "stage[late]"}},
        "log_rank": "log_rank",
        "weighted km": {"use": "kaplan_meier", "estimand": curves["survival"], **WEIGHTED}
        | {"se": "weights_known"},
        "weighted cox": {"use": "cox", "se": "robust", **WEIGHTED},
        "weibull": "weibull",
        "weibull aft": AFT,
        "weibull aft robust": AFT | {"se": "robust"},
        "exponential": {"use": "weibull", "shape": 1},
    }
    more_columns = {"log_rank strata": {"use": "log_rank", "strata": ["stage", "sex"]}}
    three_arms = {
        "cox arms": {
            "use": "cox",
            "terms": ["arm", "age", "stage"],
            "estimand": "log_hazard_ratio[low]",
        },
        "log_rank arms": {"use": "log_rank", "strata": "sex"},
    }
    for name, estimand in curves.items():
        two_arms[f"km {name}"] = {"use": "kaplan_meier", "estimand": estimand}
        three_arms[f"km arms {name}"] = {"use": "kaplan_meier", "estimand": f"{estimand}[low]"}
    for ties in ("efron", "breslow"):
        cox = {"use": "cox", "ties": ties}
        two_arms[f"{ties} cox"] = cox
        two_arms[f"{ties} robust"] = cox | {"se": "robust"}
        more_columns[f"{ties} weights"] = cox | {"weights": "w", "terms": ["A", "age", "stage"]}
        more_columns[f"{ties} strata"] = cox | {"weights": "w", "strata": ["stage", "sex"]}
        for name, estimand in curves.items():
            options = {"terms": ["A", "age"], "strata": "sex", "weights": "w", "estimand": estimand}
            more_columns[f"{ties} standardised {name}"] = cox | options
    return [
        ({}, two_arms),
        (EVERY_COLUMN, more_columns),
        ({"treatment": "arm", "control": "placebo", **EVERY_COLUMN}, three_arms),
        ({"cluster": "site"}, {"cox clusters": {"use": "cox", "se": "cluster"}}),
    ]


@pytest.fixture(scope="module")
def fits():
    frames = []
    for unit, horizon in HORIZONS.items():
        table = {"data": FOLDER / "survival.csv", "treatment": "A", "covariates": ["age", "stage"]}
        table["outcome"] = {"time": unit, "event": "died"}
        for roles, estimators in groups(horizon):
            frames.append(estimate(table | roles, estimators).rename(lambda x, u=unit: f"{u} {x}"))
    return pd.concat(frames)


def test_every_fit_has_a_value_from_r(fits):
    assert sorted(fits.index) == sorted(R)
    assert (fits.status == "ok").all()


@pytest.mark.parametrize("label", R)
def test_an_estimate_and_its_error(fits, label):
    assert fits.loc[label, list(R[label])].to_dict() == pytest.approx(R[label], rel=1e-8, abs=0)


def test_the_outside_values(reference_values):
    values = json.loads((reference_values / "r/values.json").read_text())["values"]
    km = {"use": "kaplan_meier", "estimand": "survival_difference(36)"}
    rmst = {"use": "kaplan_meier", "estimand": "rmst_difference(48)"}
    terms, weighting = {"terms": ["A", "X1", "X2"]}, {"covariates": ["X1", "X2"], **WEIGHTED}
    cox, known = {"use": "cox", **terms}, {"se": "weights_known", **weighting}
    # Each entry of the reference, an estimator, and the name there of the error that it has.
    cases = [
        ("cox_stratified_efron", cox | {"strata": "stratum"}, "se"),
        ("km_difference_36", km, "se"),
        ("rmst_difference_48", rmst, "se"),
        ("weibull_aft", AFT | terms, "se"),
        ("standardised_survival_36", km | cox | {"ties": "breslow"}, "se"),
    ]
    marginal = {"km_difference_36": km, "rmst_difference_48": rmst, "cox_efron": {"use": "cox"}}
    for name, entry in marginal.items():
        cases.append((f"ipw_{name}", entry | known, "se"))
        cases.append((f"ipw_{name}", entry | weighting, "se_fitted_propensity"))
    for ties in ("efron", "breslow"):
        entry, weighted = cox | {"ties": ties}, cox | {"ties": ties, "weights": "w"}
        cases.append((f"cox_{ties}", entry, "se"))
        cases.append((f"cox_{ties}", entry | {"se": "robust"}, "robust_se"))
        cases.append((f"cox_weighted_{ties}", weighted, "se"))
        cases.append((f"cox_weighted_{ties}", weighted | {"se": "classical"}, "naive_se"))

    table = {"data": reference_values / "r/survival.csv", "treatment": "A"}
    table |= {"outcome": {"time": "time", "event": "event"}}
    estimators = {f"{name} {error}": entry for name, entry, error in cases}
    rows = estimate(
        table, estimators | {"log_rank": "log_rank", "weibull": {"use": "weibull", **terms}}
    )
    for name, _, error in cases:
        row, expected = rows.loc[f"{name} {error}"], values[name]
        close = pytest.approx([expected["estimate"], expected[error]], 10.0 ** -expected["digits"])
        assert [row.estimate, row.se] == close, name

    test, expected = rows.loc["log_rank"], values["logrank"]
    close = pytest.approx([expected["estimate"], expected["p_value"]], 1e-8)
    assert [test.chi_squared, test.p_value] == close
    row, expected = rows.loc["weibull"], values["weibull_aft"]
    names = ("log_hazard_ratio", "log_hazard_ratio_se", "log_scale")
    close = pytest.approx([expected[name] for name in names], 1e-8)
    assert [row.estimate, row.se, -np.log(row["shape"])] == close
