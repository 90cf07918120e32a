"""An estimator written as a plain function, lifted to whole blocks."""

from __future__ import annotations

import math
import numbers
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import attrs
import numpy as np

from simstudy.data import Batch, Dataset, Estimate, Estimates, FitStatus, FloatArray, Schema
from simstudy.data.cache import Stopwatch
from simstudy.data.columns import ANY_ESTIMAND
from simstudy.data.estimates import FIELDS
from simstudy.data.status import warning_text
from simstudy.interfaces import Estimand, Estimator, ForeignFunction, Request
from simstudy.random_state import seed_globals

_fields_of = operator.attrgetter(*FIELDS)


@attrs.frozen
class FunctionEstimator(Estimator):
    """`function(data, **options)`, called once a replicate. Each call fails alone."""

    function: Callable[..., Any] | ForeignFunction
    options: Mapping[str, Any]

    def estimands(self, schema: Schema, asked: tuple[Estimand, ...]) -> Sequence[Estimand | str]:
        own = getattr(self.function, "simstudy_settings", {}).get("estimand")
        return [own] if own and not asked else asked

    @property
    def takes_censoring(self) -> bool:
        return True

    def load(self) -> None:
        if isinstance(self.function, ForeignFunction):
            self.function.load()

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        status, seconds = FitStatus(), np.zeros(len(batch))
        by_estimand: dict[str, dict[int, Estimate]] = {}
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert caught is not None
            for position, call in enumerate(self._calls(_datasets(batch, request))):
                seed_globals(request.streams.seed(position))
                start = Stopwatch.own_clock()
                try:
                    with np.errstate(all="warn", under="ignore"):
                        answer = call()
                    seconds[position] = Stopwatch.own_clock() - start
                    estimates = _by_estimand(answer, request)
                except KeyboardInterrupt:
                    raise
                except BaseException as error:
                    seconds[position] = Stopwatch.own_clock() - start
                    status.fail_with(position, error)
                    estimates = {ANY_ESTIMAND: Estimate(math.nan)}
                for name, estimate in estimates.items():
                    by_estimand.setdefault(name, {})[position] = estimate
                if caught:
                    status.warnings[position] = warning_text(caught)
                    caught.clear()
        return {name: _stacked(each, status, seconds) for name, each in by_estimand.items()}

    def _calls(self, datasets: Iterator[Dataset]) -> Iterator[Callable[[], Any]]:
        if isinstance(self.function, ForeignFunction):
            return self.function.calls([(data,) for data in datasets], self.options)
        return (partial(self.function, data, **self.options) for data in datasets)


def _datasets(batch: Batch, request: Request) -> Iterator[Dataset]:
    asked = tuple(estimand.name for estimand in request.estimands)
    for position in range(len(batch)):
        data = Dataset.view(batch, position, request.streams, request.confidence)
        data.estimands = asked
        yield data


def _by_estimand(answer: Any, request: Request) -> dict[str, Estimate]:
    """A lone answer stands for each estimand that was asked for."""
    if not isinstance(answer, dict):
        answer = {estimand.name: answer for estimand in request.estimands}
    if not answer or not all(isinstance(name, str) and name for name in answer):
        raise TypeError("the estimator's dictionary needs estimands' names as its keys")
    return {name: _checked(estimate) for name, estimate in answer.items()}


def _checked(answer: Any) -> Estimate:
    """A new `Estimate`, whose numbers are floats. Only its value may still be None."""
    if isinstance(answer, numbers.Real) and not isinstance(answer, bool):
        return Estimate(float(answer))
    if not isinstance(answer, Estimate):
        raise TypeError(f"the estimator returned a {type(answer).__name__}, not an Estimate")
    is_test = answer.value is None and answer.reject is None and answer.p_value is not None
    if is_test and math.isnan(_number(answer.p_value, "p_value")):
        raise ValueError("the p-value is not a number")
    return Estimate(
        None if answer.value is None else _number(answer.value, "value"),
        _number(answer.se, "se"),
        _number(answer.df, "df"),
        _number(answer.lower, "lower"),
        _number(answer.upper, "upper"),
        _number(answer.p_value, "p_value"),
        {str(name): _number(x, name) for name, x in (answer.diagnostics or {}).items()},
        answer.extra,
        _number(answer.reject, "reject"),
    )


def _number(value: Any, name: str) -> float:
    if value is None:
        return math.nan
    if isinstance(value, float):
        return value
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise TypeError(f'the estimate\'s "{name}" must be one number, not {value!r:.60}')
    return float(array.item())


def _stacked(
    by_position: Mapping[int, Estimate], status: FitStatus, seconds: FloatArray
) -> Estimates:
    """One estimand's estimates for the block, from the replicates that gave one."""
    positions, fits = np.array(list(by_position)), by_position.values()
    names = dict.fromkeys(name for fit in fits for name in fit.diagnostics or ())
    rows = [(*_fields_of(fit), *map((fit.diagnostics or {}).get, names)) for fit in fits]
    columns = np.full((len(FIELDS) + len(names), len(seconds)), np.nan)
    columns[:, positions] = np.array(rows, dtype=float).T

    fields: dict[str, Any] = dict(zip(FIELDS, columns))
    if np.isnan(fields["reject"]).all():
        del fields["reject"]  # The results have this column only if some fit decides.
    has_value = np.ones(len(seconds), dtype=np.bool_)
    has_value[positions] = [fit.value is not None for fit in fits]
    given = np.zeros(len(seconds), dtype=np.bool_)
    given[positions] = True
    return Estimates(
        **fields,
        has_value=has_value,
        diagnostics=dict(zip(names, columns[len(FIELDS) :])),
        extra=lambda position: by_position[position].extra,
        status=status,
        given=given,
        seconds=seconds,
    )
