"""CPU time a replicate at n = 500, with its draw and its summary, beside R's fit alone.

Truths are declared, except in the last line, which adds the integration of one.
"""

import shutil
import subprocess
import time

from tests.benchmarks.timing import PEERS
from tests.studies import law, run, study

COHORT = law(
    {
        "X1": "normal(0, 1)",
        "X2": "normal(0, 1)",
        "A": "bernoulli(expit(0.5 * X1))",
        "T": "exponential(rate=exp(-0.5 * A + 0.3 * X1 + 0.3 * X2))",
        "C": "exponential(rate=0.3)",
    },
    outcome={"time": "T", "censoring": "C"},
    estimands={"log_hazard_ratio": -0.5, "declared": 0.17},
)
ESTIMATORS = {
    "cox": {"use": "cox"},
    "kaplan_meier": {"use": "kaplan_meier", "estimand": {"declared": "survival_difference(1)"}},
    "log_rank": {"use": "log_rank"},
    "weibull": {"use": "weibull"},
    "kaplan_meier with its truth": {"use": "kaplan_meier", "estimand": "survival_difference(1)"},
}
FEW, MANY = 500, 10_500


def cpu_seconds(entry, replicates):
    start = time.process_time()
    run(study(COHORT, {"fit": entry}, 500, replicates))
    return time.process_time() - start


def times_in_r():
    if not shutil.which("Rscript"):
        return {}
    lines = subprocess.check_output(["Rscript", PEERS / "survival.R"], text=True).splitlines()
    return {name: float(milliseconds) for name, milliseconds in map(str.split, lines)}


def main():
    in_r = times_in_r()
    for name, entry in ESTIMATORS.items():
        cpu_seconds(entry, 2)  # This pays for the imports.
        ours = 1000 * (cpu_seconds(entry, MANY) - cpu_seconds(entry, FEW)) / (MANY - FEW)
        theirs = in_r.get(entry["use"])
        peer = f", R {theirs:.2f} ms: {theirs / ours:.1f} times" if theirs else ""
        print(f"{name}: simstudy {ours:.3f} ms{peer}", flush=True)
