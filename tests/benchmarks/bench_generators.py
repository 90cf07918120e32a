"""Gamma, beta and t draws, truths that differ by replicate, and 200 stored replicates."""

import tempfile

import numpy as np
import pandas as pd

from tests.benchmarks.cpu import print_milliseconds
from tests.studies import law, study

FILES = 200
OUTCOMES = [
    "gamma(2 + A, rate=1)",
    "gamma(0.3, scale=exp(A + W))",
    "beta(2 + A, 5)",
    "student_t(4, A + W)",
    "beta(10 * expit(A + W), 10 * expit(-A - W))",
]


def draws():
    for outcome in OUTCOMES:
        covariates = {"W": "normal(0, 1)"} if "W" in outcome else {}
        generator = law({**covariates, "A": "bernoulli(0.5)", "Y": outcome})
        print_milliseconds(
            f"{outcome}, n = 500", study(generator, ["difference_in_means"], 500), 2000
        )


def truths():
    for outcome in ("bernoulli(expit(b*A + W))", "poisson(exp(b*A + W))"):
        variables = {"W": "normal(0, 1)", "A": "bernoulli(expit(W))", "Y": outcome}
        spec = study(law(variables, per_replicate={"b": "normal(1, 0.2)"}), ["g_computation"], 100)
        print_milliseconds(f"a truth for each replicate, {outcome}", spec, 2000)


def files(rows, covariates):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{number}.csv" for number in range(FILES)]
        for path in paths:
            x = rng.normal(size=(rows, covariates)).round(6)
            x[:, covariates // 2 :] = x[:, covariates // 2 :] > 0
            frame = pd.DataFrame(x).add_prefix("x")
            frame = frame.assign(A=rng.integers(2, size=rows), mu0=x[:, 0], mu1=x[:, 0] + 1)
            frame.assign(Y=frame.mu0 + frame.A + rng.normal(size=rows)).to_csv(path, index=False)
        roles = {"treatment": "A", "outcome": "Y", "mu0": "mu0", "mu1": "mu1"}
        spec = study({"use": "files", "data": paths, **roles}, ["ols"], rows)
        print_milliseconds(f"{FILES} files of {rows} rows and {covariates} covariates", spec, FILES)


def main():
    draws()
    truths()
    files(747, 25)  # The shape of the IHDP benchmark.
    files(100, 3)
    files(5000, 10)
