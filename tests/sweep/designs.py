"""The designs of the sweep. Each is run with an effect, b = 1, and under the null, b = 0.

Each kind of data has a trial, in which nearly every estimator is consistent, so that a combination
that is accepted cannot escape being judged.
"""

import enum
import itertools
from collections.abc import Callable

import attrs
import numpy as np
import pandas as pd
from scipy import special, stats


class Holds(enum.Flag):
    """What is true of a design, and so decides which estimators are right in it."""

    NOTHING = 0
    #: The treatment is independent of the covariates.
    RANDOMISED = enum.auto()
    #: The outcome's mean is linear in the covariates within each arm.
    LINEAR = enum.auto()
    #: The difference between the arms' means is the same at all covariates.
    SAME_DIFFERENCE = enum.auto()
    #: The logarithm of the outcome's mean is linear in the treatment and the covariates.
    LOG_LINEAR = enum.auto()
    #: The outcome's variance is constant, or for a count is its mean.
    MODEL_VARIANCE = enum.auto()
    #: Each individual's effect y1 - y0 is the same.
    SAME_EFFECT = enum.auto()
    #: The outcome is never negative.
    NOT_NEGATIVE = enum.auto()
    #: The generator knows the true propensity and conditional means.
    ORACLE = enum.auto()
    #: Values are missing at random, and main terms are the right model of each given the others.
    IMPUTABLE = enum.auto()
    #: A time to an event follows a Weibull proportional hazards model.
    WEIBULL = enum.auto()


ADDITIVE = Holds.LINEAR | Holds.SAME_DIFFERENCE
SHIFT = ADDITIVE | Holds.SAME_EFFECT | Holds.MODEL_VARIANCE
TRIAL = Holds.RANDOMISED | Holds.ORACLE


@attrs.frozen
class Design:
    """A generator, with the right models for it.

    Attributes:
        generator: From the effect b to the generator's entry in a study.
        holds: What is true of it.
        n: The sample size.
        replicates: The number in the full run.
        outcome_model: The right one within an arm.
        bayesian_model: The right priors and likelihood, if the Bayesian estimators are to be run.
        options: Given to every estimator.
        effects: The values of b.
        estimands: Those to try, where all would be too slow.
        methods: Likewise, by their names in `METHODS`.
    """

    generator: Callable[[float], dict]
    holds: Holds
    n: int = 500
    replicates: int = 1000
    outcome_model: dict | str = "glm"
    bayesian_model: dict | None = None
    options: dict = attrs.field(factory=dict)
    effects: tuple[float, ...] = (1, 0)
    estimands: tuple[str, ...] | None = None
    methods: tuple[str, ...] | None = None


def law(treatment, outcome, before=None, **options):
    """A declared law, in which `before` holds the variables that precede the treatment."""
    variables = {**(before or {"W": "normal(0, 1)"}), "A": treatment, "Y": outcome}
    entry = {"use": "parametric", "variables": variables, "treatment": "A", "outcome": "Y"}
    return lambda b: {**entry, "constants": {"b": b}, **options}


def clustered(treatment, outcome, size, once=("U", "A")):
    """A law with a hidden random intercept U. `once` are drawn once a cluster."""
    before = {"U": "normal(0, 0.4)", "W": "normal(0, 1)"}
    cluster = {"id": "site", "size": size, "variables": list(once)}
    return law(treatment, outcome, before, cluster=cluster, hidden=["U"], covariates=["W"])


def censored(treatment, time, before=None, truths=None, **options):
    """A time to an event, whose follow-up is cut short at random and ends at 5."""
    before = {"W": "normal(0, 1)", "C": "minimum(exponential(rate=0.15), 5)", **(before or {})}
    options |= {"estimands": truths or HAZARD_RATIOS, "covariates": ["W"]}
    generator = law(treatment, time, before, **options)
    return lambda b: generator(b) | {"outcome": {"time": "Y", "censoring": "C"}}


def plasmode(is_binary):
    """Models fitted to a confounded table, with the effect then set to one value for all."""
    rng = np.random.default_rng(1)
    w = rng.normal(size=3000)
    a = rng.binomial(1, special.expit(0.5 * w))
    y = rng.binomial(1, special.expit(0.5 * (a + w))) if is_binary else rng.normal(2 + a + w)
    table = pd.DataFrame({"W": w, "A": a, "Y": y})
    entry = {"use": "plasmode", "data": table, "treatment": "A", "outcome": "Y", "pooled": True}
    entry |= {"propensity_model": "glm", "outcome_model": "glm"}
    if is_binary:
        return lambda b: entry
    return lambda b: {**entry, "adjust": {"effect": 0.5 * b}}


