"""What the learned generators share: their options, their stored form, and `saved`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import attrs

from simstudy.interfaces import (
    Batch,
    Between,
    Column,
    Count,
    Fitted,
    Generator,
    Genuine,
    InputError,
    PrepareContext,
    Sampler,
    Schema,
    Streams,
    read_fitted,
    under,
)
from simstudy_plugins.causal.adjust import Adjustable
from simstudy_plugins.causal.law import LawSampler
from simstudy_plugins.generators.genuine import Holdout, TableOptions

LEAST_ROWS, MOST_COLUMNS = 20, 500
Report = Callable[[float], None]


def schema_facts(schema: Schema) -> dict[str, Any]:
    columns = {k: [x.kind, list(x.labels), x.incomplete] for k, x in schema.columns.items()}
    return {"columns": columns, "roles": dict(schema.roles)}


def schema_from(facts: dict[str, Any], latent: frozenset[str]) -> Schema:
    columns = {
        name: Column(kind, tuple(labels), incomplete=incomplete)
        for name, (kind, labels, incomplete) in facts["columns"].items()
    }
    roles = facts["roles"] | {"covariates": tuple(facts["roles"]["covariates"])}
    return Schema(columns, roles, latent)


def restore(fitted: Fitted) -> LawSampler:
    from simstudy_plugins.generators.learned.sampler import LearnedSampler
    from simstudy_plugins.generators.published.sampler import PublishedSampler

    return (PublishedSampler if fitted.facts["model"] == "published" else LearnedSampler)(fitted)


@attrs.frozen(kw_only=True, slots=False)
class Coupled(Adjustable):
    """`residual_correlation` joins the potential outcomes' noise by a Gaussian copula.

    No table can tell it, so it is chosen after the fit. The default is 0.5.
    """

    residual_correlation: Annotated[float, Between(-1, 1)] | None = None

    def base(self) -> Generator:
        return attrs.evolve(self, adjust=None, residual_correlation=None)

    def adapt(self, source: Sampler) -> Sampler:
        assert isinstance(source, LawSampler)
        if self.residual_correlation is not None:
            with under("residual_correlation"):
                source = source.coupled(self.residual_correlation)
        return super().adapt(source)


@attrs.frozen(kw_only=True, slots=False)
class Sizes:
    """Of the conditional networks. `width` and `steps` grow with the table unless they are set."""

    width: Annotated[int, Between(1, 1024)] | None = None
    components: Annotated[int, Between(1, 32)] = 3
    steps: Count | None = None
    device: Literal["cpu", "cuda"] = "cpu"


@attrs.frozen(kw_only=True, slots=False)
class Learned(TableOptions, Coupled, Sizes):
    holdout: Holdout = 0.25

    @abstractmethod
    def train(self, table: Batch, streams: Streams, report: Report) -> Fitted: ...

    def rows_for_criteria(self, train: Batch, streams: Streams) -> Batch:
        """The training rows that the criteria may see."""
        return train

    def prepare(self, context: PrepareContext) -> Sampler:
        genuine, notes = self.genuine(context)
        table, streams = genuine.train, context.streams("fit")
        self._check(table)
        source = restore(context.fit(self, lambda report: self.train(table, streams, report)))
        source.genuine = Genuine(
            genuine.table, self.rows_for_criteria(table, streams), genuine.test
        )
        source.size, source.notes = genuine.table.n, [*notes, *source.notes]
        return source

    def _check(self, table: Batch) -> None:
        schema = table.schema
        if table.n < LEAST_ROWS:
            raise InputError(f"it needs at least {LEAST_ROWS} rows to learn from", "data")
        if len(schema.columns) > MOST_COLUMNS:
            raise InputError(f"it takes at most {MOST_COLUMNS} columns", "covariates")
        if "treatment" in schema.roles:
            name, treatment = schema.role("treatment"), table.role("treatment")
            if not schema.columns[name].is_binary or not {0, 1} <= set(treatment[0].tolist()):
                raise InputError(f'the treatment "{name}" must take two values', "treatment")
        if "outcome" in schema.roles and len(schema.columns[schema.role("outcome")].labels) > 2:
            raise InputError("the outcome must be numbers, or two categories", "outcome")


@attrs.frozen(kw_only=True, slots=False)
class Saved(Coupled):
    """A learned generator that `simstudy save` wrote. It needs no data."""

    path: Path

    def prepare(self, context: PrepareContext) -> Sampler:
        with under("path"):
            return restore(read_fitted(self.path))
