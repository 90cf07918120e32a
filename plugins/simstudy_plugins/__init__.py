"""The built-in plugins, registered as an outside package's would be."""

from __future__ import annotations

from collections.abc import Iterator

from simstudy.plugins.hooks import Component, Kind, hookimpl

_METRICS = (
    "bias", "relative_bias", "median_bias", "empirical_se", "mse", "rmse", "model_se",
    "relative_se_error", "coverage", "bias_eliminated_coverage", "interval_width",
    "rejection_rate", "relative_mse", "relative_precision", "failure_rate", "seconds",
)  # fmt: skip
_TARGETS: dict[Kind, dict[str, str]] = {
    "generator": {
        "parametric": "generators.parametric.source:Parametric",
        "bootstrap": "generators.bootstrap:Bootstrap",
        "plasmode": "generators.plasmode:Plasmode",
    },
    "estimator": {
        "difference_in_means": "estimators.difference_in_means:DifferenceInMeans",
        "ols": "estimators.ols:Ols",
        "g_computation": "estimators.g_computation:GComputation",
        "ipw": "estimators.ipw:Ipw",
        "aipw": "estimators.aipw:Aipw",
        "tmle": "estimators.tmle:Tmle",
        "overlap_weights": "estimators.ipw:OverlapWeights",
    },
    "learner": {
        "glm": "learners.glm:Glm",
        "oracle": "learners.glm:Oracle",
    },
    "metric": {name: f"metrics.performance:{name}" for name in _METRICS},
}


@hookimpl
def simstudy_components() -> Iterator[Component]:
    for kind, targets in _TARGETS.items():
        for name, target in targets.items():
            yield Component(kind, name, f"{__name__}.{target}")
