"""How time and memory grow at ten times the usual size, and each command beside its Python call.

Times are of the processor, in one process. The start is a study of two replicates, and a
replicate's time leaves that out, but not the refining of a truth for more replicates. A larger
study has a tenth of the replicates, so linear work takes 10 times as long a replicate.
`FEATURES="cox;gee"` keeps the rows whose titles start so.
"""

import contextlib
import gc
import os
import resource
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from threadpoolctl import threadpool_limits

import simstudy
from tests.benchmarks.timing import seconds, write_study
from tests.studies import command, law, run, study

GROWTH, FEW = 10, 2
MEGABYTE = 2**20
CENSORED = {"time": "T", "censoring": "C"}


def registry(estimator, n=800, covariates=3, strata=8, times=None):
    """A cohort from several hospitals. With `times`, it is seen at about that many visits."""
    event = "weibull(1.3, hazard=0.4 * exp(-0.3 * A + 0.4 * X[0] + 0.2 * X[1]))"
    variables = {
        "X": f"mvnormal({covariates}, ar1=0.4)",
        "hospital": f"floor(uniform(0, {strata}))",
        "A": "bernoulli(expit(0.4 * X[0] - 0.2))",
        "T": f"(1 + floor({event} * {times} / 5)) * 5 / {times}" if times else event,
        "C": "uniform(1, 5)",
    }
    cohort = law(variables, outcome=CENSORED, estimands={"log_hazard_ratio": -0.3, "gain": 0.1})
    return study(cohort, {"fit": estimator}, n)


def schools(estimator, clusters=30, size=15, covariates=2):
    """Pupils in schools of unequal size, of whom some in each are treated."""
    variables = {
        "U": "normal(0, 0.5)",
        "X": f"mvnormal({covariates})",
        "A": "bernoulli(expit(U))",
        "Y": "normal(0.4 * A + X[0] + U, 1)",
        "passed": "Y > 0",
    }
    cluster = {"id": "school", "size": f"2 + poisson({size - 2})", "variables": ["U"]}
    options = {"hidden": ["U"], "covariates": ["X"], "estimands": {"b": 0.4}}
    return study(law(variables, cluster=cluster, **options), {"fit": estimator}, clusters)


def survey(estimator, n=400, covariates=3):
    """A number, a binary covariate and the outcome have gaps."""
    variables = {
        "X": f"mvnormal({covariates})",
        "income": "normal(0.5 * X[0], 1)",
        "owner": "bernoulli(expit(income))",
        "A": "bernoulli(expit(0.5 * income))",
        "Y": "normal(A + income + owner + X[1], 1)",
    }
    missing = {"income": "expit(X[0] - 1)", "owner": 0.1}
    return study(law(variables, missing=missing), {"fit": estimator}, n)


def counts(estimator, n=150, covariates=3):
    variables = {"X": f"mvnormal({covariates})", "Y": "poisson(exp(0.5 + 0.3 * X[0]))"}
    model = {
        "priors": {"a": "normal(0, 2)", "b": f"normal(0, 0.5, size={covariates})"},
        "likelihood": {"Y": "poisson(exp(a + dot(X, b)))"},
        "expectations": {"a": "a"},
    }
    return study(law(variables, estimands={"a": 0.5}), {"fit": estimator | model}, n)


def doses(estimator, n=1500, arms=3, covariates=3):
    """Older people take higher doses."""
    slopes = [(2 * arm / (arms - 1) - 1) / 2 for arm in range(arms)]
    chances = ", ".join(f"(1 + {slope} * tanh(X[0])) / {arms}" for slope in slopes)
    variables = {
        "X": f"mvnormal({covariates})",
        "A": f"categorical([{chances}])",
        "Y": "normal(0.2 * A + X[0] + X[1], 1)",
    }
    return study(law(variables), {"fit": estimator}, n)


def regimes(n=600, periods=2):
    variables, history = {}, "0"
    for period in range(periods):
        variables[f"W{period}"] = f"normal({history}, 1)"
        variables[f"A{period}"] = f"bernoulli(expit(W{period}))"
        history = f"0.5 * W{period} - A{period}"
    interventions = {
        "never": {f"A{period}": 0 for period in range(periods)},
        "when_ill": {f"A{period}": f"W{period} > 0" for period in range(periods)},
    }
    estimands = {"gain": "mean(when_ill.Y - never.Y)"}
    variables["Y"] = f"normal({history}, 1)"
    generator = law(variables, interventions=interventions, estimands=estimands)
    return study(generator, {"fit": {"use": "mean", "of": "Y", "estimand": "gain"}}, n)


def screened(n=600, drawn_for_each_kept=4):
    return study(law(keep=f"bernoulli(2 * expit(W) / {drawn_for_each_kept})"), ["ols"], n)


