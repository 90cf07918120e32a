"""What a plugin written as a function costs beyond its own work, and start-up."""

import statistics
import tempfile
from pathlib import Path

from tests.benchmarks.timing import seconds, study_seconds
from tests.studies import command, law, study

PLUGINS = """
import numpy as np
import simstudy

COLUMNS = {"A": np.arange(20) % 2, "Y": np.arange(20.0)}

@simstudy.estimator
def idle(data):
    data.outcome, data.treatment
    return simstudy.Estimate(1.0, se=1.0)

@simstudy.generator
def fixed(n, rng):
    return simstudy.Dataset(COLUMNS, treatment="A", outcome="Y", truth={"ate": 1})
"""
CALLS = 100_000


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "idle.py"
        path.write_text(PLUGINS)

        def timed(generator, **estimators):
            estimators["base"] = "difference_in_means"
            return study_seconds(study(generator, estimators, 20, CALLS, plugins=[str(path)]), 1)

        base = timed(law())
        print(f"an estimator: {(timed(law(), idle='idle') - base) / CALLS * 1e6:.1f} us a call")
        print(
            "a generator, over a declared law: "
            f"{(timed('fixed') - base) / CALLS * 1e6:.1f} us a call"
        )
    print(f"--help: {statistics.median(seconds(command('--help')) for _ in range(5)):.3f} s")
