"""Timing whole processes."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import yaml

import simstudy
from tests.studies import command

PEERS = Path(__file__).parent / "peers"
DATA = Path(os.environ.get("SIMSTUDY_REFERENCE_DATA", Path(__file__).parents[3] / "shared/data"))


def seconds(arguments):
    start = time.perf_counter()
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - start


def write_study(folder, spec):
    path = Path(folder) / "study.yaml"
    path.write_text(yaml.safe_dump(spec, sort_keys=False))
    return path


def study_seconds(spec, workers=2, repeats=3):
    """The median time of `simstudy run --no-report`, each time into an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        run = command("run", write_study(folder, spec), "--no-report", "--workers", workers)
        return statistics.median(seconds([*run, "--out", f"{folder}/{i}"]) for i in range(repeats))


def compare(title, ours, **peers):
    times = ", ".join(f"{name} {each:.2f} s" for name, each in peers.items())
    print(
        f"{title}: simstudy {ours:.2f} s, {times}: {min(peers.values()) / ours:.1f} times",
        flush=True,
    )


def warm_seconds(work):
    """The time of `work(replicates)` in this process, after a short call has paid for imports."""

    def timed(replicates):
        work(2)
        start = time.perf_counter()
        result = work(replicates)
        return time.perf_counter() - start, result

    return timed


def in_process(spec):
    return warm_seconds(lambda count: simstudy.run(spec, replicates=count, workers=0, quiet=True))
