"""The regressions that an estimator resembles, from which few clusters' errors are corrected."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from simstudy.interfaces import FloatArray, Schema
from simstudy_plugins.causal.arms import arm_count
from simstudy_plugins.causal.estimands import Population
from simstudy_plugins.causal.nuisance import NuisanceOptions, adjustment_set
from simstudy_plugins.causal.target import Target
from simstudy_plugins.learners.glm import Glm
from simstudy_plugins.numerics.category_design import AnyDesign
from simstudy_plugins.numerics.influence import WorkingModel
from simstudy_plugins.numerics.terms import Term, design_at, design_to_extrapolate


def fitted_terms(models: NuisanceOptions | None, schema: Schema) -> tuple[Term, ...]:
    """The terms that residuals are taken about: the outcome model's, or else the propensity's.

    An oracle has none. Nor has a cross-fitted model, which has not seen the rows that it predicts.
    """
    if models is None or models.fold_count > 1:
        return ()
    if "outcome_model" in models.learners:
        learner, features = models.outcome_model, models.outcome_features(schema)
    else:
        learner, features = models.propensity_model, adjustment_set(schema, models.covariates)
    return learner.resolved_terms(schema, features) if isinstance(learner, Glm) else ()


def arm_models(target: Target, terms: Sequence[Term], arms: Sequence[int]) -> list[WorkingModel]:
    """In each arm, a regression with the estimator's weights, averaged over the population."""
    models = []
    for arm in arms:
        weights = target.weights_of(arm)
        # The population's own arm is averaged as it stands.
        design = design_to_extrapolate(() if target.is_arm(arm) else terms, target.batch, weights)
        models.append(WorkingModel(design, weights, _population_mean(target, design, weights)))
    return models


def pooled_model(target: Target, terms: Sequence[Term], arms: Sequence[int]) -> WorkingModel:
    """One regression for all arms, with the treatment as a term, and the contrast of `arms`."""
    batch = target.batch
    weights = np.sum([target.weights_of(arm) for arm in range(arm_count(batch.schema))], axis=0)
    design, treatment = design_to_extrapolate(terms, batch, weights), batch.schema.role("treatment")
    at_arms = [design_at(design, terms, batch.setting({treatment: arm}))[0] for arm in arms]
    means = [at_arm.cross_product(target.population) / batch.n for at_arm in at_arms]
    return WorkingModel(design, weights, means[0] - means[1] if len(arms) == 2 else means[0])


def _population_mean(target: Target, design: AnyDesign, weights: FloatArray) -> FloatArray:
    """The mean of the design's columns, `(replicates, p)`. Only its weights define the overlap."""
    is_overlap = target.estimand.population is Population.OVERLAP
    h = weights if is_overlap else target.population
    mean: FloatArray = design.cross_product(h) / h.sum(axis=1, keepdims=True)
    return mean
