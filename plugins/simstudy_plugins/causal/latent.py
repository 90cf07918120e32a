"""A generator's potential outcomes and propensity: showing them, and checking them."""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.interfaces import Batch, BoolArray, Column, FloatArray, Schema

#: By how many standard errors the number treated may miss what the propensities lead one to expect.
_MOST_STANDARD_ERRORS = 5


def complete_columns(batch: Batch) -> dict[str, Column] | None:
    """The types of `y0`, `y1` and on, and of any propensities; None without potential outcomes."""
    schema = batch.schema
    if "y0" not in schema.latent:
        return None
    outcome = attrs.evolve(schema.columns[schema.role("outcome")], incomplete=False)
    if "event" in schema.roles:  # An uncensored time may be infinite, which no integer is.
        outcome = Column()
    arms = range(_arm_count(schema) or 2)
    columns = {f"y{arm}": outcome for arm in arms}
    columns |= dict.fromkeys(_propensity_names(schema).values(), Column())
    return {name: column for name, column in columns.items() if name in schema.latent}


def check_latent(batch: Batch) -> None:
    """Raise `AssertionError` if the data contradict their potential outcomes or propensity."""
    schema, full = batch.schema, batch.full or batch
    # Within a cluster, an outcome that has no conditional mean may follow others' treatments.
    may_interfere = "cluster" in schema.roles and "mean0" not in schema.latent
    if {"y0", "y1"} <= schema.latent and not may_interfere:
        for arm in range(_arm_count(schema)):
            _check_consistency(full, full.treatment == arm, batch.reveal(f"y{arm}"))
    for arm, name in _propensity_names(schema).items():
        if name in schema.latent:
            g = batch.reveal(name)
            excess, variance = ((full.treatment == arm) - g).sum(), (g * (1 - g)).sum()
            if "cluster" in schema.roles:  # At worst, all the rows share one treatment.
                variance *= batch.n
            if not excess**2 <= _MOST_STANDARD_ERRORS**2 * variance:
                raise AssertionError("its treatment does not follow its propensity")


def _check_consistency(batch: Batch, is_in_arm: BoolArray, potential: FloatArray) -> None:
    """Those in an arm must show its potential outcome, or less if they are censored."""
    if "event" in batch.schema.roles:
        potential = np.where(batch.role("event"), potential, np.minimum(potential, batch.outcome))
    observed = batch.outcome[is_in_arm]
    if not np.allclose(potential[is_in_arm], observed, rtol=1e-9, atol=1e-10, equal_nan=True):
        raise AssertionError("its outcome is not y1 if treated and y0 if not")


def _arm_count(schema: Schema) -> int:
    """The number of the treatment's arms, which is 0 for a dose."""
    if "treatment" not in schema.roles:
        return 0
    column = schema.columns[schema.role("treatment")]
    return 2 if column.is_binary else len(column.labels)


def _propensity_names(schema: Schema) -> dict[int, str]:
    count = _arm_count(schema)
    return {arm: f"propensity{arm}" for arm in range(count)} if count > 2 else {1: "propensity"}
