"""Plugins written as plain functions, lifted to the block interfaces."""

from __future__ import annotations

import math
import numbers
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from simstudy import interfaces as api
from simstudy.data import Batch, Dataset, Estimate, Estimates, FitStatus, Schema
from simstudy.data.columns import ANY_ESTIMAND
from simstudy.data.dataset import stack
from simstudy.data.status import warning_text
from simstudy.errors import InputError
from simstudy.streams import Streams, seed_globals

_FIELDS = ("value", "se", "df", "lower", "upper", "p_value")
_BOOTSTRAP = 200


@attrs.frozen
class Lifted:
    function: Callable[..., Any]
    options: Mapping[str, Any]

    @property
    def settings(self) -> Mapping[str, Any]:
        settings: Mapping[str, Any] = getattr(self.function, "simstudy_settings", {})
        return settings


@attrs.frozen
class FunctionGenerator(Lifted, api.Generator):
    def prepare(self, workshop: api.PrepareContext) -> api.Sampler:
        return _FunctionSampler(self)


class _FunctionSampler(api.Sampler):
    """Its columns and truths are known only from a draw, which the engine makes first."""

    def __init__(self, generator: FunctionGenerator) -> None:
        self.generator = generator
        self.seen: tuple[Schema, tuple[str, ...]] | None = None

    @property
    def schema(self) -> Schema:
        if self.seen is None:
            raise RuntimeError("a function's columns are known only after its first draw")
        return self.seen[0]

    def draw(self, n: int, streams: Streams, purpose: str = "data") -> Sequence[Batch]:
        named, datasets = streams.child(purpose), []
        for position in range(len(streams)):
            seed_globals(named.seed(position))
            data = self.generator.function(n, named.generator(position), **self.generator.options)
            if not isinstance(data, Dataset):
                raise InputError(f"it returned a {type(data).__name__}, not a simstudy.Dataset")
            datasets.append(data)
        batches = stack(datasets, streams)
        self.seen = self.seen or (batches[0].schema, tuple(batches[0].truths))
        return batches

    def truths(self) -> Mapping[str, api.Truth]:
        def stated(name: str) -> api.Truth:
            return api.ReplicateTruth(lambda batch: api.Value(batch.truths.get(name, math.nan)))

        return {name: stated(name) for name in (self.seen[1] if self.seen else ())}


@attrs.frozen
class FunctionEstimator(Lifted, api.Estimator):
    def estimands(self, schema: Schema, asked: tuple[str, ...]) -> tuple[str, ...]:
        declared = self.settings.get("estimand")
        return asked or ((declared,) if declared else ())

    def fit(self, batch: Batch, request: api.Request) -> Mapping[str, Estimates]:
        notes, seconds = FitStatus(), np.zeros(len(batch))
        found: dict[str, dict[int, Estimate]] = {}
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert caught is not None
            for position in range(len(batch)):
                data = Dataset.view(batch, position, request.streams, request.confidence)
                seed_globals(request.streams.seed(position))
                start = time.perf_counter()
                try:
                    with np.errstate(all="warn", under="ignore"):
                        answer = self.function(data, **self.options)
                    seconds[position] = time.perf_counter() - start
                    named = _by_estimand(answer, request)
                except KeyboardInterrupt:
                    raise
                except BaseException as error:
                    seconds[position] = time.perf_counter() - start
                    notes.fail_with(position, error)
                    named = {ANY_ESTIMAND: Estimate(math.nan)}
                for estimand, estimate in named.items():
                    found.setdefault(estimand, {})[position] = estimate
                if caught:
                    notes.warnings[position] = warning_text(caught)
                    caught.clear()
        return {name: _gathered(each, notes, seconds) for name, each in found.items()}


def _by_estimand(answer: Any, request: api.Request) -> dict[str, Estimate]:
    if not isinstance(answer, dict):
        answer = dict.fromkeys(request.estimands or ("ate",), answer)
    if not answer or not all(isinstance(name, str) and name for name in answer):
        raise TypeError("the estimator's dictionary needs estimands' names as its keys")
    estimates = {name: _checked(estimate) for name, estimate in answer.items()}
    request.check(estimates)
    return estimates


