"""The running example beside a statsmodels loop and, if Rscript has it, SimDesign.

Loops in Numba and, if there is a compiler, C show how fast code for this one study can be.
"""

import platform
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import yaml

import simstudy
from tests.benchmarks.timing import PEERS, compare, seconds, study_seconds
from tests.studies import ROOT, on_table

CORES = 2
COLUMNS = ["W1", "W2", "W3", "V1", "V2", "A", "Y"]


def compiled_loops(folder):
    """The command of each hand-written loop, by its language."""
    loops = {"Numba": [sys.executable, PEERS / "numba_loop.py"]}
    if shutil.which("cc"):
        program = Path(folder) / "c_loop"
        flags = ["-O3", "-march=native", "-ffast-math"]
        if platform.machine() == "x86_64":
            flags.append("-mprefer-vector-width=512")
        subprocess.run(["cc", *flags, PEERS / "c_loop.c", "-lm", "-o", program], check=True)
        loops["C"] = [program]
    return loops


def check_loop(loop, spec):
    """Raise unless it gives simstudy's estimates and errors on a table of each size."""
    for n in spec["sample_sizes"]:
        table = simstudy.sample(spec, n)[COLUMNS]
        ours = on_table(table, spec["estimators"])
        printed = subprocess.check_output(loop, input=table.to_numpy(float).T.tobytes())
        rows = [line.split() for line in printed.decode().splitlines()]
        theirs = {name: [float(estimate), float(se)] for name, estimate, se in rows}
        np.testing.assert_allclose(
            [theirs[name] for name in ours.index], ours[["estimate", "se"]], rtol=1e-6
        )


def loop_seconds(loop, replicates, sizes):
    """The time of a process on each core, with an equal part of the replicates."""
    seconds([*loop, 1, 0, *sizes])  # Numba compiles once, and keeps the result.
    commands = [[*loop, replicates // CORES, seed, *sizes] for seed in range(CORES)]
    start = time.perf_counter()
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(seconds, commands))
    return time.perf_counter() - start


def print_loops(spec, ours):
    with tempfile.TemporaryDirectory() as folder:
        for language, loop in compiled_loops(folder).items():
            check_loop(loop, spec)
            theirs = loop_seconds(loop, spec["replicates"], spec["sample_sizes"])
            print(
                f"  a {language} loop for this study alone: {theirs:.2f} s, "
                f"{ours / theirs:.1f} times as fast as simstudy",
                flush=True,
            )


def main():
    example = yaml.safe_load((ROOT / "studies/running_example.yaml").read_text())
    for replicates, sizes in [(10_000, [100, 500, 2000]), (100_000, [100])]:
        spec = example | {"replicates": replicates, "sample_sizes": sizes}
        ours = study_seconds(spec, CORES)
        arguments = [replicates, CORES, *sizes]
        peers = {
            "statsmodels": seconds([sys.executable, PEERS / "statsmodels_loop.py", *arguments])
        }
        if shutil.which("Rscript"):
            peers["SimDesign"] = seconds(["Rscript", PEERS / "simdesign.R", *arguments])
        compare(f"{replicates} replicates at n = {sizes}", ours, **peers)
        print_loops(spec, ours)
