"""The running example beside a statsmodels loop and, if Rscript has it, SimDesign."""

import shutil
import sys

import yaml

from tests.benchmarks.timing import PEERS, compare, seconds, study_seconds
from tests.studies import ROOT


def main():
    spec = yaml.safe_load((ROOT / "studies/running_example.yaml").read_text())
    for replicates, sizes in [(10_000, [100, 500, 2000]), (100_000, [100])]:
        ours = study_seconds(spec | {"replicates": replicates, "sample_sizes": sizes})
        arguments = [replicates, 2, *sizes]
        peers = {
            "statsmodels": seconds([sys.executable, PEERS / "statsmodels_loop.py", *arguments])
        }
        if shutil.which("Rscript"):
            peers["SimDesign"] = seconds(["Rscript", PEERS / "simdesign.R", *arguments])
        compare(f"{replicates} replicates at n = {sizes}", ours, **peers)
