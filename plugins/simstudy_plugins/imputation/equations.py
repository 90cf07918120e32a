"""Chained equations (van Buuren, 2018): each incomplete variable in turn, given all the others."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

import attrs
import numpy as np

from simstudy.expressions import Expression
from simstudy.interfaces import (
    Batch,
    Between,
    Column,
    FitStatus,
    FloatArray,
    IntArray,
    OptionGroup,
    Schema,
    Streams,
    under,
)
from simstudy_plugins.imputation.draws import (
    Imputed,
    draw_classes,
    draw_matched,
    draw_normal,
    draw_predicted,
)
from simstudy_plugins.imputation.gaps import Gaps
from simstudy_plugins.numerics import Design, columns_of
from simstudy_plugins.numerics.terms import term_values


class Variable(NamedTuple):
    """A column, or one element of a vector column."""

    column: str
    element: int | None = None

    def __str__(self) -> str:
        return self.column if self.element is None else f"{self.column}[{self.element}]"

    def of(self, columns: Mapping[str, FloatArray]) -> FloatArray:
        """Its values, `(replicates, n)`, as a view."""
        values = columns[self.column]
        return values if self.element is None else values[self.element]


@attrs.frozen
class Imputations:
    """A block's imputed values, which take far less room than its completed data sets.

    Attributes:
        count: The number m of each replicate's imputations.
        values: Each variable's values for its gaps, in the order of `Gaps`.
        status: The replicates that could not be imputed. Their values mean nothing.
    """

    count: int
    values: Mapping[Variable, FloatArray]
    status: FitStatus

    def completed(self, batch: Batch) -> Batch:
        """A block of m completed copies of each of these replicates, with streams of their own."""
        copies = batch.take(np.arange(len(batch)).repeat(self.count))
        names = dict.fromkeys(variable.column for variable in self.values)
        columns = {**copies.columns, **{name: copies[name].copy() for name in names}}
        for variable, values in self.values.items():
            target = variable.of(columns)
            target[np.isnan(target)] = values
        return attrs.evolve(
            copies,
            schema=as_complete(batch.schema, tuple(names)),
            columns=columns,
            streams=streams_of_copies(batch.streams, self.count),
        )


@attrs.frozen
class ChainedEquations(OptionGroup):
    """The imputation model.

    Attributes:
        imputations: The number of completed data sets.
        method: For continuous columns, `norm` draws from a Bayesian linear regression, and `pmm`
            takes the value of one of the five observed rows with the nearest prediction. `predict`
            takes the prediction itself, which biases estimates and their errors. Whole numbers
            always get `pmm`, and categories a logistic or multinomial regression.
        iterations: The number of rounds of the equations. One incomplete variable needs only one.
        variables: The columns that are imputed, and that predict one another. The default is all.
        terms: More predictors, such as `A * W` or `W**2`, which follow the imputed values. Each
            serves the columns that it does not read.
    """

    imputations: Annotated[int, Between(2, 10_000)] = 20
    method: Literal["norm", "pmm", "predict"] = "norm"
    iterations: Annotated[int, Between(1, 10_000)] = 10
    variables: tuple[str, ...] | None = None
    terms: tuple[Expression, ...] = ()

    def modelled(self, schema: Schema) -> tuple[str, ...]:
        """The columns of the model. `InputError` refuses a name or a term."""
        names = tuple(schema.columns) if self.variables is None else self.variables
        with under("variables"):
            schema.require(names)
        return tuple(dict.fromkeys([*names, *columns_of(self.terms, schema)]))

    def imputed(self, schema: Schema) -> tuple[str, ...]:
        """The columns that it fills in."""
        unfit = censoring_columns(schema)
        names = [name for name in self.modelled(schema) if name not in unfit]
        return tuple(name for name in names if schema.columns[name].incomplete)

    def method_of(self, column: Column) -> str:
        """The name of the model that a column gets."""
        if column.is_binary:
            return "logistic"
        if column.kind == "category":
            return "multinomial"
        return "pmm" if column.kind == "integer" else self.method

    def impute(self, batch: Batch) -> Imputations:
        """Run a chain for each replicate and imputation."""
        generators = batch.streams.child("imputations").generators()
        gaps = {
            variable: Gaps(variable.of(batch.columns), self.imputations, generators)
            for variable in _variables(self.imputed(batch.schema), batch.schema)
        }
        data, status = _with_cumulative_hazard(batch), FitStatus()
        if len(gaps) == 1:
            ((variable, its_gaps),) = gaps.items()
            values = self._draw(variable, its_gaps, data, status)
            return Imputations(self.imputations, {variable: values}, status)

        imputed = {variable: gaps[variable].observed_at_random() for variable in gaps}
        for variable in gaps:
            is_empty = gaps[variable].counts == batch.n
            status.fail(is_empty, f'imputing "{variable}": no value is observed')
        chains = Imputations(self.imputations, imputed, status).completed(data)
        for _ in range(self.iterations):
            for variable, its_gaps in gaps.items():
                imputed[variable] = self._draw(variable, its_gaps, chains, status)
                chains = _with_values(chains, variable, its_gaps.positions, imputed[variable])
        return Imputations(self.imputations, imputed, status)

    def _draw(self, variable: Variable, gaps: Gaps, data: Batch, status: FitStatus) -> FloatArray:
        """New values for a variable's gaps. A fit that fails fails its replicate in `status`."""
        column = data.schema.columns[variable.column]
        imputed = self._draw_by_type(column, self._design(variable, data), gaps)
        replicate_of_fit = np.arange(len(data)) // (len(data) // len(gaps.values))
        status.include(imputed.status.at(replicate_of_fit), f'imputing "{variable}": ')
        return np.nan_to_num(imputed.values, posinf=0, neginf=0)

    def _draw_by_type(self, column: Column, design: Design, gaps: Gaps) -> Imputed:
        match self.method_of(column):
            case "norm":
                return draw_normal(design, gaps)
            case "pmm":
                return draw_matched(design, gaps)
            case "predict":
                return draw_predicted(design, gaps)
        return draw_classes(design, gaps, classes=len(column.labels) or 2)

    def _design(self, variable: Variable, data: Batch) -> Design:
        """The other columns, the vector's other elements, and the terms that do not read it."""
        name, schema = variable.column, data.schema
        others = [other for other in self.modelled(schema) if other != name]
        terms = [term for term in self.terms if name not in term.names]
        predictors = term_values([*others, *terms], data)
        if variable.element is not None:
            by_element = np.split(data.terms(name), len(data[name]))
            predictors += by_element[: variable.element] + by_element[variable.element + 1 :]
        return Design.of_terms(predictors, data.shape)


