"""`check`: validate a study, try everything in it, and forecast its time."""

from __future__ import annotations

import contextlib
import math
import os
from datetime import timedelta

from simstudy.commands.preview import resolver_for
from simstudy.commands.running import announce, executor_for
from simstudy.cores import core_count
from simstudy.execution.check import CheckResult, try_plan
from simstudy.monitor import Monitor
from simstudy.plan.planner import make_plan
from simstudy.plugins.isolation import in_this_process
from simstudy.random_state import keeping_random_state
from simstudy.spec.load import StudyInput, load_study

_MOST_TRUTHS_SHOWN = 8


@keeping_random_state()
def check(
    study: StudyInput,
    *,
    results: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    quiet: bool = False,
) -> CheckResult:
    """Validate a study, fit each estimator once in each scenario, and forecast the run's time.

    A fit that fails is tried on more replicates, to tell a rare failure from one on every try.

    Args:
        study: The path of a study file, or a dictionary with the same keys.
        results: The results folder that keeps fitted generators, so that `run` need not fit them
            again. The default is the one that `run` would use.
        workers: The number of processes, as in `run`.
        quiet: Whether to print warnings only.

    Returns:
        The `truths`, the `failures` of the fits that were tried, the estimators that
        `never_succeeded` in some scenario, and the `seconds` that one worker would take.

    Raises:
        InputError: If the study is not valid.
    """
    context = load_study(study)
    monitor = Monitor(quiet)
    with in_this_process(workers == 0), resolver_for(context, monitor, results) as resolver:
        plan = make_plan(resolver)
    announce(plan, monitor, context.registry)
    with contextlib.closing(executor_for(plan, context, workers)) as executor:
        result = try_plan(plan, executor)

    for (generator, estimand), truths in result.truths.items():
        monitor.say(f"  truth of {estimand} under {generator}: {_truths_text(truths)}")
    for failure in result.failures:
        monitor.say(f"  failed: {failure}")
    forecast = _forecast(result.seconds, workers or core_count(), may_grow=bool(plan.precision))
    monitor.say(f"{_conclusion(result)} It would take {forecast}.")
    return result


def _conclusion(result: CheckResult) -> str:
    """A fit that fails now and then may be what a study is about. One that always fails is not."""
    if result.never_succeeded:
        labels = ", ".join(result.never_succeeded)
        return f"The study is not ready: {labels} failed on every try in some scenario."
    if result.failures:
        return "The study can run, but some of its fits failed."
    return "The study is valid."


def _truths_text(truths: list[float]) -> str:
    shown = [f"{truth:.6g}" for truth in truths[:_MOST_TRUTHS_SHOWN]]
    if len(truths) > _MOST_TRUTHS_SHOWN:
        shown.append("...")
    return ", ".join(shown)


def _forecast(seconds: float, workers: int, may_grow: bool) -> str:
    """`may_grow` is for precision targets, under which only the first replicates are foreseen."""
    duration = timedelta(seconds=math.ceil(seconds / workers))
    forecast = f"about {duration} on {workers} worker(s)"
    return f"at least {forecast}" if may_grow else forecast
