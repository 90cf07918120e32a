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
import pandas as pd
from threadpoolctl import threadpool_limits

import simstudy
from simstudy.streams import Streams
from simstudy_plugins.generators.saved import load_sampler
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


MODELS = ("autoregressive", "causal_vae")
#: TVAE is slow, so it is timed on these alone.
TVAE_TABLES = ("running", "iwpc", "nhefs_complete", "nsw_mixtape")
#: TVAE is told that a column with at most this many values is discrete.
FEW_VALUES = 5


def running_example():
    return pd.concat(
        [pd.read_csv(DATA / f"paper/example_{half}.csv") for half in ("train", "test")]
    )


def causaldata_table(name):
    """The complete rows of a table of the causaldata package, as numbers."""
    folder = Path(causaldata.__file__).parent / name
    path = next(path for path in folder.iterdir() if path.suffix in (".dta", ".csv"))
    if path.suffix == ".csv":
        frame = pd.read_csv(path)
    else:
        frame = pd.read_stata(path, convert_categoricals=False)
    return frame[COLUMNS[name].split()].dropna().replace({"no": "0", "yes": "1"}).astype(float)


def tables():
    yield "running", running_example()
    yield "iwpc", pd.read_csv(DATA / "paper/iwpc.csv")
    for name in COLUMNS:
        yield name, causaldata_table(name)


def fit(model, train, seed, folder):
    """The CPU seconds that a fit takes, and its sampler."""
    treatment, outcome = train.columns[-2:]
    generator = {"use": model, "data": train, "treatment": treatment, "outcome": outcome}
    generator |= {"covariates": list(train.columns[:-2]), "holdout": 0}
    spec = {"seed": seed, "generators": {"g": generator}}
    start = time.process_time()
    simstudy.save(spec, folder)
    return time.process_time() - start, load_sampler(Path(folder))


def tvae_seconds(train):
    from ctgan import TVAE

    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        TVAE().fit(train, [name for name in train if train[name].nunique() <= FEW_VALUES])
    return time.process_time() - start


def rows_a_second(sampler, replicates=200, n=500):
    streams = Streams().over(range(replicates))
    sampler.draw(n, streams)  # The first draw builds the marginals' tables.
    start = time.perf_counter()
    sampler.draw(n, streams)
    return replicates * n / (time.perf_counter() - start)


def describe_scores(model, table, folder):
    """The mean scores over random halvings, with the AUC's standard error in brackets."""
    splits = []
    for seed in range(int(os.environ.get("SPLITS", 3))):
        train, test = realism.half_split(table, seed)
        seconds, sampler = fit(model, train, seed, folder)
        synthetic = sampler.draw(len(test), Streams().child(seed))[0].frame()
        splits.append(realism.score(train, test, synthetic, seed, plain=False) | {"fit": seconds})
    scores = pd.DataFrame(splits)
    mean = scores[["auc", "nn_train", "copy", "copy_floor", "fit"]].mean()
    return (
        f"AUC {mean['auc']:.3f} ({scores['auc'].sem():.3f}), nearer {mean['nn_train']:.3f}, "
        f"copies {mean['copy']:.3f} against {mean['copy_floor']:.3f}, "
        f"fit {mean['fit']:.2f} CPU-s, {rows_a_second(sampler):,.0f} rows/s"
    )


def main():
    import torch  # noqa: F401  (so that the limit below reaches it)

    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        fit("causal_vae", running_example()[:100], 0, folder)  # The first fit pays for imports.
        for name, table in tables():
            if name not in os.environ.get("TABLES", name):
                continue
            for model in MODELS:
                print(f"{name}, {model}: {describe_scores(model, table, folder)}", flush=True)
            if name in TVAE_TABLES and importlib.util.find_spec("ctgan"):
                train, _ = realism.half_split(table, 0)
                print(f"{name}, TVAE: fit {tvae_seconds(train):.2f} CPU-s", flush=True)
