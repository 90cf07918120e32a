"""Timing whole processes."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import yaml

from tests.studies import command

PEERS = Path(__file__).parent / "peers"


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
