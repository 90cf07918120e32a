"""What a call to R costs, and a study of R functions beside SimDesign running the same ones."""

import shutil

from tests.benchmarks.timing import PEERS, compare, in_process, seconds, study_seconds
from tests.studies import law, study

METHODS = str(PEERS / "r_methods.R")
NORMAL = dict.fromkeys(["W1", "W2", "W3", "V"], "normal(0, 1)")
SIX_COLUMNS = law({**NORMAL, "A": "bernoulli(0.5)", "Y": "normal(A, 1)"})
IN_R = {"use": "law", "treatment": "A", "outcome": "Y", "estimands": {"ate": 1}}


def main():
    if not shutil.which("Rscript"):
        print("there is no Rscript on the PATH")
        return
    timed = in_process(study(SIX_COLUMNS, ["nothing"], n=500, plugins=[METHODS]))
    few, many = timed(1000)[0], timed(11_000)[0]
    print(f"an empty R function, with the draw of its data: {(many - few) / 10:.3f} ms a fit")
    for replicates, sizes in [(2000, [100, 500]), (100, [100, 500])]:
        spec = study(IN_R, ["crude", "adjusted", "weighted"], sizes, replicates, plugins=[METHODS])
        script = ["Rscript", PEERS / "simdesign_r_methods.R", METHODS, replicates, 2, *sizes]
        title = f"three R estimators and an R generator, {replicates} replicates at n = {sizes}"
        compare(title, study_seconds(spec, repeats=1), SimDesign=seconds(script))
