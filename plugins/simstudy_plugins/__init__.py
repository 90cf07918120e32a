"""The built-in plugins, registered as an outside package's would be."""

from __future__ import annotations

from collections.abc import Iterator

from simstudy import Component, hookimpl
from simstudy.interfaces import Kind

_METRICS = (
    "bias", "relative_bias", "median_bias", "empirical_se", "mse", "rmse", "model_se",
    "relative_se_error", "coverage", "bias_eliminated_coverage", "interval_width",
    "rejection_rate", "relative_mse", "relative_precision", "failure_rate", "seconds",
)  # fmt: skip
_POSTERIOR = (
    "mean_error", "absolute_mean_error", "spread_error", "calibration_shift", "calibration_spread",
    "calibration_p_value",
)  # fmt: skip
_TARGETS: dict[Kind, dict[str, str]] = {
    "generator": {
        "parametric": "generators.parametric.sampler:Parametric",
        "bootstrap": "generators.bootstrap:Bootstrap",
        "plasmode": "generators.plasmode:Plasmode",
        "causal_vae": "generators.causal_vae:CausalVae",
        "autoregressive": "generators.autoregressive:Autoregressive",
        "saved": "generators.saved:Saved",
        "files": "generators.files:Files",
    },
    "estimator": {
        "difference_in_means": "estimators.difference_in_means:DifferenceInMeans",
        "ols": "estimators.ols:Ols",
        "g_computation": "estimators.g_computation:GComputation",
        "ipw": "estimators.ipw:Ipw",
        "aipw": "estimators.aipw:Aipw",
        "tmle": "estimators.tmle:Tmle",
        "overlap_weights": "estimators.ipw:OverlapWeights",
        "matching": "estimators.matching:Matching",
        "entropy_balancing": "estimators.entropy_balancing:EntropyBalancing",
        "partially_linear": "estimators.partially_linear:PartiallyLinear",
        "mean": "estimators.regression:Mean",
        "regression": "estimators.regression:Regression",
        "modal": "bayes.approximations:Modal",
        "laplace": "bayes.approximations:Laplace",
        "variational": "bayes.approximations:Variational",
        "quadrature": "bayes.quadrature:Quadrature",
    },
    "learner": {
        "glm": "learners.glm:Glm",
        "oracle": "learners.glm:Oracle",
        "boosting": "learners.trees:Boosting",
        "random_forest": "learners.trees:RandomForest",
        "super_learner": "learners.super_learner:SuperLearner",
        "lasso": "learners.scikit:Lasso",
        "ridge": "learners.scikit:Ridge",
        "elastic_net": "learners.scikit:ElasticNet",
        "network": "learners.scikit:Network",
        "mean": "learners.rowwise:Mean",
        "external": "learners.scikit:External",
    },
    "metric": {name: f"metrics.performance:{name}" for name in _METRICS}
    | {name: f"metrics.posterior:{name}" for name in _POSTERIOR},
    "score": {name: f"metrics.scores:{name}" for name in ("pehe", "prediction_error")},
    "criterion": {
        "nearest_neighbor": "criteria.nearest_neighbor:NearestNeighbor",
        "marginals": "criteria.marginals:Marginals",
        "predictions": "criteria.predictions:Predictions",
        "energy": "criteria.realism:Energy",
        "discriminator": "criteria.realism:Discriminator",
        "precision_recall": "criteria.realism:PrecisionRecall",
        "copies": "criteria.realism:Copies",
    },
}


@hookimpl
def simstudy_components() -> Iterator[Component]:
    for kind, targets in _TARGETS.items():
        for name, target in targets.items():
            yield Component(kind, name, f"{__name__}.{target}")
