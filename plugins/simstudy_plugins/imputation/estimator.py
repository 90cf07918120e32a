"""The `multiple_imputation` estimator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from simstudy.interfaces import (
    ANY_ESTIMAND,
    Batch,
    Estimand,
    Estimates,
    Estimator,
    FitStatus,
    FloatArray,
    InputError,
    IntArray,
    Request,
    Schema,
    cached_on_batch,
    gather,
)
from simstudy_plugins.imputation.equations import (
    ChainedEquations,
    Imputations,
    as_complete,
    censoring_columns,
    streams_of_copies,
)
from simstudy_plugins.imputation.rubin import pool

#: About this many rows of completed data are held at once.
_ROWS_AT_ONCE = 60_000
_NO_ESTIMATE = "Rubin's rules pool estimates, and the analysis gives none; use one that does"


@attrs.frozen(kw_only=True)
class MultipleImputation(Estimator):
    """Any estimator on data completed by chained equations, pooled by Rubin's rules.

    The degrees of freedom are Barnard and Rubin's (1999), from the analysis's own if it has any. A
    ratio is pooled on the log scale. A censored outcome predicts by its event and its cumulative
    hazard. A replicate fails if any of its analyses does.

    Attributes:
        analysis: The estimator for each completed data set, with its options.
    """

    analysis: Estimator
    equations: ChainedEquations = ChainedEquations()

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        if not self.equations.imputed(batch.schema):
            return self.analysis.fit(batch, request)
        fits = []
        for positions, imputations in _imputed_parts(batch, self.equations):
            streams = streams_of_copies(request.streams.take(positions), imputations.count)
            completed = imputations.completed(batch.take(positions))
            analyses = self.analysis.fit(completed, attrs.evolve(request, streams=streams))
            fits.append((positions, _pooled_by_estimand(analyses, imputations, request)))
        return gather(fits, len(batch))

    def estimands(self, schema: Schema, asked: tuple[Estimand, ...]) -> Sequence[Estimand | str]:
        if not self.analysis.needs_truth:
            raise InputError(_NO_ESTIMATE, "analysis")
        return self.analysis.estimands(self._completed_schema(schema), asked)

    def columns(self, schema: Schema) -> tuple[str, ...]:
        return censoring_columns(schema)

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        if "cluster" in schema.roles:
            raise InputError(
                "its imputation models do not allow for clusters, so its errors would be wrong; "
                'use the analysis with "missing: drop", or add "clusters: ignore" to treat rows '
                "as independent"
            )
        equations = self.equations
        methods = [
            f"{name} by {equations.method_of(schema.columns[name])}"
            for name in equations.imputed(schema)
        ]
        predictors = [*equations.modelled(schema), *(term.text for term in equations.terms)]
        return [
            f"{equations.imputations} imputations of {', '.join(methods) or 'no column'}",
            f"from {', '.join(predictors)}",
            *self.analysis.describe(self._completed_schema(schema), estimands),
        ]

    @property
    def is_smooth(self) -> bool:
        return self.analysis.is_smooth

    def load(self) -> None:
        self.analysis.load()

    @property
    def takes_censoring(self) -> bool:
        return self.analysis.takes_censoring

    @property
    def needs_truth(self) -> bool:
        return self.analysis.needs_truth

    @property
    def block_seconds(self) -> float:
        return self.analysis.block_seconds

    def _completed_schema(self, schema: Schema) -> Schema:
        return as_complete(schema, self.equations.imputed(schema))


@cached_on_batch
def _imputed_parts(batch: Batch, equations: ChainedEquations) -> list[tuple[IntArray, Imputations]]:
    """The imputations of a few replicates at a time, with their positions in the block."""
    step = max(1, _ROWS_AT_ONCE // (equations.imputations * batch.n))
    parts = np.split(np.arange(len(batch)), range(step, len(batch), step))
    return [(positions, equations.impute(batch.take(positions))) for positions in parts]


def _pooled_by_estimand(
    analyses: Mapping[str, Estimates], imputations: Imputations, request: Request
) -> dict[str, Estimates]:
    """A replicate with an analysis that failed outright has that failure as its only row."""
    m = imputations.count
    pooled = {
        name: _pooled(estimates, imputations, request.estimand(name))
        for name, estimates in analyses.items()
    }
    if ANY_ESTIMAND in analyses:
        has_failed = _count_given(analyses[ANY_ESTIMAND], m) > 0
        for name in pooled.keys() - {ANY_ESTIMAND}:
            pooled[name].given = (_count_given(analyses[name], m) > 0) & ~has_failed
    return pooled


def _pooled(analyses: Estimates, imputations: Imputations, estimand: Estimand) -> Estimates:
    """One estimand's estimates, from those of each replicate's m completed data sets."""
    m = imputations.count
    values, errors, df = (
        _by_replicate(x, analyses, m) for x in (analyses.value, analyses.se, analyses.df)
    )
    status = _status(analyses, imputations)
    status.fail((errors < 0).any(axis=1), "an analysis has a negative standard error")
    is_ratio = estimand.scale == "log"
    if is_ratio:
        status.fail((values <= 0).any(axis=1), "an analysis has a ratio that is not positive")
        errors = errors / values
        values = np.log(values)

    pooled = pool(values, errors, complete_df=np.where(np.isnan(df), np.inf, df).mean(axis=1))
    value = np.exp(pooled.value) if is_ratio else pooled.value
    diagnostics = {
        name: _by_replicate(diagnostic, analyses, m).mean(axis=1)
        for name, diagnostic in analyses.diagnostics.items()
    }
    return Estimates(
        value,
        se=value * pooled.se if is_ratio else pooled.se,
        df=pooled.df,
        diagnostics={"missing_information": pooled.missing_information, **diagnostics},
        status=status,
        wald=analyses.wald,
        given=_count_given(analyses, m) > 0,
    )


def _status(analyses: Estimates, imputations: Imputations) -> FitStatus:
    """Each replicate's first failure and warning, of its imputations and then of its analyses."""
    m = imputations.count
    status = imputations.status.copy()
    replicate_of_copy = np.arange(len(analyses.value)) // m
    status.include(analyses.status.at(replicate_of_copy), "on an imputed data set: ")
    is_partial = _count_given(analyses, m) < m
    status.fail(is_partial, "only some of the imputed data sets give this estimand")
    status.fail(analyses.lacks_value.reshape(-1, m).any(axis=1), _NO_ESTIMATE)
    return status


def _by_replicate(numbers: FloatArray | None, analyses: Estimates, m: int) -> FloatArray:
    """One of the analyses' fields as `(replicates, m)`, with NaN if they lack it."""
    known = np.asarray(np.nan if numbers is None else numbers, dtype=float)
    return np.broadcast_to(known, len(analyses.value)).reshape(-1, m)


def _count_given(analyses: Estimates, m: int) -> IntArray:
    """How many of each replicate's analyses have a row for this estimand, `(replicates,)`."""
    if analyses.given is None:
        return np.full(len(analyses.value) // m, m)
    counts: IntArray = analyses.given.reshape(-1, m).sum(axis=1)
    return counts
