"""Checks that any plugin should pass. Each raises `AssertionError`, with the reason.

A plugin is given as in a study: a function or class, an installed name, or `{"use": ...}`.
"""

from __future__ import annotations

import math
import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from simstudy.data import Array, Batch
from simstudy.fit.fitter import Fitter
from simstudy.fit.truths import law_truth
from simstudy.interfaces import LawTruth, Rows
from simstudy.monitor import Monitor
from simstudy.plan.plan import Plan, make_plan
from simstudy.plan.resolver import Resolver
from simstudy.plugins.registry import Registry
from simstudy.results.segment import merge_alike
from simstudy.results.summary import Selector
from simstudy.spec.load import load_study

__all__ = ["check_estimator", "check_generator", "check_metric"]

_LAW = {
    "use": "parametric",
    "variables": {
        "W1": "normal(0, 1)",
        "W2": "bernoulli(0.5)",
        "A": "bernoulli(expit(0.5 * W1))",
        "Y": "normal(A + W1 + W2, 1)",
    },
    "treatment": "A",
    "outcome": "Y",
}
_REPLICATES = range(1, 5)


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise AssertionError(reason)


def _same(first: Array, second: Array) -> bool:
    return bool(np.allclose(first, second, rtol=1e-9, atol=1e-10, equal_nan=True))


def _plan(generator: Any, n: int, **keys: Any) -> Plan:
    import cloudpickle

    study = {
        "generators": {"checked": generator},
        "sample_sizes": [n],
        "replicates": len(_REPLICATES),
    }
    plan = make_plan(
        Resolver(load_study(study | {"criteria": [], **keys}), None, Monitor(quiet=True))
    )
    try:
        pickle.loads(cloudpickle.dumps(plan.for_workers()))
    except Exception as error:
        raise AssertionError(f"it cannot be sent to a worker: {error}") from error
    return plan


def _draws(plan: Plan, replicates: Sequence[int]) -> Sequence[Batch]:
    sample = plan.scenarios[0]
    with np.errstate(all="ignore"):
        return sample.generator.sampler.draw(sample.n, sample.streams.over(replicates))


def check_estimator(estimator: Any, generator: Any = None, n: int = 200) -> None:
    """It succeeds on sound data, repeats itself, and gives a replicate the same row in any block.

    `generator` defaults to a confounded law with covariates W1 and W2, treatment A and outcome Y.
    """
    plan = _plan(generator or _LAW, n, estimators={"checked": estimator})
    sample = plan.scenarios[0]
    (cell,), fitter = sample.cells.values(), Fitter(plan.settings, sample.generator)

    def rows(blocks: Sequence[Sequence[int]]) -> list[Any]:
        batches = [batch for block in blocks for batch in _draws(plan, block)]
        return sorted(
            merge_alike([x for batch in batches for x in fitter.rows(cell, batch)]),
            key=lambda x: x.estimand,
        )

    together, alone = rows([_REPLICATES]), rows([[i] for i in reversed(_REPLICATES)])
    for segment in (*together, *alone):
        causes = [
            *segment.texts.get("traceback", {}).values(),
            *segment.texts.get("message", {}).values(),
        ]
        _require(not segment.status.any(), f"it fails on sound data: {causes[:1]}")
    _require(len(together) == len(alone), "its estimands differ from one run to the next")
    for first, second in zip(together, alone):
        for name in (first.numbers.keys() & second.numbers.keys()) - {"seconds"}:
            reason = (
                f'its "{name}" depends on earlier calls, on the block, or on unseeded randomness'
            )
            _require(_same(first.numbers[name], second.numbers[name]), reason)
    _require(any(np.ptp(x.numbers["estimate"]) for x in together), "its estimate ignores the data")


def check_generator(generator: Any, n: int = 100) -> None:
    """Its replicates differ, repeat themselves in any block, and agree with its stated truths."""
    plan = _plan(generator, n)
    hooks = Registry().manager.hook
    sample, seen = plan.scenarios[0], set()
    for block in _draws(plan, _REPLICATES):
        for position, replicate in enumerate(block.streams.replicates):
            (alone,), part = _draws(plan, [replicate]), block.take([position])
            reason = (
                "its data depend on earlier calls, on the block, or "
                "on randomness other than its rng"
            )
            _require(
                alone.shape == part.shape and all(_same(alone[k], part[k]) for k in part.columns),
                reason,
            )
            seen.add(b"".join(values.tobytes() for values in part.columns.values()))
        for name, column in block.schema.columns.items():
            _require(not np.isinf(block[name]).any(), f'"{name}" is infinite')
            _require(
                column.incomplete or not np.isnan(block[name]).any(),
                f'"{name}" has undeclared gaps',
            )
        hooks.simstudy_check_data(batch=block)
    _require(len(seen) > 1, "its replicates are all the same")
    name = plan.manifest.default_estimand
    if isinstance(sample.generator.truths.get(name), LawTruth):
        _require(
            math.isfinite(law_truth(sample.generator, name, math.inf)[0]),
            f'its "{name}" is not finite',
        )


def _results(rng: np.random.Generator, count: int = 400) -> tuple[Rows, Rows]:
    """An estimator's rows and its reference's, for a truth of 2."""
    from scipy.special import ndtr

    def rows(estimate: Array) -> Rows:
        se = np.sqrt(rng.chisquare(20, count) / 20)
        columns = {"replicate": np.arange(1, count + 1), "estimate": estimate, "se": se}
        columns |= {
            "truth": np.full(count, 2.0),
            "truth_se": np.zeros(count),
            "seconds": rng.random(count),
        }
        columns |= {"lower": estimate - 1.96 * se, "upper": estimate + 1.96 * se}
        columns |= {"p_value": 2 * ndtr(-np.abs(estimate / se)), "rank": ndtr((2 - estimate) / se)}
        return Rows(columns, failed=int(rng.binomial(count, 0.05)))

    shared = rng.normal(size=count)
    return rows(2.2 + 0.9 * shared + 0.5 * rng.normal(size=count)), rows(2 + shared)


def check_metric(metric: Any, studies: int = 100) -> None:
    """It ignores the rows' order, leaves them alone, and its Monte Carlo error is its spread."""
    keys = {"estimators": ["mean"], "reference": "mean", "metrics": {"checked": metric}}
    built, rng = _plan(_LAW, 10, **keys).metrics["checked"], np.random.default_rng(0)
    repeats = [Selector(*_results(rng)).rows_for(built) for _ in range(studies)]
    rows = repeats[0]
    _require(len(rows), f"the check's rows lack one of the columns {built.needs}")
    before = {name: values.copy() for name, values in rows.columns.items()}
    values, errors = np.array([built.compute(each) for each in repeats]).T
    _require(all(_same(before[name], rows[name]) for name in before), "it changes its rows")
    _require(np.isfinite(values).all(), "it has no value on sound rows")
    shuffled = built.compute(rows.take(rng.permutation(len(rows)))).value
    _require(_same(shuffled, values[0]), "it depends on the order of the rows")
    error, spread = errors.mean(), values.std(ddof=1)
    reason = f"its Monte Carlo error is {error:.3g}, but its spread over studies is {spread:.3g}"
    _require(np.isnan(errors).all() or abs(error - spread) <= 0.35 * spread, reason)
