"""Small studies, and ways to run them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import simstudy
from simstudy.report.findings import findings

ROOT = Path(__file__).parents[1]
NHEFS = "package:causaldata/nhefs_complete/nhefs_complete.dta"
RUNNING_ATE = 0.0798781195
KEYS = ["generator", "n", "estimator", "estimand", "replicate"]


def law(variables=None, **options):
    variables = variables or {
        "W": "normal(0, 1)",
        "A": "bernoulli(expit(0.5 * W))",
        "Y": "normal(A + W + 0.5 * A * W, 1)",
    }
    roles = {
        role: name for role, name in [("treatment", "A"), ("outcome", "Y")] if name in variables
    }
    return {"use": "parametric", "variables": variables, **roles, **options}


RUNNING = law(
    {
        **dict.fromkeys(["W1", "W2", "W3"], "normal(0, 1)"),
        "V1": "bernoulli(1/3)",
        "V2": "bernoulli(1/2)",
        "A": "bernoulli(clip(expit(0.8 * W1), 0.01, 0.99))",
        "Y": "normal(0.5*expit(-5*A*(W1 - 1) + 3*(1 - A)*(W2 + 0.5)) + 0.5*expit(W3), 1/25)",
    }
)


def study(generator=None, estimators=None, n=100, replicates=20, **keys):
    return {
        "seed": 1,
        "replicates": replicates,
        "sample_sizes": n if isinstance(n, list) else [n],
        "generators": {"law": generator or law()},
        "estimators": estimators or {"aipw": "aipw"},
        **keys,
    }


def run(spec, out=None, **options):
    return simstudy.run(spec, out, **{"workers": 0, "quiet": True, "report": False, **options})


def measure(results, metric, **where):
    """The one summary row that matches."""
    rows = results.summary[results.summary.metric == metric]
    for name, value in where.items():
        rows = rows[rows[name] == value]
    assert len(rows) == 1
    return rows.iloc[0]


def said(results):
    """The text of every claim, the answer's first."""
    answer, details, _ = findings(results._report_data)
    return [claim.text for claim in (*answer, *details)]


def assert_near(row, expected, errors=4):
    assert abs(row.value - expected) <= errors * row.mcse, (row.value, expected, row.mcse)


def assert_mean(values, expected, errors=4):
    values = np.asarray(values, dtype=float)
    mcse = values.std(ddof=1) / np.sqrt(len(values))
    assert abs(values.mean() - expected) <= errors * mcse + 1e-12, (values.mean(), expected, mcse)


def assert_same_rows(first, second):
    first, second = (
        frame.drop(columns=["seconds", "traceback"])
        .dropna(axis=1, how="all")
        .sort_values(KEYS, kind="stable")
        .reset_index(drop=True)
        for frame in (first, second)
    )
    pd.testing.assert_frame_equal(first, second, rtol=0, atol=1e-10, check_like=True)


def on_table(frame, estimators, **options):
    """The estimators' rows on one table, by label."""
    roles = {role: name for role, name in [("treatment", "A"), ("outcome", "Y")] if name in frame}
    generator = {"use": "bootstrap", "data": frame, **roles, **options}
    spec = {"generators": {"table": generator}, "estimators": estimators}
    return simstudy.estimate(spec).set_index("estimator")


def command(*arguments):
    return [sys.executable, "-m", "simstudy", *map(str, arguments)]


def cli(*arguments, **options):
    return subprocess.run(
        command(*arguments), capture_output=True, text=True, timeout=300, **options
    )
