"""The laws and models of the Bayesian benchmarks, and their timing.

Times are of the processor, on one thread and with imports left out. Ours include the engine and
the drawing of data. `QUICK=1` takes fewer replicates, over which our fixed costs weigh more.
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
from threadpoolctl import threadpool_limits

import simstudy
from tests.benchmarks.timing import PEERS
from tests.studies import law, study

IS_QUICK = bool(os.environ.get("QUICK"))
SLOPES = [0.5, -1, 0.25, 0]
SIGMA = [15, 10, 16, 11, 9, 11, 10, 18]
SCHOOL_PRIORS = {"mu": "normal(0, 5)", "tau": "half_cauchy(5)", "z": "normal(0, 1, size=8)"}
SCHOOL_LIKELIHOOD = {"y": f"normal(mu + tau * z, {SIGMA})"}

#: Each has its n, its law and its model.
CASES = {
    "logistic": (
        200,
        law({"X": "mvnormal(4)", "Y": f"bernoulli(expit(-0.3 + dot(X, {SLOPES})))"}),
        {
            "priors": {"a": "normal(0, 5)", "b": "normal(0, 5, size=4)"},
            "likelihood": {"Y": "bernoulli(expit(a + dot(X, b)))"},
        },
    ),
    "hierarchical": (
        500,
        law(
            {"G": "floor(uniform(0, 20))", "Y": "normal(1 + u[G], 1)"},
            per_replicate={"u": "normal(0, 0.5, size=20)"},
        ),
        {
            "priors": {
                "a": "normal(0, 5)",
                "t": "half_normal(1)",
                "z": "normal(0, 1, size=20)",
                "s": "half_normal(2)",
            },
            "likelihood": {"Y": "normal(a + t * z[G], s)"},
            "expectations": {"a": "a"},
        },
    ),
    "dose_response": (
        100,
        law({"D": "uniform(0, 10)", "Y": "student_t(4, 1 + 3 * D / (2 + D), 0.5)"}),
        {
            "priors": {
                "e0": "normal(0, 5)",
                "emax": "normal(0, 5)",
                "ed50": "lognormal(0, 1)",
                "s": "half_normal(2)",
            },
            "likelihood": {"Y": "student_t(4, e0 + emax * D / (ed50 + D), s)"},
        },
    ),
    "eight_schools": (
        1,
        law(SCHOOL_LIKELIHOOD, per_replicate=SCHOOL_PRIORS),
        {"priors": SCHOOL_PRIORS, "likelihood": SCHOOL_LIKELIHOOD, "expectations": {"mu": "mu"}},
    ),
}


def milliseconds(work, replicates):
    """For each replicate of `work(replicates)`, after a short call has paid for imports."""
    with threadpool_limits(1):
        work(1)
        start = time.process_time()
        result = work(replicates)
        return (time.process_time() - start) / replicates * 1e3, result


def ours(case, replicates, **options):
    """Milliseconds for each replicate, and one row of each fit."""
    n, generator, model = CASES[case]
    spec = study(generator, {"ours": model | options}, n)

    def work(count):
        return simstudy.run(spec, replicates=count, workers=0, quiet=True, report=False)

    each, results = milliseconds(work, replicates)
    return each, results.estimates.drop_duplicates("replicate")


def numpyro(case, replicates):
    """Its milliseconds for each replicate, and draws, `(replicates, parameters, 1, draws)`.

    It runs in the Python that `NUMPYRO_PYTHON` names, since JAX is not among our requirements.
    """
    python = os.environ.get("NUMPYRO_PYTHON", sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        arguments = [python, PEERS / "numpyro_nuts.py", case, str(replicates), f"{folder}/out.npz"]
        done = subprocess.run(arguments, capture_output=True, text=True)
        if done.returncode:
            print(f"NumPyro is left out: {done.stderr.splitlines()[-1]}; set NUMPYRO_PYTHON")
            return np.nan, None
        with np.load(f"{folder}/out.npz") as stored:
            return float(stored["milliseconds"]), stored["draws"]
