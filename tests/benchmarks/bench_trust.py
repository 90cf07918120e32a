"""Whether a learned simulator says when it should not be trusted.

`gaps` is the level and power of `estimator_gaps`, on fresh tables of 2000 rows. `seeds` compares a
figure's spread over seeds, on one table, with the errors that each run reports. PARTS chooses
between them, and TABLES sets the number of tables.
"""

import os

import numpy as np
import pandas as pd

from tests.advice import LAWS, table_of
from tests.studies import run, study

ROLES = {"treatment": "A", "outcome": "Y"}
GLM_PLASMODE = {"use": "plasmode", "propensity_model": "glm", "outcome_model": "glm", **ROLES}
ROWS, ESTIMATORS = 2000, ["ols", "aipw"]


def is_rejected(law, seed):
    generator = GLM_PLASMODE | {"data": table_of(LAWS[law], ROWS, seed)}
    results = run(study(generator, ESTIMATORS, replicates=2, seed=seed, metrics=["bias"]))
    return results.criteria.p_adjusted.min() < 0.05


def gaps():
    tables = int(os.environ.get("TABLES", 20))
    # A GLM plasmode is right for `linear`, and a level takes more tables to see than a power.
    for law, count in [("ushape", tables), ("product", tables), ("linear", 10 * tables)]:
        rejected = sum(is_rejected(law, seed) for seed in range(1, count + 1))
        print(f"estimator_gaps rejects a GLM plasmode on {rejected} of {count} {law} tables")


def seeds():
    generator = {"use": "autoregressive", "data": table_of(LAWS["product"], ROWS, 1), **ROLES}
    keys = {"criteria": [], "metrics": ["bias", "rmse", "coverage"]}
    summary = pd.concat(
        run(study(generator, ESTIMATORS, ROWS, replicates=300, seed=seed, **keys)).summary
        for seed in range(1, 6)
    )
    for (estimator, metric), rows in summary.groupby(["estimator", "metric"]):
        mcse, refit_sd = np.sqrt((rows[["mcse", "refit_sd"]] ** 2).mean())
        of_mean = np.hypot(mcse, refit_sd / np.sqrt(5))
        print(
            f"{estimator}, {metric}: {rows.value.min():.3f} to {rows.value.max():.3f}, "
            f"SD {rows.value.std():.4f}; mcse {mcse:.4f}, refit_sd {refit_sd:.4f}, "
            f"so {of_mean:.4f} for a mean of five"
        )


def main():
    for part in (gaps, seeds):
        if part.__name__ in os.environ.get("PARTS", "gaps seeds").split():
            part()
