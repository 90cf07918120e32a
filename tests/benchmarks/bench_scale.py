"""Workers, memory, large grids, reruns and growth."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.timing import seconds, study_seconds, write_study
from tests.studies import RUNNING, command, law, study

FIVE = ["difference_in_means", "g_computation", "ipw", "aipw", "tmle"]
MANY_ESTIMANDS = """
import simstudy

@simstudy.generator
def noise(n, rng):
    return simstudy.Dataset({"Y": rng.normal(size=n)}, outcome="Y")

@simstudy.estimator
def many(data, count):
    mean = float(data.outcome.mean())
    return {f"mean{i}": simstudy.Estimate(mean, se=1.0) for i in range(count)}
"""
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
"""


def beyond_start_up(spec, workers=2):
    return study_seconds(spec, workers, 1) - study_seconds(spec | {"replicates": 4}, workers)


def results_folder_at(scenarios):
    """The seconds that each command on a results folder takes."""
    varied = law({"Y": "normal(a, 1)"})
    means = {f"mean{i}": "mean" for i in range(5)}
    spec = study(varied, means, 5, 2000, factors={"a": list(range(scenarios))})
    with tempfile.TemporaryDirectory() as folder:
        out = f"{folder}/out"
        run = command("run", write_study(folder, spec), "--no-report", "--out", out)
        times = {"8 shards": sum(seconds([*run, "--shard", f"{i}/8"]) for i in range(1, 9))}
        times["gather"] = seconds(run)
        times["resume"] = seconds(run)
        times["report"] = seconds(command("report", out))
        seconds([*run, "--replicates", 100])
        times["prune"] = seconds(command("prune", out))
    return times


def results_folder():
    small, large = results_folder_at(20), results_folder_at(200)
    for step in small:
        print(f"{step}, 0.2 and 2 million rows: {small[step]:.2f} s, {large[step]:.2f} s")


def many_estimands():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "many.py"
        path.write_text(MANY_ESTIMANDS)
        for count in (1000, 10_000):
            estimators = {"many": {"use": "many", "count": count}}
            spec = study("noise", estimators, 10, 20, plugins=[str(path)])
            each = study_seconds(spec, repeats=1) / count
            print(f"{count} estimands, 20 replicates: {each * 1e3:.2f} ms each", flush=True)


def main():
    results_folder()
    many_estimands()
    one, two = (beyond_start_up(study(RUNNING, FIVE, 500, 100_000), workers) for workers in (1, 2))
    print(f"1 worker {one:.2f} s, 2 workers {two:.2f} s: {one / two:.2f} times", flush=True)
    base = beyond_start_up(study(RUNNING, FIVE, 500, 10_000))
    larger = beyond_start_up(study(RUNNING, FIVE, 5000, 10_000))
    print(
        (
            f"10 times the replicates: {two / base:.1f} times the "
            f"time; 10 times n: {larger / base:.1f}"
        ),
        flush=True,
    )
    grid = {"a": list(range(100)), "b": list(range(50))}
    varied = law({"A": "randomize(0.5)", "Y": "normal(a * A + b, 1)"})
    for estimators in (FIVE[:1], FIVE):
        spec = study(varied, estimators, 20, 2, factors=grid)
        time = study_seconds(spec, repeats=1) - study_seconds(
            spec | {"factors": {"a": [0], "b": [0]}}
        )
        print(
            (
                f"5000 scenarios, {len(estimators)} estimator(s), fits "
                f"included: {time / 5:.2f} ms each"
            ),
            flush=True,
        )
    means = {f"mean{i}": "mean" for i in range(5)}
    for title, spec in {
        "10 scenarios": study(law({"Y": "normal(0, 1)"}), means, list(range(5, 15)), 200_000),
        "1 scenario": study(law({"Y": "normal(0, 1)"}), means, 5, 2_000_000, reference="mean0"),
    }.items():
        with tempfile.TemporaryDirectory() as folder:
            run = command("run", write_study(folder, spec))
            peak = int(subprocess.check_output([sys.executable, "-c", PEAK, *run]))
            print(
                f"ten million rows in {title}: peak {peak} MB, rerun {seconds(run):.2f} s",
                flush=True,
            )
    with tempfile.TemporaryDirectory() as folder:
        run = command(
            "run",
            write_study(folder, study(RUNNING, FIVE, [100, 500, 2000], 2000, reference="aipw")),
        )
        bare = seconds([*run, "--no-report", "--out", f"{folder}/bare"])
        print(
            f"the running example: its report adds {seconds(run) - bare:.2f} "
            f"s; a rerun takes {seconds(run):.2f} s"
        )
