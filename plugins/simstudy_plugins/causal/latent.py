"""A generator's potential outcomes and propensity: showing them, and checking them."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.interfaces import Batch, Column

#: By how many standard errors the number treated may miss what the propensities lead one to expect.
_MOST_STANDARD_ERRORS = 5


def complete_columns(batch: Batch) -> dict[str, Column] | None:
    """The types of `y0`, `y1` and any `propensity`, or None without potential outcomes."""
    schema = batch.schema
    if "y0" not in schema.latent:
        return None
    outcome = attrs.evolve(schema.columns[schema.role("outcome")], incomplete=False)
    columns = {"y0": outcome, "y1": outcome, "propensity": Column()}
    return {name: column for name, column in columns.items() if name in schema.latent}


def check_latent(batch: Batch) -> None:
    """Raise `AssertionError` if the data contradict their potential outcomes or propensity."""
    schema, full = batch.schema, batch.full or batch
    if {"y0", "y1"} <= schema.latent and schema.columns[schema.role("treatment")].is_binary:
        consistent = np.where(full.treatment, batch.reveal("y1"), batch.reveal("y0"))
        if not np.allclose(consistent, full.outcome, rtol=1e-9, atol=1e-10, equal_nan=True):
            raise AssertionError("its outcome is not y1 if treated and y0 if not")
    if "propensity" in schema.latent:
        g = batch.reveal("propensity")
        excess, variance = (full.treatment - g).sum(), (g * (1 - g)).sum()
        if "cluster" in schema.roles:  # At worst, all the rows share one treatment.
            variance *= batch.n
        if not excess**2 <= _MOST_STANDARD_ERRORS**2 * variance:
            raise AssertionError("its treatment does not follow its propensity")
