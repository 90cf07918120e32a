"""What a call to R costs, and a study of R functions beside SimDesign running the same ones."""

import shutil

from tests.benchmarks.timing import PEERS, compare, in_process, seconds, study_seconds
from tests.studies import law, study

METHODS = str(PEERS / "r_methods.R")
SIX_COLUMNS = law(
    {
        **dict.fromkeys(["W1", "W2", "W3"], "normal(0, 1)"),
        "V": "bernoulli(0.5)",
        "A": "bernoulli(expit(0.8 * W1))",
        "Y": "normal(A + W1 + W2 * W3, 1)",
    },
    estimands={"ate": 1},
)
IN_R = {"use": "law", "treatment": "A", "outcome": "Y", "estimands": {"ate": 1}}


def main():
    if not shutil.which("Rscript"):
        print("there is no Rscript on the PATH")
        return
    timed = in_process(study(SIX_COLUMNS, ["nothing"], n=500, plugins=[METHODS]))
    few, many = timed(1000)[0], timed(11_000)[0]
    print(f"an empty R function, with the draw of its data: {(many - few) / 10:.3f} ms a fit")
    estimators, sizes = ["crude", "adjusted", "weighted"], [100, 500]
    for replicates in (2000, 100):
        peer = seconds(["Rscript", PEERS / "simdesign_r_methods.R", METHODS, replicates, 2, *sizes])
        for name, generator in {"declared": SIX_COLUMNS, "in R": IN_R}.items():
            spec = study(generator, estimators, sizes, replicates, plugins=[METHODS])
            title = f"three R estimators, the law {name}, {replicates} replicates at n = {sizes}"
            compare(title, study_seconds(spec, repeats=1), SimDesign=peer)
