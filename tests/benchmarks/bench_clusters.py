"""Unequal clusters and dropped rows beside equal, complete data, and two estimators beside R.

Times are CPU milliseconds a replicate. Ours include the draw and the engine, and R's are the fit.
"""

import shutil
import subprocess
import time

from tests.benchmarks.timing import PEERS
from tests.studies import RUNNING, law, run, study

UNEQUAL = "1 + poisson(24)"
BESIDE_R = {
    "mixed_model": {"use": "mixed_model"},
    "linear_gee": {"use": "gee"},
    "linear_gee, plain sandwich": {"use": "gee", "se": "robust"},
    "logistic_gee": {"use": "gee", "response": "B", "coefficients": {"b": "A"}},
}


def trial(size):
    variables = {"U": "normal(0, 0.3)", "W": "normal(0, 1)", "A": "randomize(0.5)"}
    variables |= {"Y": "normal(0.3 * A + W + U, 1)", "B": "Y > 0"}
    cluster = {"id": "site", "size": size, "variables": ["U", "A"]}
    return law(variables, cluster=cluster, hidden=["U"], covariates=["W"], estimands={"b": None})


def milliseconds(generator, estimator, n, replicates=3000):
    spec = study(generator, {"e": estimator}, n, metrics=["bias"])
    run(spec, replicates=2)
    start = time.process_time()
    run(spec, replicates=replicates)
    return 1000 * (time.process_time() - start) / replicates


def report(title, slow, plain):
    print(f"{title}: {slow:.3f} against {plain:.3f} ms, {slow / plain:.2f} times", flush=True)


def main():
    for use in ("ols", "aipw"):
        times = (milliseconds(trial(size), use, 20) for size in (UNEQUAL, 25))
        report(f"{use}, unequal against equal clusters", *times)
    entry, with_gaps = {"use": "aipw", "missing": "drop"}, {"missing": {"W2": "expit(W1 - 1)"}}
    times = (milliseconds(each, entry, 500) for each in (RUNNING | with_gaps, RUNNING))
    report("aipw, dropped rows against complete data", *times)
    for use in ("ols", "aipw"):
        entry = {"use": use, "resamples": 200}
        entries = entry, entry | {"clusters": "ignore"}
        times = (milliseconds(trial(UNEQUAL), each, 20, replicates=100) for each in entries)
        report(f"{use}, 200 resamples of clusters against rows", *times)

    if not shutil.which("Rscript"):
        print("there is no Rscript on the PATH")
        return
    lines = subprocess.check_output(["Rscript", PEERS / "clusters.R"], text=True).splitlines()
    in_r = {name: float(value) for name, value in map(str.split, lines)}
    for label, entry in BESIDE_R.items():
        ours = milliseconds(trial(UNEQUAL), entry, 20)
        report(f"{label}, R against simstudy", in_r[label.partition(",")[0]], ours)
