"""The base classes of the learned generators."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import attrs
import numpy as np

from simstudy.interfaces import (
    Batch,
    Between,
    Fitted,
    Generator,
    Genuine,
    InputError,
    PrepareContext,
    Sampler,
    Streams,
    under,
)
from simstudy_plugins.causal.adjust import Adjustable
from simstudy_plugins.causal.law import LawSampler
from simstudy_plugins.generators.genuine import Holdout, TableOptions, split
from simstudy_plugins.generators.learned.encoding import MOST_CLASSES
from simstudy_plugins.generators.learned.options import Device, Progress, Refits
from simstudy_plugins.generators.learned.refits import packed, unpacked

_LEAST_ROWS, _LEAST_ARM_ROWS = 20, 5
_MOST_COLUMNS = 500


@attrs.frozen(kw_only=True, slots=False)
class LearnedGenerator(TableOptions, Adjustable):
    """A generator that is fitted to a table once, and then draws from the stored fit.

    Attributes:
        holdout: The fraction of the rows kept back for the criteria, unless `test_data` is given.
        device: Where PyTorch trains. Draws are always made on the CPU.
        refits: How many simulators to learn, each with its own held-out rows and initial weights.
            They share the replicates, and `refit_sd` is each figure's spread over them.
    """

    holdout: Holdout = 0.25
    device: Device = "cpu"
    refits: Refits = 5

    @abstractmethod
    def train(self, table: Batch, streams: Streams, progress: Progress) -> Fitted:
        """Fit the model to `table`, a batch of one replicate."""

    @abstractmethod
    def sampler(self, fitted: Fitted) -> LawSampler:
        """The sampler of a fit that `train` returned, now or in an earlier run."""

    def rows_for_criteria(self, table: Batch, streams: Streams) -> Batch:
        """The rows that the criteria take as the training set, of those that `train` is given."""
        return table

    def prepare(self, context: PrepareContext) -> Sampler:
        """Split the table, and fit its training rows unless that fit is already stored."""
        genuine, table_notes = self.load_genuine(context)
        _check_learnable(genuine.train)
        streams = context.streams("fit")
        first_alone = attrs.evolve(self, refits=1)
        fitted = context.fit(first_alone, partial(self.train, genuine.train, streams))
        return self._sampler_with_table(fitted, genuine, streams, table_notes)

    def refit(self, context: PrepareContext) -> Sequence[Sampler]:
        """The simulators after the first. Each is what another seed would have given."""
        if self.refits == 1:
            return ()
        genuine, _ = self.load_genuine(context)
        splits = []
        for number in range(2, self.refits + 1):
            if self.holdout and not self.test_data:
                rows = split(genuine.table, self.holdout, context.streams("holdout", number))
                genuine = Genuine(genuine.table, *rows)
                _check_learnable(genuine.train)
            splits.append((genuine, context.streams("fit", number)))

        def train_all(progress: Progress) -> Fitted:
            from simstudy_plugins.generators.learned.jobs import run_in_parallel

            jobs = [partial(self.train, genuine.train, streams) for genuine, streams in splits]
            return packed(run_in_parallel(jobs, progress))

        fits = unpacked(context.fit(self, train_all))
        return [
            self._sampler_with_table(fitted, genuine, streams, table_notes=[])
            for fitted, (genuine, streams) in zip(fits, splits)
        ]

    def _sampler_with_table(
        self, fitted: Fitted, genuine: Genuine, streams: Streams, table_notes: list[str]
    ) -> Sampler:
        sampler = self.sampler(fitted)
        training_rows = self.rows_for_criteria(genuine.train, streams)
        sampler.genuine = attrs.evolve(genuine, train=training_rows)
        sampler.is_learned = True
        sampler.size = genuine.table.n
        sampler.notes = [*table_notes, *sampler.notes]
        return sampler


def _check_learnable(table: Batch) -> None:
    schema = table.schema
    if table.n < _LEAST_ROWS:
        raise InputError(f"it needs at least {_LEAST_ROWS} rows to learn from", "data")
    if len(schema.columns) > _MOST_COLUMNS:
        raise InputError(f"it takes at most {_MOST_COLUMNS} columns", "covariates")
    if "event" in schema.roles:
        _check_follow_up(table)
    if schema.arms:
        _check_arms(table)
    elif "treatment" in schema.roles:
        name = schema.role("treatment")
        has_both_arms = {0, 1} <= set(table.treatment[0].tolist())
        if not (schema.columns[name].is_binary and has_both_arms):
            cause = f'the treatment "{name}" must take two values, or be under "categorical:"'
            raise InputError(cause, "treatment")
    if "outcome" in schema.roles and len(schema.columns[schema.role("outcome")].labels) > 2:
        raise InputError("the outcome must be numbers, or two categories", "outcome")


def _check_arms(table: Batch) -> None:
    schema = table.schema
    if len(schema.arms) > MOST_CLASSES:
        cause = f'it takes at most {MOST_CLASSES} arms; choose some with "keep:"'
        raise InputError(cause, "treatment")
    for code, label in enumerate(schema.arms):
        if np.count_nonzero(table.treatment == code) < _LEAST_ARM_ROWS:
            raise InputError(
                f'the arm "{label}" has fewer than {_LEAST_ARM_ROWS} rows to learn from; '
                'leave it out with "keep:"',
                "treatment",
            )


def _check_follow_up(table: Batch) -> None:
    for role in ("outcome", "event"):
        name = table.schema.role(role)
        if table.schema.columns[name].incomplete:
            raise InputError(
                f'it cannot learn a censored outcome whose "{name}" is sometimes missing; '
                f'leave those rows out with "keep: {name} == {name}"',
                "outcome",
            )
    if not table.role("event").any():
        raise InputError("no row that it learns from has the event", "outcome")


@attrs.frozen(kw_only=True, slots=False)
class Coupled(Adjustable):
    """A generator whose two potential outcomes are joined by a Gaussian copula.

    Attributes:
        residual_correlation: The correlation of the potential outcomes' normal scores, given the
            covariates; 0.5 by default. No table can tell it, so changing it needs no refit.
    """

    residual_correlation: Annotated[float, Between(-1, 1)] | None = None

    def base(self) -> Generator:
        """These options without those that are applied after the fit."""
        return attrs.evolve(self, adjust=None, residual_correlation=None)

    def adapt(self, source: Sampler) -> Sampler:
        """Set the copula's correlation, and then apply `adjust`."""
        assert isinstance(source, LawSampler)
        if self.residual_correlation is not None:
            with under("residual_correlation"):
                source = source.coupled(self.residual_correlation)
        return super().adapt(source)
