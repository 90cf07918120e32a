"""From the names in a study to estimands."""

from __future__ import annotations

from collections.abc import Mapping

import attrs

from simstudy.data import Schema
from simstudy.errors import InputError, under
from simstudy.expressions import Expression
from simstudy.interfaces import Estimand
from simstudy.plan.common_options import Declaration
from simstudy.plan.estimand_names import described_estimand, takes_arm
from simstudy.plan.scenario import CellEstimands, ResolvedEstimator, ResolvedGenerator
from simstudy.plugins.registry import Registry


def known_estimands(registry: Registry) -> dict[str, Estimand]:
    """The estimands that installed packages offer, by name."""
    return {name: registry.find("estimand", name).load() for name in registry.names("estimand")}


def declared_estimand(name: str, declaration: Declaration, known: Estimand | None) -> Estimand:
    """The estimand with the scale and null value that the study gives it."""
    if known is None:
        scale = declaration.scale or "identity"
        estimand = Estimand(name, scale, null_value=1.0 if scale == "log" else 0.0)
    elif declaration.scale in (None, known.scale):
        estimand = known
    else:
        raise InputError(f'"{name}" is on the {known.scale} scale; use another name', "scale")
    if declaration.null_value is None:
        return estimand
    if estimand.scale == "log" and declaration.null_value <= 0:
        raise InputError('on the log scale, "null_value" must be above 0', "null_value")
    return attrs.evolve(estimand, null_value=declaration.null_value)


def cell_estimands(
    estimator: ResolvedEstimator, generator: ResolvedGenerator, default: Estimand
) -> CellEstimands:
    """What an estimator gives on a generator. Raises if the generator has no truth for it."""
    asked: dict[str, Estimand] = {}
    scored_as: dict[str, tuple[Estimand, ...]] = {}
    with under("estimand"):
        for truth, answer in answers_by_arm(estimator.options.asked, generator).items():
            scored = _scored(truth, answer, generator.estimands)
            asked.setdefault(answer, attrs.evolve(scored, name=answer))
            scored_as[answer] = (*scored_as.get(answer, ()), scored)
    if "event" in generator.sampler.schema.roles and not estimator.wrapped.takes_censoring:
        raise InputError(
            "the outcome is a censored time, whose mean is not that of the time to the event; "
            "use kaplan_meier, log_rank, cox or weibull"
        )
    offered = estimator.wrapped.estimands(generator.sampler.schema, tuple(asked.values()))
    if not offered:
        default = generator.estimands.get(default.name, default)
        return CellEstimands((default,), {default.name: (default,)}, is_open=True)
    given = tuple(
        asked.get(each) or generator.estimand(each) if isinstance(each, str) else each
        for each in offered
    )
    estimands = CellEstimands(
        given,
        {x.name: scored_as.get(x.name, (generator.estimands.get(x.name, x),)) for x in given},
    )
    if estimator.wrapped.needs_truth:
        with under("estimand"):
            for name in estimands.names:
                generator.require_truth(name)
    return estimands


def answers_by_arm(answers: Mapping[str, str], generator: ResolvedGenerator) -> dict[str, str]:
    """Answers by their truths' names, where several arms make `ate` into `ate[low]` and so on."""
    labels = generator.sampler.schema.arms[1:]
    by_truth: dict[str, str] = {}
    for truth, answer in answers.items():
        has_arms = all(takes_arm(name, generator.estimands) for name in (truth, answer))
        if labels and has_arms and truth not in generator.truths:
            by_truth |= {f"{truth}[{label}]": f"{answer}[{label}]" for label in labels}
        else:
            by_truth[truth] = answer
    return by_truth


def _scored(truth: str, answer: str, described: Mapping[str, Estimand]) -> Estimand:
    """The estimand of the rows in which the estimator's `answer` is scored against `truth`."""
    meaning, target = (described_estimand(x, described) for x in (answer, truth))
    if meaning is None:
        if target is None or truth == answer:
            return Estimand(truth)
        return Estimand(truth, target.scale, target.null_value)
    if target is None:
        return attrs.evolve(meaning, name=truth)
    if target.scale != meaning.scale:
        raise InputError(
            f'"{truth}" is on the {target.scale} scale, and "{answer}" on the {meaning.scale} scale'
        )
    return attrs.evolve(meaning, name=truth, null_value=target.null_value)


def declared_by_arm(
    declared: Mapping[str, Expression | ResolvedEstimator | None],
    schema: Schema,
    described: Mapping[str, Estimand],
) -> dict[str, Expression | ResolvedEstimator | None]:
    """Declared truths, where `ate: {estimator: aipw}` gives that of each of several arms."""
    by_name: dict[str, Expression | ResolvedEstimator | None] = {}
    for name, truth in declared.items():
        is_estimated = isinstance(truth, ResolvedEstimator)
        if schema.arms and is_estimated and takes_arm(name, described):
            for label in schema.arms[1:]:
                by_name.setdefault(f"{name}[{label}]", truth)
        else:
            by_name[name] = truth
    return by_name