def censoring_columns(schema: Schema) -> tuple[str, ...]:
    """A censored outcome's time and event, which are never imputed."""
    return (schema.role("outcome"), schema.role("event")) if "event" in schema.roles else ()


def as_complete(schema: Schema, names: tuple[str, ...]) -> Schema:
    """The schema in which these columns have no missing value."""
    complete = {name: attrs.evolve(schema.columns[name], incomplete=False) for name in names}
    return attrs.evolve(schema, columns={**schema.columns, **complete})


def streams_of_copies(streams: Streams, count: int) -> Streams:
    """An independent stream for each of `count` copies of each replicate."""
    numbers = (replicate * count + k for replicate in streams.replicates for k in range(count))
    return streams.child("completed", count).over(numbers)


def _variables(names: tuple[str, ...], schema: Schema) -> list[Variable]:
    variables = []
    for name in names:
        width = schema.columns[name].width
        variables += (
            [Variable(name)] if width is None else [Variable(name, j) for j in range(width)]
        )
    return variables


def _with_values(data: Batch, variable: Variable, positions: IntArray, values: FloatArray) -> Batch:
    columns = {**data.columns, variable.column: data[variable.column].copy()}
    variable.of(columns).put(positions, values)
    return attrs.evolve(data, columns=columns)


def _with_cumulative_hazard(batch: Batch) -> Batch:
    """The bare columns, with a censored time replaced by Nelson and Aalen's hazard at that time.

    Under proportional hazards, a covariate is nearly linear in that and the event, and not in the
    time itself (White and Royston, 2009).
    """
    columns = dict(batch.columns)
    if "event" in batch.schema.roles:
        hazards = list(map(_nelson_aalen, batch.outcome, batch.role("event")))
        columns[batch.schema.role("outcome")] = np.array(hazards)
    return Batch(batch.schema, columns, batch.streams)


def _nelson_aalen(time: FloatArray, event: FloatArray) -> FloatArray:
    """The sum of events / number at risk, up to each row's own time. All are `(n,)`."""
    _, rank, leaving = np.unique(time, return_inverse=True, return_counts=True)
    at_risk = leaving[::-1].cumsum()[::-1]
    hazard: FloatArray = np.cumsum(np.bincount(rank, event) / at_risk)[rank]
    return hazard
