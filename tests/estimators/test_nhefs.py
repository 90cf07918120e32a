"""Against R's tmle and Matching packages, statsmodels, and stacked estimating equations."""

import json

import pytest

import simstudy
from tests.studies import NHEFS

MAIN = ["sex", "race", "age", "smokeintensity", "smokeyrs", "wt71"]
SQUARES = ["age**2", "smokeintensity**2", "smokeyrs**2", "wt71**2"]
BOOK = [*MAIN, *SQUARES, "education", "exercise", "active"]


def estimators(terms):
    glm = {"use": "glm", "terms": terms}
    g, q = {"propensity_model": glm}, {"outcome_model": glm}
    product = {"use": "glm", "terms": [*terms, "qsmk", "qsmk * smokeintensity"]}
    return {
        "diff_means_welch": "difference_in_means",
        "ols_hc1": {"use": "ols", "terms": terms, "se": "hc1"},
        "ols_hc3": {"use": "ols", "terms": terms},
        "ra_ate": {"use": "g_computation", **q},
        "ra_att": {"use": "g_computation", "estimand": "att", **q},
        "book_standardisation": {"use": "g_computation", "pooled": True, "outcome_model": product},
        "ipw_hajek_ate": {"use": "ipw", **g},
        "ipw_hajek_ate_weights_known": {"use": "ipw", "se": "weights_known", **g},
        "ipw_hajek_att": {"use": "ipw", "estimand": "att", **g},
        "ipw_ht_ate": {"use": "ipw", "normalize": False, **g},
        "aipw_ate_if": {"use": "aipw", **g, **q},
        "aipw_ate_if_ddof1": {"use": "aipw", "se": "influence_ddof1", **g, **q},
        "aipw_ate_mest": {"use": "aipw", "se": "sandwich", **g, **q},
        "aipw_att_if": {"use": "aipw", "estimand": "att", **g, **q},
        "aipw_att_mest": {"use": "aipw", "estimand": "att", "se": "sandwich", **g, **q},
        "aipw_ate_pooledq_if": {"use": "aipw", "pooled": True, **g, **q},
        "tmle_pooledq": {"use": "tmle", "pooled": True, **g, **q},
        "tmle_perarmq_nobound": {"use": "tmle", **g, **q},
        "tmle_perarmq_nobound_weighted": {"use": "tmle", "fluctuation": "weight", **g, **q},
    }


@pytest.mark.parametrize(("name", "terms"), [("nhefs_main", MAIN), ("nhefs_book", BOOK)])
def test_estimates_and_errors_match_the_reference(reference_values, name, terms):
    stored = json.loads((reference_values / "nhefs.json").read_text())
    expected = stored["specifications"][name]["estimators"]
    table = {"use": "bootstrap", "data": NHEFS, "treatment": "qsmk", "outcome": "wt82_71"}
    table["covariates"] = [term for term in terms if term not in SQUARES]
    chosen = {label: entry for label, entry in estimators(terms).items() if label in expected}
    rows = simstudy.estimate({"generators": {"nhefs": table}, "estimators": chosen})
    assert list(rows.estimator) == list(chosen)
    for row in rows.itertuples():
        wanted = expected[row.estimator]
        assert (row.estimate, row.se) == pytest.approx(
            (wanted["estimate"], wanted["se"]), abs=1e-7
        ), row.estimator
