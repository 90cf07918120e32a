"""The learned generators under a neutral scorer, beside TVAE if the ctgan package is installed.

SPLITS sets the number of random halvings, and TABLES which tables are used.
"""

import importlib.util
import os
import tempfile
import time
import warnings
from pathlib import Path

import causaldata
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import simstudy
from simstudy.interfaces.fitted import read_fitted
from simstudy.streams import Streams
from simstudy_plugins.generators.learned.options import restore
from tests.benchmarks.peers import realism
from tests.benchmarks.timing import DATA

#: Each ends with its treatment and its outcome. The last five played no part in any tuning.
COLUMNS = {
    "nhefs_complete": (
        "sex race age education smokeintensity smokeyrs exercise active wt71 qsmk wt82_71"
    ),
    "nsw_mixtape": "age educ black hisp marr nodegree re74 re75 treat re78",
    "close_college": "educ exper black south married smsa nearc4 lwage",
    "cps_mixtape": "age educ black hisp nodegree re74 re75 marr re78",
    "thornton_hiv": "distvct age hiv2004 tinc any got",
    "black_politicians": (
        "medianhhincom blackpercent totalpop statessquireindex "
        "south leg_democrat leg_black responded"
    ),
    "Mroz": "k5 k618 age wc inc hc lwg",
}


def tables():
    yield (
        "running",
        pd.concat([pd.read_csv(DATA / f"paper/example_{x}.csv") for x in ("train", "test")]),
    )
    yield "iwpc", pd.read_csv(DATA / "paper/iwpc.csv")
    for name, columns in COLUMNS.items():
        folder = Path(causaldata.__file__).parent / name
        path = next(path for path in folder.iterdir() if path.suffix in (".dta", ".csv"))
        frame = (
            pd.read_csv(path)
            if path.suffix == ".csv"
            else pd.read_stata(path, convert_categoricals=False)
        )
        frame = frame[columns.split()].dropna().replace({"no": "0", "yes": "1"})
        yield name, frame.astype(float)


def fit(use, train, seed, folder):
    roles = dict(zip(("treatment", "outcome"), train.columns[-2:]))
    spec = {"seed": seed, "generators": {"g": {"use": use, "data": train, "holdout": 0, **roles}}}
    start = time.process_time()
    simstudy.save(spec, folder)
    return time.process_time() - start, restore(read_fitted(Path(folder)))


def tvae_seconds(train):
    from ctgan import TVAE

    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        TVAE().fit(train, [name for name in train if train[name].nunique() <= 5])
    return time.process_time() - start


def rows_a_second(source):
    streams = Streams().over(range(200))
    source.draw(500, streams)
    start = time.perf_counter()
    source.draw(500, streams)
    return 100_000 / (time.perf_counter() - start)


def main():
    import torch  # noqa: F401  (so that the limit below reaches it)

    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        fit("causal_vae", next(tables())[1][:100], 0, folder)
        for name, table in tables():
            if name not in os.environ.get("TABLES", name):
                continue
            for use in ("autoregressive", "causal_vae"):
                scores = []
                for seed in range(int(os.environ.get("SPLITS", 3))):
                    train, test = realism.half_split(table, seed)
                    seconds, source = fit(use, train, seed, folder)
                    made = source.draw(len(test), Streams().child(seed))[0].frame()
                    found = realism.score(train, test, made, seed, plain=False)
                    scores.append(
                        [*(found[k] for k in ("auc", "nn_train", "copy", "copy_floor")), seconds]
                    )
                auc, nearer, copies, floor, seconds = np.mean(scores, axis=0)
                error = np.std(scores, axis=0, ddof=1)[0] / np.sqrt(len(scores))
                print(
                    f"{name}, {use}: AUC {auc:.3f} ({error:.3f}), nearer {nearer:.3f}, "
                    f"copies {copies:.3f} against {floor:.3f}, fit {seconds:.2f} CPU-s, "
                    f"{rows_a_second(source):,.0f} rows/s",
                    flush=True,
                )
            if importlib.util.find_spec("ctgan") and name in (
                "running",
                "iwpc",
                *list(COLUMNS)[:2],
            ):
                print(f"{name}, TVAE: fit {tvae_seconds(train):.2f} CPU-s", flush=True)
