"""Truths and kept bias of simulators learned from several arms, and from a censored outcome.

Each figure is a mean over fresh tables of the tests' laws, where W confounds through its square.
"""

import numpy as np
import pandas as pd

import simstudy
from tests.generators import test_learned_arms as arms
from tests.generators import test_learned_survival as survival
from tests.studies import run, study

TABLES, ROWS, LARGE_ROWS = 5, 2000, 200_000
SURVIVAL = np.mean(
    np.exp(-36 * survival.rate(1, survival.GRID)) - np.exp(-36 * survival.rate(0, survival.GRID))
)
#: For each design: its tables, their roles, a main-terms estimator, and the law's truth.
DESIGNS = {
    "three arms": (
        arms.table,
        {"treatment": "A", "outcome": "Y", "control": "placebo"},
        {"use": "ols", "estimand": "ate[high]"},
        2.0,
    ),
    "censored": (
        survival.table,
        {"treatment": "A", "outcome": survival.OUTCOME},
        {"use": "cox", "estimand": "survival_difference(36)"},
        SURVIVAL,
    ),
}


def measured(table, roles, estimator, truth):
    """The law's truth and bias, beside the simulators'."""
    estimators = {"main": estimator}
    large = {"use": "bootstrap", "data": table(LARGE_ROWS, seed=0), **roles}
    on_large = simstudy.estimate({"generators": {"table": large}, "estimators": estimators})
    truths, biases = [], []
    for seed in range(11, 11 + TABLES):
        generator = {"use": "autoregressive", "data": table(ROWS, seed), "refits": 1, **roles}
        rows = run(study(generator, estimators, ROWS, 50, criteria=[])).estimates
        truths.append(rows.truth.mean())
        biases.append((rows.estimate - rows.truth).mean())
    return {
        "truth": truth,
        "learned truth": np.mean(truths),
        "its SD": np.std(truths, ddof=1),
        "bias": on_large.estimate.item() - truth,
        "learned bias": np.mean(biases),
    }


def main():
    print(pd.DataFrame({name: measured(*design) for name, design in DESIGNS.items()}).T.round(3))