def bootstrap(b):
    """A full factorial table, on which every estimator gives the same known values."""
    noise = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    rows = itertools.product([-1, -0.5, 0, 0.5, 1], [0, 1], noise)
    table = pd.DataFrame([(w, a, 2 + b * a + w + e) for w, a, e in rows], columns=["W", "A", "Y"])
    truths = {"ate": b, "att": b, "ato": b, "mean_treated": 2 + b, "mean_control": 2}
    truths |= {"risk_ratio": (2 + b) / 2, "mean": "mean(Y)"}
    return {
        "use": "bootstrap",
        "data": table,
        "treatment": "A",
        "outcome": "Y",
        "estimands": truths,
    }


def bayesian(likelihood, **other_priors):
    """A regression on A and W, with vague priors."""
    priors = {"c": "normal(0, 10, size=3)", **other_priors}
    return {"priors": priors, "likelihood": {"Y": likelihood.format("dot(c, [1, A, W])")}}


COIN, BY_W = "bernoulli(0.4)", "bernoulli(expit(-0.3 + 0.5 * W))"
THREE_BY_W = "categorical(exp([0, 0.4, -0.3] * W) / sum(exp([0, 0.4, -0.3] * W)))"
SHIFTED = "normal(2 + 0.5 * b * A + W, 1)"
VARYING = "normal(2 + b * A * (0.5 + W) + W, 1 + 0.5 * A)"
BINARY = "bernoulli(expit(-0.5 + 0.6 * b * A + 0.8 * W))"
RARE = "bernoulli(expit(-3.7 + 0.5 * b * A + 0.5 * W))"
PROPORTION = "normal(0.45 + 0.03 * b * A + 0.04 * W, 0.04)"
COUNT = "poisson(exp(0.5 + 0.3 * b * A + 0.3 * W))"
WAITING_TIME = "exponential(rate=0.2 * exp(0.5 * b * A))"
SITES = {"S": "categorical([0.3, 0.3, 0.4])"}
BY_SITE = "bernoulli(0.3 + 0.3 * (S == 1))"
WITH_U = "normal(2 + 0.5 * b * A + W + U, 1)"
BY_SIZE = "normal(2 + b * A * cluster_size / 6 + W + U, 1)"
BINARY_WITH_U = "bernoulli(expit(-0.5 + 0.6 * b * A + 0.8 * W + U))"
GAPS = {"W": "0.1", "Y": "0.15"}
POISSON = {"use": "glm", "family": "poisson"}
RATE_RATIOS = {"rate_ratio": "exp(0.3 * b)", "log_rate_ratio": "0.3 * b"}
HAZARD_RATIOS = {"hazard_ratio": "exp(0.5 * b)", "log_hazard_ratio": "0.5 * b"}
COUNTS = Holds.LOG_LINEAR | Holds.MODEL_VARIANCE | Holds.ORACLE
LINEAR_MODEL = bayesian("normal({}, sigma)", sigma="half_normal(5)")
LOGISTIC_MODEL = bayesian("bernoulli(expit({}))")
PRIOR = {"slope": "normal(0, 0.5)"}
ONE_SLOPE = "bernoulli(expit(slope * A + W))"
SOME_ESTIMANDS = ("ate", "att", "ato", "conditional_ate", "mean_control", "risk_ratio")
OF_CLUSTERS = ("ate", "att", "ato", "cluster_ate", "mean")
BAYESIAN = ("modal", "laplace", "variational", "hmc", "quadrature")
SCALE = "3 * exp(-(0.5 * b * {} + 0.6 * W) / 1.5)"
LIFETIME = f"weibull(1.5, scale={SCALE.format('A')})"
LIFETIME_BY_ARM = f"weibull(1.5, scale={SCALE.format('(A == 2)')})"
#: Each row's law is that of `LIFETIME`, but a cluster's rows share U.
LIFETIME_WITH_U = f"{SCALE.format('A')} * (-log(normal_cdf(U + Z)))**(1 / 1.5)"
SHARED_LUCK = {"U": "normal(0, 0.6)", "Z": "normal(0, 0.8)"}
ODDS = "(1 + exp(W / 3) + exp(-W / 3))"
THREE_ARMS_BY_W = f"categorical([1 / {ODDS}, exp(W / 3) / {ODDS}, exp(-W / 3) / {ODDS}])"
RATIO_OF_ARM = {"hazard_ratio[2]": "exp(0.5 * b)"}
OF_TIMES_BY_ARM = ("survival_difference(2)[2]", "rmst_difference(3)[1]", *RATIO_OF_ARM)
OF_CURVES = ("survival_difference(2)", "rmst_difference(3)")
OF_TIMES = (*OF_CURVES, *HAZARD_RATIOS, "equal_survival")

