"""Figures that the tests only bound: tests' levels and power, and errors against references."""

import json

import numpy as np
import pandas as pd
from scipy import special

import simstudy
from tests.benchmarks.timing import DATA
from tests.criteria import test_criteria as criteria
from tests.metrics import test_performance as performance
from tests.studies import RUNNING, on_table, run, study


def metric_errors():
    for law, errors in performance.ERRORS.items():
        ratios = performance.error_ratios(errors).values()
        print(
            f"Monte Carlo error over spread, {law} errors: {min(ratios):.3f} to {max(ratios):.3f}"
        )


def criteria_tests():
    faults = {"perfect": criteria.perfect, "shifted": criteria.shifted, "copying": criteria.copying}
    print(pd.DataFrame({name: criteria.rejections(500, fault) for name, fault in faults.items()}))


def learned_effect():
    rows = pd.read_csv(DATA / "paper/example_train.csv")
    q1, q0 = (
        0.5 * special.expit(x) + 0.5 * special.expit(rows.W3)
        for x in (-5 * (rows.W1 - 1), 3 * (rows.W2 + 0.5))
    )
    g, a, y = special.expit(0.8 * rows.W1).clip(0.01, 0.99), rows.A, rows.Y
    print(f"oracle AIPW: {(q1 - q0 + a * (y - q1) / g - (1 - a) * (y - q0) / (1 - g)).mean():.4f}")
    spec = study(
        RUNNING,
        ["difference_in_means", "ols", "g_computation", "ipw", "aipw", "tmle"],
        500,
        5000,
        criteria=[],
    )
    for use in ("autoregressive", "causal_vae"):
        spec["generators"][use] = {
            "use": use,
            "data": rows,
            "treatment": "A",
            "outcome": "Y",
            "holdout": 0,
            "refits": 1,
        }
    results = run(spec, workers=2)
    rmse = results.summary.query("metric == 'rmse'").pivot(
        index="estimator", columns="generator", values="value"
    )
    print(
        results.estimates.groupby("generator").truth.first(),
        rmse.div(rmse.law, axis=0).round(3),
        sep="\n",
    )


def posteriors():
    kidiq = {"priors": {"beta": "flat(size=2)", "sigma": "half_cauchy(2.5)"}}
    kidiq["likelihood"] = {"kid_score": "normal(beta[0] + beta[1] * mom_iq, sigma)"}
    schools = {
        "priors": {"mu": "normal(0, 5)", "tau": "half_cauchy(5)", "z": "normal(0, 1, size=8)"},
        "likelihood": {"y": "normal(mu + tau * z[row], sigma)"},
        "expectations": {f"theta{j}": f"mu + tau * z[{j}]" for j in range(8)}
        | {"mu": "mu", "tau": "tau"},
    }
    methods = {
        "laplace": {"use": "laplace"},
        "mean_field": {"use": "variational"},
        "full_rank": {"use": "variational", "family": "full_rank"},
        "full_rank, corrected": {"use": "variational", "family": "full_rank", "correct": True},
        "hmc": {"use": "hmc"},
    }
    for name, model in {"kidiq": kidiq, "eight_schools": schools}.items():
        stored = json.loads((DATA / f"posteriors/{name}.json").read_text())
        frame = pd.DataFrame({k: x for k, x in stored["data"].items() if isinstance(x, list)})
        mean, sd = np.array([[x["mean"], x["sd"]] for x in stored["reference"].values()]).T
        for label, method in methods.items():
            rows = on_table(frame, {label: method | model}, covariates=list(frame))
            worst, ratios = (abs(rows.estimate - mean) / sd).max(), rows.se / sd
            diagnostic = "r_hat" if label == "hmc" else "pareto_k"
            print(
                f"{name}, {label}: worst mean {worst:.2f} SD, SD ratio {ratios.min():.2f} to "
                f"{ratios.max():.2f}, {diagnostic} {rows[diagnostic].iloc[0]:.3f}"
            )


def main():
    truth = simstudy.check(study(RUNNING), workers=0, quiet=True).truths["law", "ate"][0]
    print(f"the running example's ATE is off by {truth - 0.0798781195:.1e}")
    for part in (metric_errors, criteria_tests, learned_effect, posteriors):
        part()
