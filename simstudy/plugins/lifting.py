"""Plugins written as plain functions, lifted to the block interfaces."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import attrs
import numpy as np

from simstudy.data import Batch, Dataset, Schema
from simstudy.data.dataset import stack
from simstudy.errors import InputError
from simstudy.interfaces import (
    Comparison,
    Criterion,
    CriterionResult,
    Estimator,
    Finding,
    ForeignFunction,
    Generator,
    Hidden,
    Kind,
    Learner,
    Measure,
    Metric,
    PrepareContext,
    ReplicateTruth,
    Rows,
    Sampler,
    Score,
    Truth,
    Value,
)
from simstudy.plugins.function_estimator import FunctionEstimator
from simstudy.processes.watchdog import renew_time_limit
from simstudy.random_state import seed_globals
from simstudy.streams import Streams

_METRIC_RESAMPLES = 200


@attrs.frozen
class FunctionGenerator(Generator):
    """`function(n, rng, **options)`, called once a replicate."""

    function: Callable[..., Any] | ForeignFunction
    options: Mapping[str, Any]

    def prepare(self, context: PrepareContext) -> Sampler:
        return FunctionSampler(self)


class MixedTypesError(InputError):
    """A column's type differs by replicate. It stops the study, since no one replicate is wrong."""


class FunctionSampler(Sampler):
    """Calls a generator that is a function. Its first data set tells its columns and truths.

    No replicate is analysed as another type than the rest. A column that the first draw shows not
    to be binary never is, and one that it shows as binary must stay so.

    Attributes:
        function: `function(n, rng, **options)`, which returns a `Dataset`.
    """

    def __init__(self, generator: FunctionGenerator) -> None:
        self.function = generator.function
        self._options = generator.options
        self._schema: Schema | None = None
        self._truth_names: tuple[str, ...] = ()

    def learn(self, schema: Schema, truth_names: tuple[str, ...]) -> None:
        """Take note of the columns and truths of a data set, if it is the first."""
        if self._schema is None:
            self._schema = schema
            self._truth_names = truth_names

    @property
    def schema(self) -> Schema:
        """The columns of its first data set."""
        if self._schema is None:
            raise RuntimeError("a function's columns are known only after its first draw")
        return self._schema

    def draw(self, n: int, streams: Streams, purpose: str = "data") -> Sequence[Batch]:
        """Call the function for each replicate, with its stream and the global seeds set."""
        for_purpose = streams.child(purpose)
        datasets = []
        for position, call in enumerate(self._calls(n, for_purpose)):
            seed_globals(for_purpose.seed(position))
            data = call()
            if not isinstance(data, Dataset):
                raise InputError(f"it returned a {type(data).__name__}, not a simstudy.Dataset")
            datasets.append(data)
        if self._schema is None:
            (first,) = stack(datasets[:1], streams.take([0]))
            self.learn(first.schema, tuple(first.truths))
        columns = self.schema.columns
        counts = [name for name, column in columns.items() if column.kind in ("integer", "real")]
        batches = stack(datasets, streams, counts, self.schema.arms)
        for batch in batches:
            self._require_same_types(batch.schema)
        return batches

    def _calls(self, n: int, streams: Streams) -> Iterator[Callable[[], Any]]:
        rngs = streams.generators()
        if isinstance(self.function, ForeignFunction):
            return self.function.calls([(n, rng) for rng in rngs], self._options)
        return (partial(self.function, n, rng, **self._options) for rng in rngs)

    def _require_same_types(self, schema: Schema) -> None:
        """Refuse new arms, and a possible response that was binary and is not."""
        if schema.arms != self.schema.arms:
            treatment = schema.role("treatment")
            raise MixedTypesError(
                f'"{treatment}" has arms that its first data set lacks; give their positions, '
                f'with Dataset(..., labels={{"{treatment}": {list(schema.arms)}}}), or an R factor'
            )
        for name, column in schema.columns.items():
            is_only_covariate = "outcome" in schema.roles and name in schema.covariates
            if is_only_covariate or name not in self.schema.columns:
                continue
            if self.schema.columns[name].kind == "binary" and column.kind != "binary":
                raise MixedTypesError(
                    f'"{name}" is only 0 and 1 in some data sets, and not in others; '
                    f'say that it is not binary, with Dataset(..., counts=["{name}"])'
                )

    def truths(self) -> Mapping[str, Truth]:
        """The truths that its first data set stated, which each replicate states anew."""

        def stated(name: str) -> Truth:
            return ReplicateTruth(lambda batch: Value(batch.truths.get(name, math.nan)))

        return {name: stated(name) for name in self._truth_names}


