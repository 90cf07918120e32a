"""Whether learned generators keep Rotterdam's orders, and how a fit's time grows with the columns.

SPLITS sets the number of random halvings, and COLUMNS_TIMED the widths that are timed.
"""

import itertools
import os
import tempfile
import time

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import simstudy
from tests.benchmarks.peers import realism
from tests.benchmarks.timing import DATA

DRAWN_ROWS = 20_000
ROLES = {"treatment": "hormon", "outcome": "death"}


def broken_orders(real, synthetic):
    """For each order that holds in every real row, the synthetic rows that break it."""
    numbers = real.select_dtypes("number")
    return {
        f"{low} <= {high}": int((synthetic[low] > synthetic[high]).sum())
        for low, high in itertools.permutations(numbers, 2)
        if (real[low] <= real[high]).all()
    }


def describe_rotterdam(model):
    real = pd.read_csv(DATA / "tables/rotterdam.csv").drop(columns=["rownames", "pid"])
    covariates = [name for name in real if name not in ROLES.values()]
    aucs, broken = [], pd.Series(dtype=float)
    for seed in range(int(os.environ.get("SPLITS", 3))):
        train, test = realism.half_split(real, seed)
        generator = {"use": model, "data": train, "holdout": 0, "covariates": covariates, **ROLES}
        rows = simstudy.sample({"seed": seed, "generators": {"g": generator}}, DRAWN_ROWS)
        broken = broken.add(pd.Series(broken_orders(real, rows)), fill_value=0)
        assessed = simstudy.assess(train, test, rows[: len(test)], criteria=["discriminator"])
        aucs.append(assessed.criteria.value.item())
    return (
        f"AUC with differences {np.mean(aucs):.3f} {np.round(aucs, 3)}; of "
        f"{len(aucs) * DRAWN_ROWS} rows, those that break an order: {broken[broken > 0].to_dict()}"
    )


def wide_table(columns, n=5000):
    """Each covariate has a correlation of 0.5 with the one before."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, columns))
    for column in range(1, columns):
        x[:, column] = 0.5 * x[:, column - 1] + np.sqrt(0.75) * x[:, column]
    treated = (rng.random(n) < expit(x[:, 0])).astype(int)
    outcome = treated + x[:, :5].sum(axis=1) + rng.normal(size=n)
    return pd.DataFrame(x).add_prefix("W").assign(A=treated, Y=outcome)


def describe_fit(table):
    generator = {"use": "autoregressive", "data": table, "treatment": "A", "outcome": "Y"}
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        simstudy.save({"generators": {"g": generator | {"holdout": 0}}}, folder)
        seconds = time.process_time() - start
        rows = simstudy.sample({"generators": {"g": {"use": "saved", "path": folder}}}, 2000)
    neighbours = rows.filter(like="W").corr().to_numpy().diagonal(1)
    return f"{seconds:.1f} CPU-s, neighbours' correlation {neighbours.mean():.3f}"


def main():
    import torch  # noqa: F401  (so that the limit below reaches it)

    with threadpool_limits(1):
        describe_fit(wide_table(2, n=100))  # The first fit pays for imports.
        for model in ("autoregressive", "causal_vae"):
            print(f"Rotterdam, {model}: {describe_rotterdam(model)}", flush=True)
        for columns in os.environ.get("COLUMNS_TIMED", "100 200 400").split():
            print(f"{columns} covariates: {describe_fit(wide_table(int(columns)))}", flush=True)
