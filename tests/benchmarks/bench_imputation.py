"""Twenty imputations at n = 500, a linear regression and Rubin's rules, beside R's mice.

Ours is the CPU time of a whole study for each replicate. R's leaves out the draw of the data.
"""

import shutil
import subprocess
import time

from tests.benchmarks.timing import PEERS
from tests.studies import law, run, study

VARIABLES = {
    "X": "normal(0, 1)",
    "Z": "normal(0.5 * X, 1)",
    "B": "bernoulli(expit(X))",
    "Y": "normal(X + Z + B, 1)",
}
#: The method, the iterations, the incomplete columns, and our replicates. R has a fiftieth of them.
CASES = [
    ("norm", 1, ["Z"], 1000),
    ("pmm", 1, ["Z"], 1000),
    ("norm", 10, ["Z", "Y"], 150),
    ("pmm", 10, ["Z", "Y"], 150),
    ("norm", 10, ["Z", "B", "Y"], 100),
]


def our_seconds(method, iterations, incomplete, replicates):
    generator = law(VARIABLES, missing=dict.fromkeys(incomplete, 0.3), estimands={"slope": 1})
    analysis = {"use": "regression", "coefficients": {"slope": "Z"}}
    options = {"analysis": analysis, "method": method, "iterations": iterations}
    spec = study(generator, {"imputed": {"use": "multiple_imputation", **options}}, 500)
    run(spec, replicates=2)
    start = time.process_time()
    assert (run(spec, replicates=replicates).summary.failed == 0).all()
    return (time.process_time() - start) / replicates


def main():
    if not shutil.which("Rscript"):
        print("there is no Rscript on the PATH")
        return
    for method, iterations, incomplete, replicates in CASES:
        ours = our_seconds(method, iterations, incomplete, replicates)
        script = ["Rscript", PEERS / "mice.R", replicates // 50, method, iterations, *incomplete]
        mice = float(subprocess.check_output(list(map(str, script))))
        print(
            f"{method}, {iterations} iteration(s), gaps in {', '.join(incomplete)}: simstudy "
            f"{1000 * ours:.2f} ms, mice {1000 * mice:.0f} ms: {mice / ours:.1f} times",
            flush=True,
        )
