"""Cross-fitting, the bootstrap and boosting beside loops of DoubleML and statsmodels."""

import subprocess
import sys
import time

import simstudy
from tests.benchmarks.cpu import print_milliseconds
from tests.benchmarks.timing import PEERS, compare, study_seconds
from tests.studies import RUNNING, measure, study

BOOSTED = {"propensity_model": "boosting", "outcome_model": "boosting"}


def loop(method, replicates):
    start = time.perf_counter()
    rmse = subprocess.check_output(
        [sys.executable, PEERS / "methods_loop.py", method, str(replicates), "2"]
    )
    return time.perf_counter() - start, float(rmse)


def cross_fitted_resamples():
    aipw = {"use": "aipw", "folds": 5, "resamples": 200}
    print_milliseconds("cross-fitted AIPW, 200 resamples", study(RUNNING, {"aipw": aipw}, 500), 40)


def main():
    cross_fitted_resamples()
    crossed = study(RUNNING, {"aipw": {"use": "aipw", "folds": 5, "clip": 0.01}}, 500, 1000)
    compare(
        "cross-fitted GLM AIPW, 1000 replicates",
        study_seconds(crossed, repeats=9),
        DoubleML=loop("glm", 1000)[0],
    )
    resampled = study(RUNNING, {"ipw": {"use": "ipw", "resamples": 200}}, 500, 1000)
    compare(
        "IPW with 200 resamples, 1000 replicates",
        study_seconds(resampled),
        statsmodels=loop("resamples", 1000)[0],
    )
    alone = study(RUNNING, {"aipw": {"use": "aipw", **BOOSTED}}, 500, 200)
    others = {
        "g": {"use": "g_computation", "outcome_model": "boosting"},
        "ipw": {"use": "ipw", "propensity_model": "boosting"},
        "tmle": {"use": "tmle", **BOOSTED},
    }
    four = alone | {"estimators": alone["estimators"] | others}
    times, (peer, rmse) = [study_seconds(spec) for spec in (alone, four)], loop("boosting", 200)
    compare("four boosted estimators, 200 replicates", times[1], DoubleML=peer)
    ours = measure(simstudy.run(alone, quiet=True), "rmse").value
    print(f"four over AIPW alone: {times[1] / times[0]:.2f}; RMSE {ours:.4f} against {rmse:.4f}")