@attrs.frozen
class FunctionMetric(Metric):
    """`function(rows, **options)`. A lone value gets its Monte Carlo error from a bootstrap."""

    function: Callable[..., Any]
    options: Mapping[str, Any]
    needs: tuple[str, ...] = attrs.field(init=False)
    paired: bool = attrs.field(init=False)
    proportion: bool = attrs.field(init=False)
    least: int = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        defaults = {"needs": ("estimate",), "paired": False, "proportion": False, "least": 1}
        for name, value in (defaults | getattr(self.function, "simstudy_settings", {})).items():
            object.__setattr__(self, name, value)

    def compute(self, rows: Rows) -> Measure:
        """The function's value, with its own Monte Carlo error or else the bootstrap's."""
        answer = self.function(rows, **self.options)
        if isinstance(answer, tuple):
            return Measure(float(answer[0]), float(answer[1]))
        return Measure(float(answer), bootstrap_mcse(partial(self.function, **self.options), rows))


def bootstrap_mcse(metric: Callable[[Rows], float], rows: Rows) -> float:
    """The standard deviation of a metric over resamples of the fits."""
    rng = np.random.default_rng(0)
    resampled = []
    for _ in range(_METRIC_RESAMPLES):
        renew_time_limit()
        resampled.append(metric(rows.take(rng.integers(len(rows), size=len(rows)))))
    if np.count_nonzero(~np.isnan(resampled)) < 2:
        return math.nan
    return float(np.nanstd(resampled, ddof=1))


@attrs.frozen
class FunctionScore(Score):
    """`function(extra, hidden, **options)`."""

    function: Callable[..., Any]
    options: Mapping[str, Any]

    def compute(self, extra: Any, hidden: Hidden) -> float | None:
        answer = self.function(extra, hidden, **self.options)
        return None if answer is None else float(answer)


@attrs.frozen
class FunctionCriterion(Criterion):
    """`function(train, test, synthetic, **options)`, on three `Dataset`s."""

    function: Callable[..., Any]
    options: Mapping[str, Any]

    def evaluate(self, comparison: Comparison) -> CriterionResult:
        seed_globals(comparison.streams.seed())
        tables = comparison.train, comparison.test, comparison.synthetic
        datasets = (Dataset.view(table, 0, comparison.streams) for table in tables)
        answer = self.function(*datasets, **self.options)
        if isinstance(answer, CriterionResult):
            return answer
        if not isinstance(answer, dict):
            answer = {self.function.__name__: answer}
        return CriterionResult([Finding(name, float(value)) for name, value in answer.items()])


class PluginForms(NamedTuple):
    """How a kind of plugin may be written.

    Attributes:
        interface: The class that a plugin class derives from.
        lifted: The class that makes a plugin of a function and its options, if any does.
        argument_count: How many of such a function's parameters come before its options.
    """

    interface: type
    lifted: type | None
    argument_count: int


KINDS: dict[Kind, PluginForms] = {
    "generator": PluginForms(Generator, FunctionGenerator, 2),
    "estimator": PluginForms(Estimator, FunctionEstimator, 1),
    "learner": PluginForms(Learner, None, 0),
    "metric": PluginForms(Metric, FunctionMetric, 1),
    "score": PluginForms(Score, FunctionScore, 2),
    "criterion": PluginForms(Criterion, FunctionCriterion, 3),
}