def calibrated(n=600, covariates=3):
    constants = {"a": {"solve": "mean(A) == 0.3"}, "b": {"solve": "mean(Y) == 0.15"}}
    variables = {
        "X": f"mvnormal({covariates})",
        "A": "bernoulli(expit(a + X[0]))",
        "Y": f"bernoulli(expit(b + A + sum(X) / sqrt({covariates})))",
    }
    return study(law(variables, constants=constants), ["difference_in_means"], n)


def diaries(people=60, days=8):
    variables = {
        "U": "normal(0, 1)",
        "A": "bernoulli(expit(U + position / cluster_size))",
        "Y": "normal(A + lag(A, 0) + cumsum(A) / cluster_size + cluster_mean(A) + U, 1)",
    }
    cluster = {"id": "person", "size": f"1 + poisson({days - 1})", "variables": ["U"]}
    generator = law(variables, cluster=cluster, hidden=["U"])
    return study(generator, ["difference_in_means"], people)


def judged():
    formulas = {
        "exaggeration": "mean(estimate * is_rejected) / mean(is_rejected)",
        "typical_se": "median(se)",
        "dependence": "corr(estimate, se)",
    }
    return study(law(), ["difference_in_means"], 30, metrics=formulas)


def risk_scores(test_size=2000, covariates=4):
    variables = {"X": f"mvnormal({covariates})", "Y": "bernoulli(expit(X[0] - X[1]))"}
    estimator = {"use": "regression", "coefficients": {"first": "X[0]"}}
    scores = {
        name: {"use": name, "test_size": test_size}
        for name in ("auc", "calibration_slope", "prediction_error")
    }
    return study(law(variables, estimands={"first": 1}), {"fit": estimator}, 600, scores=scores)


def learned(source, estimator, generator, criteria=(), rows=400, **sizes):
    """A simulator that is learned from a table of the law of `source`."""
    path = Path(tempfile.mkdtemp(dir=".")).absolute() / "table.parquet"
    simstudy.sample(source(estimator, **sizes), rows).to_parquet(path)
    generator = {"data": str(path), "treatment": "A", "outcome": "Y", **generator}
    return study(generator, {"fit": estimator}, 300, criteria=list(criteria))


class Feature(NamedTuple):
    """A study as a function of its sizes, its replicates, and the usual sizes that are to grow."""

    design: Callable[..., dict]
    replicates: int
    sizes: dict[str, int]


def feature(design, *arguments, replicates, **sizes):
    return Feature(partial(design, *arguments), replicates, sizes)


COX, BY_HOSPITAL = {"use": "cox"}, {"strata": ["hospital"]}
KAPLAN_MEIER, WEIGHTED = {"use": "kaplan_meier"}, {"propensity_model": "glm"}
SURVIVAL = {"estimand": {"gain": "survival_difference(1)"}}
RMST = {"estimand": {"gain": "rmst_difference(3)"}}
OF_A = {"coefficients": {"b": "A"}}
SCHOOLS = {"clusters": 30, "size": 15, "covariates": 2}
IMPUTED = {"use": "multiple_imputation", "analysis": "ols"}
#: The steps are the same at both sizes, since by default they grow more slowly than the rows.
NETWORKS = {"use": "autoregressive", "refits": 2, "steps": 50}
OF_TIME = {"outcome": {"time": "time", "event": "event"}}
IN_ARMS = {"categorical": ["A"], "control": "0"}

FEATURES = {
    "cox": feature(registry, COX, replicates=400, n=800, covariates=3),
    "cox, tied": feature(registry, COX, replicates=400, times=20),
    "cox, stratified": feature(registry, COX | BY_HOSPITAL, replicates=300, n=800, strata=8),
    "cox, weighted": feature(registry, COX | WEIGHTED, replicates=400, n=800),
    "cox, survival": feature(registry, COX | BY_HOSPITAL | SURVIVAL, replicates=150, strata=4),
    "cox, RMST": feature(registry, COX | RMST, replicates=150, n=800),
    "kaplan_meier": feature(registry, KAPLAN_MEIER | RMST, replicates=1000, n=800),
    "kaplan_meier, weighted": feature(
        registry, KAPLAN_MEIER | SURVIVAL | WEIGHTED, replicates=500, n=800
    ),
    "log_rank": feature(
        registry, {"use": "log_rank"} | BY_HOSPITAL, replicates=800, n=800, strata=8
    ),
    "weibull": feature(registry, "weibull", replicates=600, n=800, covariates=3),
    "mixed_model": feature(schools, {"use": "mixed_model"} | OF_A, replicates=800, **SCHOOLS),
    "gee": feature(schools, {"use": "gee", "response": "passed"} | OF_A, replicates=300, **SCHOOLS),
    "CR2": feature(schools, {"use": "regression"} | OF_A, replicates=500, **SCHOOLS),
    "imputation, norm": feature(
        survey, IMPUTED | {"method": "norm"}, replicates=10, n=400, covariates=3
    ),
    "imputation, pmm": feature(survey, IMPUTED | {"method": "pmm"}, replicates=10, n=400),
    "missing: indicator": feature(
        survey, {"use": "ols", "missing": "indicator"}, replicates=1000, n=400, covariates=3
    ),
    "hmc": feature(counts, {"use": "hmc"}, replicates=10, n=60, covariates=2),
    "laplace": feature(counts, {"use": "laplace"}, replicates=100, n=150, covariates=3),
    "arms": feature(doses, "aipw", replicates=100, n=1500, arms=3, covariates=3),
    "interventions": feature(regimes, replicates=3000, n=600, periods=2),
    "keep": feature(screened, replicates=2000, n=600, drawn_for_each_kept=4),
    "solved constants": feature(calibrated, replicates=2000, n=600, covariates=3),
    "within clusters": feature(diaries, replicates=600, people=60, days=8),
    "scores": feature(risk_scores, replicates=100, test_size=2000, covariates=4),
    "expression metrics": feature(judged, replicates=1000),
}
#: These cost what it takes to learn or to judge a simulator, whatever the replicates.
SIMULATORS = {
    "learned": (partial(learned, doses, "ols", NETWORKS, arms=2), {"rows": 400, "covariates": 2}),
    "learned, arms": (partial(learned, doses, "ols", NETWORKS | IN_ARMS), {"rows": 400}),
    "learned, censored": (partial(learned, registry, "cox", NETWORKS | OF_TIME), {"rows": 400}),
    "estimator_gaps": (
        partial(learned, doses, "aipw", {"use": "plasmode"} | IN_ARMS, ["estimator_gaps"]),
        {"rows": 400},
    ),
}


