"""How much of a misspecified estimator's bias a learned simulator keeps.

Each simulator learns from fresh tables of a known law, at its default settings. The large-sample
bias of `ols` and of `aipw`, with main-terms GLMs and `clip: 0.01`, is then computed under the law
and under the simulator. It needs only the propensity and the conditional means of one big draw.

LAWS and MODELS choose among them by name, and TABLES sets the number of tables. The search was
developed on tables from FIRST_SEED=100 on, and is reported on those from 1.
"""

import os
import time

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from tests.advice import LAWS, large_sample_biases, simulated_units, table_of
from tests.benchmarks.bench_realism import causaldata_table
from tests.benchmarks.timing import DATA

MODELS = ("autoregressive", "causal_vae", "plasmode")
TABLE_ROWS, LAW_ROWS, SIMULATED_ROWS = 2000, 400_000, 50_000
#: A percentage of a smaller bias would be mostly noise.
LEAST_BIAS = 0.015


def resampled(table, n, rng):
    return table.iloc[rng.integers(len(table), size=n)].reset_index(drop=True)


def on_rotterdam(n, rng):
    """Skewed counts on the log scale, and a wave in age."""
    columns = ["year", "age", "meno", "grade", "nodes", "pgr", "er", "chemo"]
    w = resampled(pd.read_csv(DATA / "tables/rotterdam.csv")[columns], n, rng)
    u = np.log1p(w.nodes) - 0.25 * np.log1p(w.pgr) + 0.5 * np.sin(w.age / 6)
    mu0 = 0.5 * u + 0.2 * w.grade
    return w.assign(propensity=expit(-1 + 0.8 * u), mu0=mu0, mu1=mu0 + 0.3, sd=1)


# The next three laws played no part in any tuning.


def on_nhefs(n, rng):
    """Pack-years, a U in log weight, and inactive old age; the effect grows with age."""
    w = resampled(causaldata_table("nhefs_complete").iloc[:, :-2], n, rng)
    pack_years = np.sqrt(w.smokeintensity * w.smokeyrs / 20)
    extreme_weight = np.abs(np.log(w.wt71 / 70))
    frail = (w.age > 55) & (w.active > 0)
    logit = -2.4 + 0.15 * pack_years + 4 * extreme_weight + 0.8 * frail - 0.3 * w.sex
    mu0 = 8 - 0.5 * pack_years - 14 * extreme_weight - 3.5 * frail + 0.3 * w.education
    return w.assign(propensity=expit(logit), mu0=mu0, mu1=mu0 + 3 + 0.04 * (w.age - 44), sd=7)


def on_cps(n, rng):
    """A binary outcome that follows having no earnings, a dip in them, and a hump in age."""
    w = resampled(causaldata_table("cps_mixtape").iloc[:, :-1], n, rng)
    jobless = w.re75 == 0
    dip = np.tanh((w.re74 - w.re75) / 4000)
    prime = np.exp(-(((w.age - 32) / 8) ** 2))
    logit = -1.2 + 1.3 * jobless + 0.7 * dip - 0.9 * prime + 0.6 * w.black + 0.4 * w.nodegree
    employed = 0.2 - 1.4 * jobless - 0.5 * dip + 0.9 * prime + 0.08 * (w.educ - 12)
    return w.assign(propensity=expit(logit), mu0=expit(employed), mu1=expit(employed + 0.4))


def ridges(n, rng):
    """A wave along a sum, and the largest of three, among ten correlated normals."""
    x = 0.8 * rng.normal(size=(10, n)) + 0.6 * rng.normal(size=n)
    wave = np.cos(x[0] + x[1])
    worst = x[2:5].max(axis=0)
    mu0 = 0.4 * wave + 0.6 * worst + 0.3 * x[5] - 0.2 * x[7]
    propensity = expit(-1.1 + 0.6 * wave + 0.8 * worst - 0.4 * x[6])
    w = pd.DataFrame(x.T).add_prefix("W")
    return w.assign(propensity=propensity, mu0=mu0, mu1=mu0 + 0.3, sd=1)


ALL_LAWS = LAWS | {law.__name__: law for law in (on_rotterdam, ridges, on_nhefs, on_cps)}


def chosen(variable, names):
    return os.environ.get(variable, " ".join(names)).split()


def describe(name, truth, biases):
    """The mean bias over tables, with its standard error, and the percentage that is kept."""
    mean, se = np.mean(biases), np.std(biases, ddof=1) / np.sqrt(len(biases))
    kept = f", {mean / truth:.0%} ({se / abs(truth):.0%})" if abs(truth) > LEAST_BIAS else ""
    return f"{name} {mean:.3f} ({se:.3f}) of {truth:.3f}{kept}"


def main():
    with threadpool_limits(1):
        for name in chosen("LAWS", ALL_LAWS):
            law = ALL_LAWS[name]
            truths = large_sample_biases(law(LAW_ROWS, np.random.default_rng(0)))
            first = int(os.environ.get("FIRST_SEED", 1))
            seeds = range(first, first + int(os.environ.get("TABLES", 5)))
            tables = {seed: table_of(law, TABLE_ROWS, seed) for seed in seeds}
            for model in chosen("MODELS", MODELS):
                start = time.process_time()
                biases = pd.DataFrame(
                    large_sample_biases(simulated_units(model, table, SIMULATED_ROWS, seed))
                    for seed, table in tables.items()
                )
                seconds = (time.process_time() - start) / len(tables)
                figures = "; ".join(describe(key, truths[key], biases[key]) for key in truths)
                print(f"{name}, {model}: {figures}; {seconds:.1f} CPU-s a table", flush=True)
