"""CPU time a replicate of regressions on a category of many levels, drawn from a table."""

import tempfile
import time

import simstudy
from tests.benchmarks.bench_learners import TRUTH, many_levels
from tests.studies import study

#: Each estimator with the levels and n. A GLM AIPW needs rows of both arms in every level.
CASES = [
    ("ols", 50, 500),
    ("ols", 500, 5000),
    ("aipw", 50, 2000),
    ("aipw", 500, 20_000),
]
#: Each case runs for about this many seconds.
SECONDS = 2


def milliseconds(spec, replicates):
    start = time.process_time()
    rows = simstudy.run(spec, replicates=replicates, workers=0, quiet=True).estimates
    taken = time.process_time() - start
    assert (rows.status == "ok").mean() > 0.9
    return 1000 * taken / replicates


def main():
    for estimator, levels, n in CASES:
        with tempfile.TemporaryDirectory() as folder:
            generator = many_levels(folder, levels, rows=max(20_000, 10 * n)) | TRUTH
            spec = study(generator, {estimator: estimator}, n)
            milliseconds(spec, 1)  # This pays for the imports.
            replicates = 2
            while (taken := milliseconds(spec, replicates)) * replicates < 1000 * SECONDS / 2:
                replicates *= 4
        print(f"{estimator}, a category of {levels} levels, n = {n}: {taken:.2f} ms", flush=True)