def _checked(answer: Any) -> Estimate:
    if isinstance(answer, numbers.Real) and not isinstance(answer, bool):
        return Estimate(float(answer))
    if not isinstance(answer, Estimate):
        raise TypeError(f"the estimator returned a {type(answer).__name__}, not an Estimate")
    given = (answer.value, answer.se, answer.df, answer.lower, answer.upper, answer.p_value)
    fields: Any = [None if x is None else _real(x, name) for name, x in zip(_FIELDS, given)]
    diagnostics = {str(k): _real(x, k) for k, x in (answer.diagnostics or {}).items()}
    return Estimate(*fields, diagnostics=diagnostics, extra=answer.extra)  # type: ignore[misc]


def _real(value: Any, name: str) -> float:
    if isinstance(value, float):
        return value
    array = np.asarray(math.nan if value is None else value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise TypeError(f'the estimate\'s "{name}" must be one number, not {value!r:.60}')
    return float(array.item())


def _gathered(found: Mapping[int, Estimate], notes: FitStatus, seconds: Any) -> Estimates:
    positions = list(found)

    def spread(values: list[float | None]) -> Any:
        column = np.full(len(seconds), np.nan)
        column[positions] = np.array(values, dtype=float)
        return column

    names = dict.fromkeys(name for each in found.values() for name in each.diagnostics or ())
    value, se, df, lower, upper, p_value = (
        spread([getattr(each, field) for each in found.values()]) for field in _FIELDS
    )
    return Estimates(
        *(value, se, df, lower, upper, p_value),
        diagnostics={
            name: spread([(each.diagnostics or {}).get(name) for each in found.values()])
            for name in names
        },
        extra=lambda position: found[position].extra,
        status=FitStatus(dict(notes.failures), dict(notes.warnings), dict(notes.tracebacks)),
        given=np.isin(np.arange(len(seconds)), positions),
        seconds=seconds,
    )


@attrs.frozen(slots=False)
class FunctionMetric(Lifted, api.Metric):
    @cached_property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.settings.get("needs", ("estimate",)))

    @cached_property
    def paired(self) -> bool:  # type: ignore[override]
        return bool(self.settings.get("paired"))

    @cached_property
    def proportion(self) -> bool:  # type: ignore[override]
        return bool(self.settings.get("proportion"))

    @cached_property
    def least(self) -> int:  # type: ignore[override]
        return int(self.settings.get("least", 1))

    def compute(self, rows: api.Rows) -> api.Measure:
        answer = self.function(rows, **self.options)
        if isinstance(answer, tuple):
            return api.Measure(float(answer[0]), float(answer[1]))
        rng = np.random.default_rng(0)
        resamples = (rows.take(rng.integers(len(rows), size=len(rows))) for _ in range(_BOOTSTRAP))
        spread = np.nanstd([self.function(each, **self.options) for each in resamples], ddof=1)
        return api.Measure(float(answer), float(spread))


@attrs.frozen
class FunctionScore(Lifted, api.Score):
    def compute(self, extra: Any, hidden: api.Hidden) -> float | None:
        answer = self.function(extra, hidden, **self.options)
        return None if answer is None else float(answer)


@attrs.frozen
class FunctionCriterion(Lifted, api.Criterion):
    def evaluate(self, comparison: api.Comparison) -> api.CriterionResult:
        seed_globals(comparison.streams.seed())
        tables = (comparison.train, comparison.test, comparison.synthetic)
        views = (Dataset.view(table, 0, comparison.streams, 0.95) for table in tables)
        answer = self.function(*views, **self.options)
        if isinstance(answer, api.CriterionResult):
            return answer
        named = answer if isinstance(answer, dict) else {self.function.__name__: answer}
        return api.CriterionResult(
            [api.Finding(name, float(value)) for name, value in named.items()]
        )


#: For each kind: its interface, its lifted form, and how many arguments precede the options.
KINDS: dict[api.Kind, tuple[type, type | None, int]] = {
    "generator": (api.Generator, FunctionGenerator, 2),
    "estimator": (api.Estimator, FunctionEstimator, 1),
    "learner": (api.Learner, None, 0),
    "metric": (api.Metric, FunctionMetric, 1),
    "score": (api.Score, FunctionScore, 2),
    "criterion": (api.Criterion, FunctionCriterion, 3),
}
