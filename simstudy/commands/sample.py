"""`sample`: synthetic rows from one of a study's generators."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
import numpy as np

from simstudy.commands.preview import resolver_for
from simstudy.commands.results import check_destination
from simstudy.commands.selection import Levels, select_generator
from simstudy.data import Batch
from simstudy.errors import InputError
from simstudy.monitor import Monitor
from simstudy.plugins.registry import Registry
from simstudy.random_state import keeping_random_state
from simstudy.spec.load import StudyInput, load_study

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 100_000_000


def sample(
    study: StudyInput,
    n: int,
    *,
    generator: str | None = None,
    seed: int | None = None,
    complete: bool = False,
    factors: Levels | None = None,
    results: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Draw synthetic rows from one of a study's generators.

    Args:
        study: The path of a study file, or a dictionary with the same keys.
        n: The number of rows, or of clusters.
        generator: The generator's label, if the study has several.
        seed: Gives other rows from the same generator. A learned one is not fitted again.
        complete: Whether to add what estimators don't see, such as `y0`, `y1` and `propensity`.
        factors: A level for each of some factors. The others take their first.
        results: The results folder that keeps fitted generators. The default is the one that
            `run` would use.
    """
    batch = draw_rows(
        study,
        n,
        generator=generator,
        seed=seed,
        complete=complete,
        factors=factors,
        results=results,
    )
    return batch.frame()


@keeping_random_state()
def draw_rows(
    study: StudyInput,
    n: int,
    *,
    generator: str | None,
    seed: int | None,
    complete: bool,
    factors: Levels | None,
    results: str | os.PathLike[str] | None,
    out: Path | None = None,
    quiet: bool = True,
) -> Batch:
    """The rows of `sample` as a block of one replicate. They are also written to `out`."""
    if not 1 <= n <= MAX_ROWS:
        raise InputError(f"the number of rows must be between 1 and {MAX_ROWS:,}")
    context = load_study(study)
    with resolver_for(context, Monitor(quiet), results) as resolver:
        resolved = select_generator(resolver, generator, factors, n)
    if out:
        check_destination(out, context.inputs)
    with resolved.blame(), np.errstate(all="ignore"):
        resolved.sampler.check(n)
        batch = resolved.sampler.draw(n, resolved.streams.child("sample", seed, n))[0]
        if complete:
            batch = _with_hidden_columns(batch, context.registry)
    if out:
        from simstudy.tables.export import batch_table, write_table

        write_table(out, batch_table(batch))
    return batch


def _with_hidden_columns(batch: Batch, registry: Registry) -> Batch:
    """The block with the hidden columns that plugins offer as its complete data."""
    offers = registry.manager.hook.simstudy_complete_data(batch=batch)
    if not offers:
        raise InputError("it has no potential outcomes, so there are no complete data")
    columns = dict(batch.schema.columns)
    values = dict(batch.columns)
    for offer in offers:
        for name, column in offer.items():
            shown = f"true_{name}" if name in values else name
            columns[shown] = column
            values[shown] = batch.reveal(name)
    return Batch(attrs.evolve(batch.schema, columns=columns), values)
