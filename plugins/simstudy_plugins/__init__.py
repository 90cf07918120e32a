"""The built-in plugins, registered as an outside package's would be.

`simstudy_plugins.causal`, `.numerics` and `.learners` are public, for other plugins to build on.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from simstudy import Component, hookimpl
from simstudy.interfaces import Batch, Column, DataFigure, Estimand, Kind, LoadedFiles, Preview
from simstudy_plugins.causal.estimands import ATE, CAUSAL_ESTIMANDS, MODEL_RATIOS
from simstudy_plugins.causal.latent import check_latent, complete_columns
from simstudy_plugins.causal.overlap import overlap_figure
from simstudy_plugins.survival.estimands import SURVIVAL_ESTIMANDS

_METRICS = (
    "bias", "relative_bias", "median_bias", "empirical_se", "mse", "rmse", "model_se",
    "relative_se_error", "coverage", "bias_eliminated_coverage", "interval_width",
    "rejection_rate", "relative_mse", "relative_precision", "failure_rate", "seconds",
)  # fmt: skip
_POSTERIOR = (
    "mean_error", "absolute_mean_error", "spread_error", "calibration_shift", "calibration_spread",
    "calibration_p_value",
)  # fmt: skip
_SCORES = (
    "pehe", "prediction_error", "auc", "calibration_slope", "false_discovery_proportion",
    "true_positive_rate",
)  # fmt: skip
_TARGETS: dict[Kind, dict[str, str]] = {
    "generator": {
        "parametric": "generators.parametric.generator:Parametric",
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
        "mean": "estimators.mean:Mean",
        "regression": "estimators.regression:Regression",
        "mixed_model": "estimators.mixed_model:MixedModel",
        "gee": "estimators.gee:Gee",
        "multiple_imputation": "imputation.estimator:MultipleImputation",
        "kaplan_meier": "survival.kaplan_meier:KaplanMeier",
        "log_rank": "survival.log_rank:LogRank",
        "cox": "survival.cox:Cox",
        "weibull": "survival.weibull:Weibull",
        "modal": "bayes.approximations:Modal",
        "laplace": "bayes.approximations:Laplace",
        "hmc": "bayes.hmc:Hmc",
        "variational": "bayes.approximations:Variational",
        "quadrature": "bayes.quadrature:Quadrature",
    },
    "learner": {
        "glm": "learners.glm:Glm",
        "oracle": "learners.oracle:Oracle",
        "boosting": "learners.trees:Boosting",
        "random_forest": "learners.trees:RandomForest",
        "super_learner": "learners.super_learner:SuperLearner",
        "lasso": "learners.elastic_net:Lasso",
        "ridge": "learners.elastic_net:Ridge",
        "elastic_net": "learners.elastic_net:ElasticNet",
        "network": "learners.network:Network",
        "mean": "learners.rowwise:Mean",
        "external": "learners.scikit:External",
    },
    "metric": {name: f"metrics.performance:{name}" for name in _METRICS}
    | {name: f"metrics.posterior:{name}" for name in _POSTERIOR},
    "score": {name: f"metrics.scores:{name}" for name in _SCORES},
    "criterion": {
        "nearest_neighbor": "criteria.nearest_neighbor:NearestNeighbor",
        "marginals": "criteria.marginals:Marginals",
        "predictions": "criteria.predictions:Predictions",
        "energy": "criteria.realism:Energy",
        "discriminator": "criteria.realism:Discriminator",
        "precision_recall": "criteria.realism:PrecisionRecall",
        "copies": "criteria.realism:Copies",
        "estimator_gaps": "criteria.estimator_gaps:EstimatorGaps",
    },
}


@hookimpl
def simstudy_components() -> Iterator[Component]:
    """Every built-in. Its module is imported when a study uses it."""
    for kind, targets in _TARGETS.items():
        for name, target in targets.items():
            yield Component(kind, name, f"{__name__}.{target}")
    for estimand in (*CAUSAL_ESTIMANDS, *MODEL_RATIOS, *SURVIVAL_ESTIMANDS):
        yield Component("estimand", estimand.name, estimand)


@hookimpl
def simstudy_load_files(suffix: str, paths: Sequence[Path], folder: Path) -> LoadedFiles | None:
    """The functions of R files."""
    if suffix != ".r":
        return None
    from simstudy_plugins.r.functions import load_files

    return load_files(paths, folder)


@hookimpl(trylast=True)
def simstudy_default_estimand() -> Estimand:
    """The average treatment effect."""
    return ATE


@hookimpl
def simstudy_data_figure(laws: Sequence[Preview]) -> DataFigure | None:
    """The overlap of the arms' true propensities."""
    return overlap_figure(laws)


@hookimpl
def simstudy_complete_data(batch: Batch) -> Mapping[str, Column] | None:
    """The potential outcomes and the propensity."""
    return complete_columns(batch)


@hookimpl
def simstudy_check_data(batch: Batch) -> None:
    """The outcome is the potential outcome of its arm, and treatment follows the propensity."""
    check_latent(batch)
