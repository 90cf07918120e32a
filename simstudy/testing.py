"""Checks that any plugin should pass. Each raises `AssertionError`, with the reason.

A plugin is given as in a study: a function or class, an installed name, or `{"use": ...}`.
"""

from __future__ import annotations

import math
import pickle
from collections.abc import Sequence

import numpy as np

from simstudy.data import AnyArray, Batch, FloatArray
from simstudy.fit.fitter import Fitter
from simstudy.fit.truths import law_truth
from simstudy.interfaces import LawTruth, Rows
from simstudy.monitor import Monitor
from simstudy.plan.plan import Plan
from simstudy.plan.planner import make_plan
from simstudy.plan.resolver import Resolver
from simstudy.plan.scenario import checked_draw
from simstudy.plugins.registry import Registry
from simstudy.random_state import keeping_random_state
from simstudy.results.segment import Segment, merge_alike
from simstudy.results.summary import Selector
from simstudy.spec.load import load_study

__all__ = ["check_estimator", "check_generator", "check_metric"]

_CONFOUNDED = {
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
#: The replicates of each study that a metric is checked on, and their truth.
_ROWS, _TRUTH = 400, 2.0
#: A spread over 100 studies is known to about 7%, and this is five times that.
_RELATIVE_TOLERANCE = 0.35


@keeping_random_state()
def check_estimator(estimator: object, generator: object = None, n: int = 200) -> None:
    """Check that an estimator succeeds, and gives a replicate the same row in any block.

    Args:
        estimator: The estimator, as in a study.
        generator: The generator of its data. The default has the confounders W1 and W2, a binary
            treatment A and a continuous outcome Y.
        n: The sample size.
    """
    plan = _plan(generator or _CONFOUNDED, n, estimators={"checked": estimator})
    together = _fit(plan, [_REPLICATES])
    alone = _fit(plan, [[replicate] for replicate in reversed(_REPLICATES)])
    for segment in [*together, *alone]:
        _require(not segment.status.any(), f"it fails on sound data: {_first_cause(segment)}")
    _require(len(together) == len(alone), "its estimands differ from one run to the next")
    for first, second in zip(together, alone):
        for name in (first.numbers.keys() & second.numbers.keys()) - {"seconds"}:
            _require(
                _same(first.numbers[name], second.numbers[name]),
                f'its "{name}" depends on earlier calls, on the block, or on unseeded randomness',
            )
    # A test's decision, or a count, may well be the same in a few replicates.
    estimates = [segment.numbers["estimate"] for segment in together]
    varies = any(np.isnan(values).all() or np.ptp(values) for values in estimates)
    _require(varies, "its estimate ignores the data")


@keeping_random_state()
def check_generator(generator: object, n: int = 100) -> None:
    """Check that a generator's replicates differ, repeat in any block, and are as it declares.

    Args:
        generator: The generator, as in a study.
        n: The sample size.
    """
    plan = _plan(generator, n)
    hooks = Registry().manager.hook
    distinct_replicates = set()
    for block in _draw(plan, _REPLICATES):
        for position in range(len(block)):
            replicate = block.take([position])
            _require_same_alone(plan, replicate)
            distinct_replicates.add(tuple(x.tobytes() for x in replicate.columns.values()))
        _require_declared_values(block)
        hooks.simstudy_check_data(batch=block)
    _require(len(distinct_replicates) > 1, "its replicates are all the same")

    resolved = plan.scenarios[0].generator
    estimand = plan.manifest.default_estimand
    if isinstance(resolved.truth(estimand), LawTruth):
        truth, _ = law_truth(resolved, estimand, tolerance=math.inf)
        _require(math.isfinite(truth), f'its "{estimand}" is not finite')


@keeping_random_state()
def check_metric(metric: object, studies: int = 100) -> None:
    """Check that a metric leaves its rows alone, ignores their order, and knows its own error.

    Args:
        metric: The metric, as in a study.
        studies: The number of made-up studies. The metric's spread over them must be close to the
            Monte Carlo error that it states, if it states one.
    """
    plan = _plan(
        _CONFOUNDED, 10, estimators=["mean"], reference="mean", metrics={"checked": metric}
    )
    plugin = plan.metrics["checked"]
    rng = np.random.default_rng(0)
    rows_by_study = [Selector(*_made_up_study(rng)).rows_for(plugin) for _ in range(studies)]
    rows = rows_by_study[0]
    _require(len(rows), f"the check's rows lack one of the columns {plugin.needs}")

    before = {name: values.copy() for name, values in rows.columns.items()}
    values, errors = np.array([plugin.compute(study) for study in rows_by_study]).T
    _require(all(_same(before[name], rows[name]) for name in before), "it changes its rows")
    _require(np.isfinite(values).all(), "it has no value on sound rows")

    shuffled = rows.take(rng.permutation(len(rows)))
    _require(
        _same(plugin.compute(shuffled).value, values[0]), "it depends on the order of the rows"
    )

    if not np.isnan(errors).all():
        error, spread = errors.mean(), values.std(ddof=1)
        _require(
            abs(error - spread) <= _RELATIVE_TOLERANCE * spread,
            f"its Monte Carlo error is {error:.3g}, but its spread over studies is {spread:.3g}",
        )


def _require(condition: object, reason: str) -> None:
    """Unlike `assert`, this also holds under `python -O`."""
    if not condition:
        raise AssertionError(reason)


def _same(first: AnyArray | float, second: AnyArray | float) -> bool:
    return bool(np.allclose(first, second, rtol=1e-9, atol=1e-10, equal_nan=True))


def _plan(generator: object, n: int, **study_keys: object) -> Plan:
    """The plan of a study with one scenario, which must survive being sent to a worker."""
    import cloudpickle

    study = {
        "generators": {"checked": generator},
        "sample_sizes": [n],
        "replicates": len(_REPLICATES),
        "criteria": [],
        **study_keys,
    }
    plan = make_plan(Resolver(load_study(study), None, Monitor(quiet=True)))
    try:
        pickle.loads(cloudpickle.dumps(plan.for_workers()))
    except Exception as error:
        raise AssertionError(f"it cannot be sent to a worker: {error}") from error
    return plan


def _draw(plan: Plan, replicates: Sequence[int], padded: bool = False) -> Sequence[Batch]:
    scenario = plan.scenarios[0]
    sampler, streams = scenario.generator.sampler, scenario.streams.over(replicates)
    with np.errstate(all="ignore"):
        return checked_draw(sampler, scenario.n, streams, padded)


def _fit(plan: Plan, blocks: Sequence[Sequence[int]]) -> list[Segment]:
    """The rows for each estimand, when the replicates are fitted in these blocks."""
    scenario = plan.scenarios[0]
    (cell,) = scenario.cells.values()
    fitter = Fitter(plan.settings, scenario.generator)
    padded = cell.estimator.wrapped.takes_padding
    batches = [batch for replicates in blocks for batch in _draw(plan, replicates, padded)]
    segments = [segment for batch in batches for segment in fitter.rows(cell, batch)]
    return sorted(merge_alike(segments), key=lambda segment: segment.estimand)


def _first_cause(segment: Segment) -> str:
    causes = segment.texts.get("traceback") or segment.texts.get("message") or {}
    return next(iter(causes.values()), "")


def _require_same_alone(plan: Plan, in_block: Batch) -> None:
    (alone,) = _draw(plan, in_block.streams.replicates)
    is_same = alone.shape == in_block.shape and all(
        _same(alone[name], in_block[name]) for name in in_block.columns
    )
    reason = "its data depend on earlier calls, on the block, or on randomness other than its rng"
    _require(is_same, reason)


def _require_declared_values(block: Batch) -> None:
    for name, column in block.schema.columns.items():
        _require(not np.isinf(block[name]).any(), f'"{name}" is infinite')
        if not column.incomplete:
            _require(not np.isnan(block[name]).any(), f'"{name}" has undeclared gaps')
    for name in sorted(block.schema.latent):
        try:
            block.reveal(name)
        except KeyError as error:
            raise AssertionError(f'its schema names the latent "{name}", which it lacks') from error


def _made_up_study(rng: np.random.Generator) -> tuple[Rows, Rows]:
    """The rows of a biased estimator, and those of a reference that is correlated with it."""
    reference_error = rng.normal(size=_ROWS)
    error = 0.2 + 0.9 * reference_error + 0.5 * rng.normal(size=_ROWS)
    return _made_up_rows(_TRUTH + error, rng), _made_up_rows(_TRUTH + reference_error, rng)


def _made_up_rows(estimate: FloatArray, rng: np.random.Generator) -> Rows:
    from scipy.special import ndtr

    se = np.sqrt(rng.chisquare(20, _ROWS) / 20)
    columns = {
        "replicate": np.arange(1, _ROWS + 1),
        "estimate": estimate,
        "se": se,
        "truth": np.full(_ROWS, _TRUTH),
        "truth_se": np.zeros(_ROWS),
        "seconds": rng.random(_ROWS),
        "lower": estimate - 1.96 * se,
        "upper": estimate + 1.96 * se,
        "p_value": 2 * ndtr(-np.abs(estimate / se)),
        "rank": ndtr((_TRUTH - estimate) / se),
    }
    return Rows(columns, failed=int(rng.binomial(_ROWS, 0.05)))