DESIGNS = {
    "continuous trial": Design(law(COIN, SHIFTED), TRIAL | SHIFT),
    "continuous": Design(law(BY_W, SHIFTED), Holds.ORACLE | SHIFT),
    "varying effect": Design(law(BY_W, VARYING), Holds.ORACLE | Holds.LINEAR),
    "binary trial": Design(law(COIN, BINARY), TRIAL | Holds.NOT_NEGATIVE),
    "binary": Design(law(BY_W, BINARY), Holds.ORACLE),
    "rare trial": Design(law(COIN, RARE), TRIAL | Holds.NOT_NEGATIVE, 3000, 250),
    "proportion": Design(law(COIN, PROPORTION), TRIAL | SHIFT | Holds.NOT_NEGATIVE, replicates=300),
    "count": Design(law(BY_W, COUNT, estimands=RATE_RATIOS), COUNTS, outcome_model=POISSON),
    "waiting time": Design(
        law(COIN, WAITING_TIME, estimands=HAZARD_RATIOS),
        TRIAL | ADDITIVE | Holds.NOT_NEGATIVE,
        replicates=500,
    ),
    "dose": Design(law("normal(1 + 0.5 * W, 1)", SHIFTED), Holds.ORACLE | SHIFT),
    "whole doses": Design(law("poisson(2)", SHIFTED), TRIAL | SHIFT, replicates=500),
    "coded arms": Design(law(f"2 * {COIN} - 1", SHIFTED), TRIAL | SHIFT, replicates=300),
    "three-arm trial": Design(
        law("randomize([2, 1, 1])", BINARY),
        TRIAL | Holds.NOT_NEGATIVE,
        replicates=500,
        estimands=("ate[1]", "att[2]", "ato[2]", "risk_ratio[2]", "odds_ratio[1]", "mean_control"),
    ),
    "three arms": Design(
        law(THREE_BY_W, VARYING),
        Holds.ORACLE | Holds.LINEAR,
        1000,
        500,
        estimands=("ate[2]", "att[1]", "ato[2]", "mean_treated[1]"),
    ),
    "three arms in clusters": Design(
        clustered("randomize([1, 1, 1])", WITH_U, 6),
        TRIAL | SHIFT,
        60,
        200,
        estimands=("ate[2]", "att[1]", "cluster_ate[2]"),
    ),
    "categories": Design(
        law(BY_SITE, "normal(2 + 0.5 * b * A + 2 * (S == 1), 1)", SITES), Holds.ORACLE | SHIFT
    ),
    "equal clusters": Design(clustered(COIN, WITH_U, 6), TRIAL | SHIFT, 50, 200),
    "within clusters": Design(
        clustered(BY_W, WITH_U, 6, once=["U"]), SHIFT, 50, 300, estimands=OF_CLUSTERS
    ),
    "binary clusters": Design(
        clustered(COIN, BINARY_WITH_U, 6),
        TRIAL | Holds.NOT_NEGATIVE,
        80,
        200,
        estimands=("ate", "risk_ratio", "odds_ratio"),
    ),
    "unequal clusters": Design(
        clustered(COIN, BY_SIZE, "1 + poisson(5)"), TRIAL, 50, 200, estimands=OF_CLUSTERS
    ),
    "gaps": Design(
        law(COIN, SHIFTED, missing=GAPS), TRIAL | SHIFT, replicates=300, options={"missing": "drop"}
    ),
    "gaps at random": Design(
        law(BY_W, SHIFTED, missing={"W": "0.5 * expit(Y - 2)", "A": "0.3 * expit(2 - Y)"}),
        SHIFT | Holds.IMPUTABLE,
        300,
        200,
        estimands=("ate", "risk_ratio"),
        methods=("multiple_imputation", "predictive mean matching"),
    ),
    "flagged gaps": Design(
        law(COIN, SHIFTED, missing={"W": "expit(W - 1)"}),
        TRIAL | Holds.SAME_DIFFERENCE | Holds.SAME_EFFECT,
        replicates=300,
        options={"missing": "indicator"},
        estimands=("ate", "risk_ratio"),
        methods=("ols", "ipw", "aipw", "g_computation"),
    ),
    "before gaps": Design(
        law(BY_W, SHIFTED, missing={"W": "expit(Y - 3)"}),
        Holds.ORACLE | SHIFT,
        replicates=300,
        options={"data": "full"},
    ),
    "folds": Design(law(BY_W, BINARY), Holds.ORACLE, replicates=500, options={"folds": 3}),
    "repeated folds": Design(
        law(BY_W, SHIFTED), Holds.ORACLE | SHIFT, 1000, 200, options={"folds": 2, "repeats": 3}
    ),
    "folds of clusters": Design(
        clustered(COIN, WITH_U, 6),
        TRIAL | SHIFT,
        80,
        200,
        options={"folds": 3},
        estimands=("ate", "ato"),
    ),
    "resamples": Design(
        law(COIN, SHIFTED),
        TRIAL | SHIFT,
        200,
        200,
        options={"resamples": 79},
        estimands=("ate", "risk_ratio", "ato", "mean"),
    ),
    "binary resamples": Design(
        law(BY_W, BINARY),
        Holds.ORACLE,
        200,
        150,
        options={"resamples": 39},
        estimands=("att", "odds_ratio"),
    ),
    "resamples of clusters": Design(
        clustered(COIN, WITH_U, 6),
        TRIAL | SHIFT,
        40,
        150,
        options={"resamples": 39},
        effects=(0,),
        estimands=("ate", "mean"),
        methods=("difference_in_means", "ols", "mean"),
    ),
    "survival trial": Design(censored(COIN, LIFETIME), TRIAL | Holds.WEIBULL, replicates=500),
    "survival": Design(
        censored(BY_W, LIFETIME), Holds.ORACLE | Holds.WEIBULL, replicates=500, estimands=OF_TIMES
    ),
    "tied times": Design(
        censored(COIN, f"ceil({LIFETIME})"), TRIAL, replicates=500, estimands=OF_TIMES
    ),
    "survival trial of three arms": Design(
        censored("categorical([0.3, 0.3, 0.4])", LIFETIME_BY_ARM, truths=RATIO_OF_ARM),
        TRIAL | Holds.WEIBULL,
        replicates=300,
        estimands=(*OF_TIMES_BY_ARM, "equal_survival"),
    ),
    "survival of three arms": Design(
        censored(THREE_ARMS_BY_W, LIFETIME_BY_ARM, truths=RATIO_OF_ARM),
        Holds.ORACLE | Holds.WEIBULL,
        replicates=500,
        estimands=OF_TIMES_BY_ARM,
    ),
    "survival in clusters": Design(
        censored(
            COIN,
            LIFETIME_WITH_U,
            SHARED_LUCK,
            cluster={"id": "site", "size": 6, "variables": ["U", "A"]},
            hidden=["U", "Z"],
        ),
        Holds.RANDOMISED | Holds.WEIBULL,
        50,
        300,
        estimands=OF_TIMES,
    ),
    "survival with gaps": Design(
        censored(COIN, LIFETIME, missing={"W": "0.2"}),
        TRIAL | Holds.WEIBULL,
        replicates=200,
        options={"missing": "drop"},
        estimands=OF_TIMES,
    ),
    "resamples of survival": Design(
        censored(COIN, LIFETIME),
        TRIAL | Holds.WEIBULL,
        200,
        100,
        options={"resamples": 39},
        effects=(1,),
        estimands=("rmst_difference(3)", "hazard_ratio"),
        methods=("kaplan_meier", "weighted kaplan_meier", "weibull"),
    ),
    "plasmode": Design(plasmode(is_binary=False), Holds.ORACLE | SHIFT, replicates=500),
    "binary plasmode": Design(plasmode(is_binary=True), Holds.ORACLE, replicates=500, effects=(1,)),
    "bootstrap": Design(bootstrap, Holds.RANDOMISED | SHIFT, replicates=500),
    "folds of a bootstrap": Design(
        bootstrap, Holds.RANDOMISED | SHIFT, 1500, 300, options={"folds": 3}
    ),
    "binary posterior": Design(
        law(BY_W, BINARY),
        Holds.NOTHING,
        200,
        100,
        bayesian_model=LOGISTIC_MODEL,
        estimands=SOME_ESTIMANDS,
        methods=BAYESIAN,
    ),
    "continuous posterior": Design(
        law(BY_W, SHIFTED), SHIFT, 100, 100, bayesian_model=LINEAR_MODEL, methods=BAYESIAN
    ),
    "posterior of a dose": Design(
        law("normal(W, 1)", SHIFTED), SHIFT, 100, 100, bayesian_model=LINEAR_MODEL, methods=BAYESIAN
    ),
    "posterior in clusters": Design(
        clustered(COIN, WITH_U, 6), SHIFT, 50, 100, bayesian_model=LINEAR_MODEL, methods=BAYESIAN
    ),
    "calibration": Design(
        law(COIN, ONE_SLOPE, per_replicate=PRIOR),
        Holds.NOTHING,
        50,
        500,
        bayesian_model={"priors": PRIOR, "likelihood": {"Y": ONE_SLOPE}},
        effects=(1,),
        estimands=("slope",),
        methods=BAYESIAN,
    ),
}