class Cost(NamedTuple):
    """The seconds of a study's start, of each further replicate and of it all; and its peak."""

    start: float
    replicate: float
    whole: float
    megabytes: float

    def __str__(self):
        return (
            f"{1000 * self.replicate:.3g} ms a replicate, start {self.start:.2f} s, "
            f"{self.megabytes:.0f} MB"
        )


def cpu_seconds(spec, replicates):
    start = time.process_time()
    results = run(spec, replicates=replicates)
    spent = time.process_time() - start
    assert (results.estimates.status == "ok").mean() > 0.5, results.estimates.iloc[0]
    return spent


def peak_megabytes(spec, replicates):
    """Of Python and NumPy, without the array by which the engine warms the allocator.

    Tracing is slow, and blocks are sized by their time, so they are given longer.
    """
    with (
        mock.patch("simstudy.execution.executors._WARM_UP_BYTES", 0),
        mock.patch("simstudy.execution.jobs.JOB_SECONDS", 60),
    ):
        tracemalloc.start()
        run(spec, replicates=replicates)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return peak / MEGABYTE


def cost(spec, replicates):
    with_imports = cpu_seconds(spec, FEW)
    gc.freeze()  # A collection of all that the earlier rows imported would swamp a short run.
    start = min(cpu_seconds(spec, FEW), with_imports)
    whole = cpu_seconds(spec, FEW + replicates)
    return Cost(start, (whole - start) / replicates, whole, peak_megabytes(spec, FEW + replicates))


def command_seconds(spec, replicates):
    def of_children():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    path, before = write_study(".", spec | {"replicates": FEW + replicates}), of_children()
    seconds(command("run", path, "--no-report", "--workers", 0, "--out", tempfile.mkdtemp(dir=".")))
    return of_children() - before


def report(title, design, replicates, sizes):
    spec = design(**sizes)
    usual = cost(spec, replicates)
    whole = f"command {command_seconds(spec, replicates):.2f} s, Python {usual.whole:.2f} s"
    print(f"{title}: {usual}; {FEW + replicates} replicates: {whole}", flush=True)
    for name, size in sizes.items():
        large = cost(design(**sizes | {name: GROWTH * size}), replicates // GROWTH)
        growth = large.replicate / usual.replicate
        print(f"  {name} {GROWTH * size}: {large}; {growth:.1f} times a replicate", flush=True)
    if not sizes:
        print(f"  {GROWTH * replicates} replicates: {cost(spec, GROWTH * replicates)}", flush=True)


def report_simulator(title, design, sizes):
    def measured(spec):
        return f"{cpu_seconds(spec, FEW):.2f} s, {peak_megabytes(spec, FEW):.0f} MB"

    spec = design(**sizes)
    run(spec, replicates=FEW)  # This pays for the imports.
    print(f"{title}: Python {measured(spec)}; command {command_seconds(spec, 0):.2f} s", flush=True)
    for name, size in sizes.items():
        large = design(**sizes | {name: GROWTH * size})
        print(f"  {name} {GROWTH * size}: {measured(large)}", flush=True)


def main():
    wanted = tuple(os.environ.get("FEATURES", "").split(";"))
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for title, its_feature in FEATURES.items():
            if title.startswith(wanted):
                report(title, *its_feature)
        for title, (design, sizes) in SIMULATORS.items():
            if title.startswith(wanted):
                report_simulator(title, design, sizes)
