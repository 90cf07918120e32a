"""Agreement with R, on data of our own. The tests need neither R nor any outside file.

`make_data.R` simulated the CSV files here, and `compute.R` wrote R's answers to `values.json`, with
the source of each and the packages' versions. To add a case, record it there, run that script from
this folder, and give it an entry here under the same label.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

import simstudy

FOLDER = Path(__file__).parent
R = json.loads((FOLDER / "values.json").read_text())
COVARIATES = ["age", "severity", "smoker", "visits", "region"]
CONTRASTS = ["mean_treated", "mean_control", "log_risk_ratio", "log_odds_ratio"]
GLMS = {"logistic": "event", "poisson": "count"}


def coefficient(term, **options):
    return {"use": "regression", "coefficients": {"coefficient": term}, **options}


def glm(family, se):
    return coefficient("A", response=GLMS[family], family=family, se=se)


CURVED = ["A", "severity", "severity**2", "A * severity", "region"]
MATCHING = {
    "matching": {},
    "matching_homoskedastic": {"se": "homoskedastic"},
    "matching_three": {"neighbors": 3},
    "matching_ties": {"covariates": ["smoker", "visits"]},
    "matching_propensity": {"distance": "propensity", "se": "heteroskedastic"},
    "matching_corrected": {"bias_correction": True},
}
CONTINUOUS = {
    "welch": {"use": "difference_in_means"},
    "student": {"use": "difference_in_means", "se": "pooled"},
    "mean": {"use": "mean", "of": "severity"},
    **{f"ols_{se}": {"use": "ols", "se": se} for se in ("classical", "hc0", "hc1", "hc2", "hc3")},
    "linear_intercept": coefficient("intercept", terms=CURVED),
    "linear_square": coefficient("severity**2", terms=CURVED),
    "linear_product": coefficient("A * severity", terms=CURVED),
    "linear_level": coefficient("region[south]", terms=CURVED),
    "g_computation_ate": {"use": "g_computation"},
    "g_computation_att": {"use": "g_computation", "estimand": "att"},
    "ipw_ate": {"use": "ipw"},
    "ipw_att": {"use": "ipw", "estimand": "att"},
    "ipw_unnormalised": {"use": "ipw", "normalize": False},
    "ipw_weights_known": {"use": "ipw", "se": "weights_known"},
    "overlap_weights": {"use": "overlap_weights"},
    "aipw_ate": {"use": "aipw"},
    "aipw_ddof1": {"use": "aipw", "se": "influence_ddof1"},
    "aipw_pooled": {"use": "aipw", "pooled": True},
    "aipw_sandwich": {"use": "aipw", "se": "sandwich"},
    "aipw_att": {"use": "aipw", "estimand": "att"},
    "aipw_att_sandwich": {"use": "aipw", "estimand": "att", "se": "sandwich"},
    "tmle_ate": {"use": "tmle"},
    "tmle_pooled": {"use": "tmle", "pooled": True},
    "tmle_weighted": {"use": "tmle", "fluctuation": "weight"},
    "partially_linear": {"use": "partially_linear"},
    "entropy_balancing_ate": {"use": "entropy_balancing"},
    "entropy_balancing_att": {"use": "entropy_balancing", "estimand": "att"},
    **{
        f"{label}_{estimand}": {"use": "matching", "estimand": estimand, **options}
        for label, options in MATCHING.items()
        for estimand in ("ate", "att")
    },
}
BINARY = {
    "g_computation_pooled": {"use": "g_computation", "pooled": True},
    "tmle_binary": {"use": "tmle"},
    "tmle_log_risk_ratio": {"use": "tmle", "estimand": "log_risk_ratio"},
    "tmle_log_odds_ratio": {"use": "tmle", "estimand": "log_odds_ratio"},
    **{
        f"{use}_{estimand}": {"use": use, "estimand": estimand}
        for use in ("g_computation", "ipw", "aipw")
        for estimand in CONTRASTS
    },
}
OWN_TERMS = ["A", "severity", "clinic == 20", "clinic == 25"]
CLUSTERED = {
    "ols_cluster": {"use": "ols", "se": "cluster"},
    **{f"{use}_cr2": {"use": use} for use in ("ols", "difference_in_means", "mean")},
    "linear_cr2_singular": coefficient("A", terms=OWN_TERMS),
}
ERRORS = ("classical", "robust", "hc3")
#: Estimators by label, under the roles that they need beside the defaults.
GROUPS = [
    ({}, CONTINUOUS),
    ({"outcome": "event"}, BINARY),
    (
        {"treatment": "dose"},
        {"ols_dose": {"use": "ols"}, "partially_linear_dose": {"use": "partially_linear"}},
    ),
    ({"cluster": "clinic"}, CLUSTERED),
    ({"outcome": "event", "cluster": "clinic"}, {"logistic_cr2": coefficient("A")}),
    (
        {"outcome": "count", "cluster": "clinic"},
        {
            "poisson_cr2": coefficient("A", family="poisson"),
            "poisson_cr2_singular": coefficient("A", family="poisson", terms=OWN_TERMS),
        },
    ),
    *(
        ({"outcome": response}, {f"{family}_{se}": glm(family, se) for se in ERRORS})
        for family, response in GLMS.items()
    ),
    *(
        ({"outcome": response, "cluster": "clinic"}, {f"{family}_cluster": glm(family, "cluster")})
        for family, response in GLMS.items()
    ),
]


def assert_agrees(row, values, **tolerance):
    expected = {name: value for name, value in values.items() if name != "source"}
    assert row[list(expected)].to_dict() == pytest.approx(expected, **tolerance)


@pytest.fixture(scope="module")
def fits():
    table = {"use": "bootstrap", "data": FOLDER / "cohort.csv", "covariates": COVARIATES}
    table |= {"treatment": "A", "outcome": "Y"}
    frames = [
        simstudy.estimate({"generators": {"cohort": table | roles}, "estimators": estimators})
        for roles, estimators in GROUPS
    ]
    return pd.concat(frames).set_index("estimator")


def test_every_fit_has_a_value_from_r(fits):
    assert sorted(fits.index) == sorted(R["fits"])
    assert (fits.status == "ok").all()


@pytest.mark.parametrize("label", R["fits"])
def test_an_estimate_and_its_error(fits, label):
    assert_agrees(fits.loc[label], R["fits"][label], rel=0, abs=1e-8)


@pytest.fixture(scope="module")
def summary():
    columns = {"estimate": "estimate", "se": "se", "method": "method", "replicate": "replicate"}
    results = simstudy.summarize(FOLDER / "results.csv", **columns, truth=0.4, reference="mean")
    return results.summary.set_index(["estimator", "metric"])


@pytest.mark.parametrize("metric", R["metrics"]["median"])
@pytest.mark.parametrize("method", R["metrics"])
def test_a_metric_and_its_monte_carlo_error(summary, method, metric):
    assert_agrees(summary.loc[method, metric], R["metrics"][method][metric], rel=1e-8)


@pytest.fixture(scope="module")
def marginals():
    cohort = pd.read_csv(FOLDER / "cohort.csv")
    results = simstudy.assess(
        cohort[:200],
        cohort[200:],
        FOLDER / "synthetic.csv",
        treatment="A",
        outcome="Y",
        covariates=COVARIATES,
        criteria=["marginals"],
    )
    return results.criteria.set_index("column")


@pytest.mark.parametrize("column", R["marginals"])
def test_a_marginal_test(marginals, column):
    assert_agrees(marginals.loc[column], R["marginals"][column], rel=1e-8)
