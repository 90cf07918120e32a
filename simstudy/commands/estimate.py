"""`estimate`: a study's estimators on its generators' genuine tables."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
import numpy as np
import pyarrow as pa

from simstudy.commands.preview import resolver_for
from simstudy.commands.results import check_destination
from simstudy.commands.selection import select_points
from simstudy.data import Batch
from simstudy.errors import InputError
from simstudy.fit.fitter import Fitter
from simstudy.fit.truths import law_truth
from simstudy.interfaces import LawTruth
from simstudy.monitor import Monitor
from simstudy.plan.measures import settings_of
from simstudy.plan.resolver import Resolver
from simstudy.plan.scenario import Cell, ResolvedEstimator, ResolvedGenerator
from simstudy.random_state import keeping_random_state
from simstudy.results.estimates_file import LabelledSegment, estimates_table
from simstudy.results.segment import Segment
from simstudy.spec.load import StudyInput, load_study
from simstudy.tables.export import plain, write_table

if TYPE_CHECKING:
    import pandas as pd


def estimate(study: StudyInput, *, generator: str | None = None) -> pd.DataFrame:
    """Apply a study's estimators to the genuine table of each generator that has one.

    Args:
        study: The path of a study file, or a dictionary with the same keys.
        generator: One generator's label. The default is all that have `data:`.

    Returns:
        A row for each estimator and estimand, with the columns of `Results.estimates` and
        `rows_used`. It has a truth only if the study declares one. A fit fails if the outcome is
        constant in the rows that it used.
    """
    return plain(estimate_table(study, generator)).to_pandas()


@keeping_random_state()
def estimate_table(
    study: StudyInput, generator: str | None, out: Path | None = None, quiet: bool = True
) -> pa.Table:
    """The rows of `estimate`, in Arrow. They are also written to `out`."""
    context = load_study(study)
    with resolver_for(context, Monitor(quiet)) as resolver:
        rows = list(_rows(resolver, generator))
    if not rows:
        cause = 'this needs "estimators:", and a generator with "data:"'
        raise InputError(cause, place=context.place)
    table = estimates_table(rows)
    if out:
        check_destination(out, context.inputs)
        write_table(out, table)
    return table


def _rows(resolver: Resolver, only: str | None) -> Iterator[LabelledSegment]:
    """Each table is fitted once at each level of the factors, whatever the sample sizes."""
    fitted = set()
    for label, point in select_points(resolver.context, only):
        estimators = [resolver.estimator(name, point.values) for name in resolver.estimator_entries]
        generator = resolver.generator(label, point.values)
        genuine = generator.sampler.genuine
        setting = (label, *point.shown.values())
        if genuine is None or setting in fitted:
            continue
        fitted.add(setting)
        resolver.monitor.say(f"generator {label}: {'; '.join(generator.describe())}")
        keys = {"generator": label, "n": genuine.table.n, **point.shown}
        for estimator, segment in _fits(resolver, generator, genuine.table, estimators):
            yield keys, estimator, segment


def _fits(
    resolver: Resolver,
    generator: ResolvedGenerator,
    table: Batch,
    estimators: Sequence[ResolvedEstimator],
) -> Iterator[tuple[str, Segment]]:
    """Each estimator's label, with its row for each estimand."""
    table = attrs.evolve(table, streams=resolver.streams("estimate"))
    settings = attrs.evolve(settings_of(resolver.context), scores={})
    fitter = Fitter(settings, generator, is_simulated=False)
    for estimator in estimators:
        estimands, facts = resolver.match(estimator, generator)
        resolver.monitor.say(f"  estimator {estimator.label}: {'; '.join(facts)}")
        for segment in fitter.rows(Cell("", estimator, estimands), table):
            segment.estimand = segment.estimand or estimands.names[0]
            _add_declared_truth(segment, generator)
            yield estimator.label, segment


def _add_declared_truth(segment: Segment, generator: ResolvedGenerator) -> None:
    """A simulator's own truth is not the real table's, so only a declared one applies."""
    name = segment.estimand
    if name not in generator.declared:
        return
    if isinstance(generator.truth(name), LawTruth | ResolvedEstimator):
        truth, standard_error = law_truth(generator, name, tolerance=math.inf)
        segment.numbers["truth"] = np.array([truth])
        segment.numbers["truth_se"] = np.array([standard_error])
