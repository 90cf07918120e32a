"""Numerical tools that work on whole blocks, for any plugin to use.

`design_of` turns terms into a `Design`, `fit_glm` fits it, and `Inference` gives its coefficients'
errors. `standard_error` does the same for any estimate with an influence function.
`coded_design_of` is quicker where a category has many levels.
"""

from simstudy_plugins.numerics.clusters import cluster_sizes
from simstudy_plugins.numerics.coefficients import Coefficient, Inference
from simstudy_plugins.numerics.design import Design
from simstudy_plugins.numerics.folds import assign_folds, cross_fit
from simstudy_plugins.numerics.glm import Family, GlmFit, fit_glm, inverse_link, variance_function
from simstudy_plugins.numerics.influence import (
    StandardError,
    WorkingModel,
    mean_weights,
    row_mean,
    standard_error,
)
from simstudy_plugins.numerics.terms import coded_design_of, columns_of, design_of

__all__ = [
    "Coefficient",
    "Design",
    "Family",
    "GlmFit",
    "Inference",
    "StandardError",
    "WorkingModel",
    "assign_folds",
    "cluster_sizes",
    "coded_design_of",
    "columns_of",
    "cross_fit",
    "design_of",
    "fit_glm",
    "inverse_link",
    "mean_weights",
    "row_mean",
    "standard_error",
    "variance_function",
]
