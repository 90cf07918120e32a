"""Matching on many covariates and on few, and its bootstrap."""

from tests.benchmarks.cpu import print_milliseconds
from tests.studies import RUNNING, law, study


def correlated(covariates):
    return law(
        {
            "X": f"mvnormal({covariates}, ar1=0.5)",
            "A": "bernoulli(expit(0.5 * X[0]))",
            "Y": "normal(A + X[0] + 0.5 * X[1] + 0.25 * X[2], 1)",
        }
    )


def main():
    for covariates, n, replicates in [(20, 10_000, 4), (50, 2000, 10), (4, 100_000, 2)]:
        spec = study(correlated(covariates), ["matching"], n)
        print_milliseconds(f"{covariates} covariates, n = {n}", spec, replicates)
    bootstrap = {"matching": {"use": "matching", "resamples": 200}}
    print_milliseconds("200 resamples, n = 500", study(RUNNING, bootstrap, 500), 20)
