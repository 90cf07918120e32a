"""The estimators of the sweep, and the designs in which theory says that each is right."""

from collections.abc import Callable

import attrs

from tests.sweep.designs import ADDITIVE, Design, Holds


def always(design, estimand):
    """With the design's right models, it is consistent for whatever it accepts."""
    return True


def where(*conditions):
    """Right in the designs of which one of these conditions holds."""
    return lambda design, estimand: any(condition in design.holds for condition in conditions)


@attrs.frozen
class Method:
    """An estimator with one choice of its options.

    Attributes:
        entry: Its entry in a study.
        is_right: Whether it is consistent, with a valid error, in a design and for an estimand.
        models: From a design to the options that are its right models. None leaves it out.
        is_conservative: Whether theory says that its error is too large.
        has_interval: False for one that gives only an estimate.
        has_estimate: False for one that gives only a test, of which only the size is judged.
        replicate_fraction: A slow one gets this fraction of a design's replicates.
    """

    entry: dict
    is_right: Callable[[Design, str], bool] = always
    models: Callable[[Design], dict | None] = lambda design: {}
    is_conservative: bool = False
    has_interval: bool = True
    has_estimate: bool = True
    replicate_fraction: float = 1.0


def outcome_model(design):
    return {"outcome_model": design.outcome_model}


def bayesian_model(design):
    return design.bayesian_model


def imputed_analysis(design):
    if Holds.IMPUTABLE not in design.holds:
        return None
    return {
        "analysis": {"use": "g_computation", "pooled": True},
        "imputations": 10,
        "iterations": 5,
    }


def for_the_overlap_or(is_right):
    """A slope on the treatment's residual weighs each effect by g (1 - g)."""
    return lambda design, estimand: estimand == "ato" or is_right(design, estimand)


def for_the_treated_or(is_right):
    """Entropy balancing's weights for the treated are the odds of a logistic propensity."""
    return lambda design, estimand: estimand == "att" or is_right(design, estimand)


UNCONFOUNDED = where(Holds.RANDOMISED)
ONE_SLOPE = where(Holds.RANDOMISED, ADDITIVE)
ONE_SLOPE_AND_VARIANCE = where(ADDITIVE | Holds.MODEL_VARIANCE)
ONE_RATIO = where(Holds.RANDOMISED | Holds.NOT_NEGATIVE, Holds.LOG_LINEAR)
#: Weights that depend on a cluster's size need the effect not to, as it does not in a binary trial.
ONE_DIFFERENCE = where(ADDITIVE, Holds.RANDOMISED | Holds.NOT_NEGATIVE)
KNOWN = where(Holds.ORACLE)
PROPORTIONAL = where(Holds.WEIBULL)
WEIGHTED_CURVES = {"use": "kaplan_meier", "propensity_model": "glm"}
ORACLES = {"propensity_model": "oracle", "outcome_model": "oracle"}
SLOW = 0.3

METHODS = {
    "difference_in_means": Method({"use": "difference_in_means"}, UNCONFOUNDED),
    "student": Method(
        {"use": "difference_in_means", "se": "pooled"},
        where(Holds.RANDOMISED | ADDITIVE | Holds.MODEL_VARIANCE),
    ),
    "ols": Method({"use": "ols"}, ONE_SLOPE),
    "ols, classical": Method({"use": "ols", "se": "classical"}, ONE_SLOPE_AND_VARIANCE),
    "g_computation": Method({"use": "g_computation"}, models=outcome_model),
    "ipw": Method({"use": "ipw"}),
    "ipw, unnormalised": Method({"use": "ipw", "normalize": False}),
    "ipw, known propensity": Method({"use": "ipw", "propensity_model": "oracle"}, KNOWN),
    "ipw, weights known": Method({"use": "ipw", "se": "weights_known"}, is_conservative=True),
    "overlap_weights": Method({"use": "overlap_weights"}),
    "aipw": Method({"use": "aipw"}, models=outcome_model),
    "aipw, sandwich": Method({"use": "aipw", "se": "sandwich"}, models=outcome_model),
    "aipw, oracle": Method({"use": "aipw", **ORACLES}, KNOWN),
    "tmle": Method({"use": "tmle"}, models=outcome_model, replicate_fraction=0.5),
    "tmle, weighted": Method(
        {"use": "tmle", "fluctuation": "weight"}, models=outcome_model, replicate_fraction=SLOW
    ),
    "entropy_balancing": Method(
        {"use": "entropy_balancing"},
        for_the_treated_or(where(Holds.RANDOMISED, Holds.LINEAR)),
        replicate_fraction=SLOW,
    ),
    "partially_linear": Method({"use": "partially_linear"}, for_the_overlap_or(ONE_SLOPE)),
    "matching": Method({"use": "matching"}, replicate_fraction=SLOW),
    "propensity matching": Method(
        {"use": "matching", "distance": "propensity"}, replicate_fraction=SLOW
    ),
    "mean": Method({"use": "mean"}),
    "linear regression": Method({"use": "regression", "family": "linear"}, ONE_SLOPE_AND_VARIANCE),
    "linear regression, robust": Method(
        {"use": "regression", "family": "linear", "se": "robust"}, ONE_SLOPE
    ),
    "logistic regression": Method(
        {"use": "regression", "family": "logistic", "terms": ["A"]}, UNCONFOUNDED
    ),
    "poisson regression": Method({"use": "regression", "family": "poisson"}, ONE_RATIO),
    "mixed_model": Method({"use": "mixed_model"}, ONE_DIFFERENCE),
    "linear gee": Method({"use": "gee", "family": "linear"}, ONE_DIFFERENCE),
    "logistic gee": Method({"use": "gee", "family": "logistic", "terms": ["A"]}, UNCONFOUNDED),
    "multiple_imputation": Method({"use": "multiple_imputation"}, models=imputed_analysis),
    "predictive mean matching": Method(
        {"use": "multiple_imputation", "method": "pmm"}, models=imputed_analysis
    ),
    "kaplan_meier": Method({"use": "kaplan_meier"}, UNCONFOUNDED),
    "weighted kaplan_meier": Method(WEIGHTED_CURVES),
    "kaplan_meier, known propensity": Method(
        WEIGHTED_CURVES | {"propensity_model": "oracle"}, KNOWN
    ),
    "log_rank": Method({"use": "log_rank"}, UNCONFOUNDED, has_estimate=False),
    "cox": Method({"use": "cox"}, PROPORTIONAL),
    "weighted cox": Method(
        {"use": "cox", "terms": ["A", "W"], "propensity_model": "glm"}, PROPORTIONAL
    ),
    "weibull": Method({"use": "weibull"}, PROPORTIONAL),
    "modal": Method({"use": "modal"}, models=bayesian_model, has_interval=False),
    "laplace": Method({"use": "laplace"}, models=bayesian_model),
    "variational": Method({"use": "variational", "family": "full_rank"}, models=bayesian_model),
    "hmc": Method({"use": "hmc"}, models=bayesian_model, replicate_fraction=SLOW),
    "quadrature": Method({"use": "quadrature"}, models=bayesian_model),
}
