"""CPU time a replicate of cross-fitted AIPW with each learner, and glmnet's for the same fits.

The truth is declared, so that none is integrated.
"""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import simstudy
from tests.benchmarks.timing import PEERS
from tests.studies import RUNNING, study

#: For each number of covariates, the replicates that are timed.
PENALISED = {5: 100, 20: 30, 100: 6}
TRUTH = {"estimands": {"ate": 1}}


def correlated(p):
    variables = {
        "X": f"mvnormal({p}, ar1=0.5)",
        "A": "bernoulli(expit(0.5 * X[0]))",
        "Y": "normal(A + X[0] + 0.5 * X[1] + 0.25 * X[2], 1)",
    }
    return {"use": "parametric", "treatment": "A", "outcome": "Y", "variables": variables}


def many_levels(folder, levels=500, rows=20_000):
    rng = np.random.default_rng(0)
    group, w = rng.integers(levels, size=rows), rng.normal(size=rows)
    a = rng.binomial(1, 1 / (1 + np.exp(-0.5 * w)))
    y = a + w + rng.normal(size=levels)[group] + rng.normal(size=rows)
    path = Path(folder) / "levels.parquet"
    pd.DataFrame({"G": [f"g{code}" for code in group], "W": w, "A": a, "Y": y}).to_parquet(path)
    return {"use": "bootstrap", "data": str(path), "treatment": "A", "outcome": "Y"}


def milliseconds(generator, learner, replicates, n=500):
    aipw = {"use": "aipw", "propensity_model": learner, "outcome_model": learner}
    spec = study(generator | TRUTH, {"aipw": aipw}, n)
    simstudy.run(spec, replicates=1, workers=0, quiet=True)  # This pays for the imports.
    start = time.process_time()
    simstudy.run(spec, replicates=replicates, workers=0, quiet=True)
    return 1000 * (time.process_time() - start) / replicates


def glmnet_milliseconds():
    probe = ["Rscript", "-e", "library(glmnet)"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        print("There is no Rscript with glmnet on the PATH, so simstudy is timed alone.")
        return {}
    command = ["Rscript", PEERS / "glmnet.R", *map(str, PENALISED)]
    lines = subprocess.check_output(command, text=True).splitlines()
    return {(name, int(p)): float(taken) for name, p, taken in map(str.split, lines)}


def main():
    in_r = glmnet_milliseconds()
    for learner in ("lasso", "ridge"):
        for p, replicates in PENALISED.items():
            ours, theirs = milliseconds(correlated(p), learner, replicates), in_r.get((learner, p))
            peer = f", glmnet {theirs:.0f} ms: {theirs / ours:.1f} times" if theirs else ""
            print(f"{learner} AIPW, p = {p}: simstudy {ours:.1f} ms{peer}", flush=True)
    print(f"super_learner AIPW: {milliseconds(RUNNING, 'super_learner', 4):.0f} ms", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        taken = milliseconds(many_levels(folder), "boosting", 8, n=5000)
    print(f"boosting AIPW, a category of 500 levels, n = 5000: {taken:.0f} ms", flush=True)
