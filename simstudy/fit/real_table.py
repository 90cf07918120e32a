"""What a fit to a real table has besides: no other replicate can show that it went wrong."""

from __future__ import annotations

import numpy as np

from simstudy.data import Batch, Estimates
from simstudy.plan.scenario import ResolvedEstimator
from simstudy.wrappers.missing_indicator import with_flags


def check_rows_used(estimates: Estimates, estimator: ResolvedEstimator, table: Batch) -> None:
    """Add the diagnostic `rows_used`, and fail the fit if the outcome is constant on those rows."""
    is_used = np.ones(table.n, dtype=np.bool_)
    if estimates.rows_used is not None:
        is_used = estimates.rows_used[0]
    count = np.count_nonzero(is_used)
    estimates.diagnostics = {"rows_used": np.array([float(count)]), **estimates.diagnostics}

    outcome = table.schema.roles.get("outcome")
    schema = table.schema
    if "indicator" in (estimator.options.missing or ()):
        schema = with_flags(schema, estimator.plugin)
    needed = estimator.plugin.columns(schema) or schema.columns
    if outcome not in needed:
        return
    values = table.outcome[0, is_used]
    is_constant = len(np.unique(values[~np.isnan(values)])) == 1
    cause = f'the outcome "{outcome}" is constant in the {count} rows used, of {table.n}'
    if is_constant:
        estimates.status.failures[0] = cause  # It is the cause of any other failure too.
