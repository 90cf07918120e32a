"""Each command and its Python twin, on small and large inputs."""

import contextlib
import tempfile
import time

import numpy as np
import pandas as pd

import simstudy
from tests.benchmarks.timing import seconds, write_study
from tests.studies import RUNNING, command, law, study

SIX = ["difference_in_means", "ols", "g_computation", "ipw", "aipw", "tmle"]
WIDE = law(
    {"X": "mvnormal(200, ar1=0.3)", "A": "bernoulli(expit(X[0]))", "Y": "normal(A + sum(X), 1)"}
)
ROLES = {"treatment": "A", "outcome": "Y"}


def both(title, arguments, call):
    through_cli, start = seconds(command(*arguments)), time.perf_counter()
    call()
    print(
        f"{title}: command {through_cli:.2f} s, Python {time.perf_counter() - start:.2f} s",
        flush=True,
    )


def running(title, spec, report=False):
    path = write_study(".", spec)
    with tempfile.TemporaryDirectory() as out:
        arguments = ["run", path, "--out", f"{out}/a", *["--no-report"] * (not report)]
        both(
            f"run, {title}",
            arguments,
            lambda: simstudy.run(path, f"{out}/b", report=report, quiet=True),
        )


def on_files(rows):
    for seed, name in enumerate(("train", "test", "made")):
        simstudy.sample(study(RUNNING), rows, seed=seed).to_csv(f"{name}.csv", index=False)
    path = write_study(
        ".", study({"use": "plasmode", "data": "train.csv", **ROLES}, [*SIX, "matching"], rows)
    )
    both(f"check, {rows} rows", ["check", path], lambda: simstudy.check(path, quiet=True))
    both(
        f"estimate, {rows} rows",
        ["estimate", path, "--out", "e.csv"],
        lambda: simstudy.estimate(path),
    )
    both(
        f"sample, {5 * rows} rows",
        ["sample", path, "-n", 5 * rows, "--out", "s.csv"],
        lambda: simstudy.sample(path, 5 * rows),
    )
    files = [
        "--train",
        "train.csv",
        "--test",
        "test.csv",
        "--synthetic",
        "made.csv",
        "--treatment",
        "A",
        "--outcome",
        "Y",
    ]
    both(
        f"assess, {rows} rows",
        ["assess", *files, "--out", f"a{rows}"],
        lambda: simstudy.assess("train.csv", "test.csv", "made.csv", **ROLES, out=f"b{rows}"),
    )
    numbers, rng = np.arange(rows), np.random.default_rng(0)
    pd.DataFrame(
        {"rep": numbers // 4, "m": numbers % 4, "b": rng.normal(size=rows), "s": 1.0}
    ).to_csv("r.csv", index=False)
    columns = {"estimate": "b", "se": "s", "truth": 0, "method": "m"}
    both(
        f"summarize, {rows} rows",
        ["summarize", "r.csv", *(f"--{k}={x}" for k, x in columns.items())],
        lambda: simstudy.summarize("r.csv", **columns),
    )


def learning(title, table, n, replicates, options=None, **keys):
    generator = {"use": "autoregressive", "data": table, **ROLES, **(options or {})}
    running(f"autoregressive on {title}", study(generator, SIX, n, replicates, **keys))


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        running("n = 20, 10,000 replicates", study(RUNNING, SIX, 20, 10_000))
        running("n = 1,000,000, 2 replicates", study(RUNNING, SIX, 10**6, 2))
        running("200 covariates, n = 2000, 20 replicates", study(WIDE, SIX, 2000, 20))
        factors = dict.fromkeys("cdf", (0, 1)) | {"g": [0, 0.5, 1]}
        grid = law(
            {
                "W": "normal(0, 1)",
                "A": "bernoulli(expit(g * W - c))",
                "Y": "normal(d * A + W + f * A * W, 1)",
            }
        )
        twelve = {k: k for k in SIX} | {f"{k}_again": k for k in SIX}
        running(
            "4 factors, 24 scenarios, 12 estimators, with the report",
            study(grid, twelve, 100, 100, factors={k: list(x) for k, x in factors.items()}),
            True,
        )
        on_files(100)
        learning(
            "100 rows, twice, with no criteria", "train.csv", 500, 200, {"refits": 2}, criteria=[]
        )
        on_files(100_000)
        learning("100,000 rows", "train.csv", 500, 1000)
