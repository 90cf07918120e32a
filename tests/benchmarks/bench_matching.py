"""Matching on many covariates and on few, and its bootstrap."""

from tests.benchmarks.bench_learners import correlated
from tests.benchmarks.cpu import print_milliseconds
from tests.studies import RUNNING, study


def main():
    for covariates, n, replicates in [(20, 10_000, 4), (50, 2000, 10), (4, 100_000, 2)]:
        spec = study(correlated(covariates), ["matching"], n)
        print_milliseconds(f"{covariates} covariates, n = {n}", spec, replicates)
    bootstrap = {"matching": {"use": "matching", "resamples": 200}}
    print_milliseconds("200 resamples, n = 500", study(RUNNING, bootstrap, 500), 20)
