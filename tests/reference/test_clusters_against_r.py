"""`mixed_model` beside lmerTest, and `gee` beside geepack. `clusters.R` wrote `clusters.json`."""

import json
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

from tests.studies import on_table

FOLDER = Path(__file__).parent
R = json.loads((FOLDER / "clusters.json").read_text())["fits"]
TERMS = ["A", "severity", "region"]


def mixed(term):
    return {"use": "mixed_model", "terms": [*TERMS, "clinic > 12"], "coefficients": {"b": term}}


def gee(**options):
    return {"use": "gee", "coefficients": {"b": "A"}, "se": "robust", **options}


ENTRIES = {
    "mixed_within": mixed("A"),
    "mixed_between": mixed("clinic > 12"),
    "mixed_intercept": mixed("intercept"),
    "mixed_level": mixed("region[south]"),
    "gee_linear": gee(terms=TERMS),
    "gee_logistic": gee(terms=TERMS, response="event"),
    "gee_poisson": gee(terms=TERMS, response="count", family="poisson"),
}


def assert_agrees(row, expected, rel):
    """A row holds no degrees of freedom, but at the level 0.95 its interval shows them."""
    df = expected.pop("df", None)
    assert row[list(expected)].to_dict() == pytest.approx(expected, rel=rel, abs=1e-12)
    quantile = stats.norm.ppf(0.975) if df is None else stats.t.ppf(0.975, df)
    assert (row.upper - row.estimate) / row.se == pytest.approx(quantile, rel=rel / (df or 1))


def test_the_cohort():
    rows = on_table(pd.read_csv(FOLDER / "cohort.csv"), ENTRIES, cluster="clinic")
    assert sorted(rows.index) == sorted(R)
    for label, values in R.items():
        # lmerTest differentiates numerically.
        assert_agrees(rows.loc[label], dict(values), 1e-5 if label.startswith("mixed") else 1e-8)


def test_the_schools(reference_values):
    values = json.loads((reference_values / "r/values.json").read_text())["values"]
    table = pd.read_csv(reference_values / "r/clusters.csv")
    table["centred"] = table.Y - table.groupby("site").Y.transform("mean")
    entries = {
        "lmm_reml_A": {"use": "mixed_model"},
        "lmm_reml_X": {"use": "mixed_model", "coefficients": {"b": "X"}},
        "lmm_reml_boundary_A": {"use": "mixed_model", "response": "centred", "estimand": "A"},
        "gee_exchangeable_gaussian": {"use": "gee", "se": "robust"},
        "gee_exchangeable_binomial": gee(response="B"),
    }
    ours = {name: name for name in ("estimate", "se", "df", "residual_variance")}
    ours |= {"site_variance": "cluster_variance", "alpha": "working_correlation"}
    ours |= {"scale": "dispersion"}
    entries = {label: {**entry, "terms": ["A", "X"]} for label, entry in entries.items()}
    rows = on_table(table, entries, cluster="site", covariates=["X", "B", "centred"])
    for label in entries:
        expected = {ours[name]: value for name, value in values[label].items() if name in ours}
        assert_agrees(rows.loc[label], expected, 10.0 ** -values[label]["digits"])
