"""From a law's options to its `Declaration`."""

from __future__ import annotations

import graphlib
from collections.abc import Mapping

import attrs

from simstudy.expressions import Expression, Name
from simstudy.interfaces import InputError, under
from simstudy_plugins.generators.parametric.declaration import (
    EVENT,
    TIME,
    Declaration,
    check_names,
)
from simstudy_plugins.generators.parametric.labels import Labels, TextCoder, code_of
from simstudy_plugins.generators.parametric.options import LawOptions, Solved, TimeToEvent


def read_law(options: LawOptions) -> Declaration:
    """The declaration that these options stand for. Any fault in them raises `InputError`.

    A constant that is still to be solved for is 0 in it.
    """
    variables, labels = _coded_variables(options)
    outcome, hidden = options.outcome, options.hidden
    if isinstance(outcome, TimeToEvent):
        with under("outcome"):
            hidden += _unseen_times(outcome, options)
        variables |= _censored_columns(outcome)
        outcome = outcome.time
    if outcome and len(labels.get(outcome, ())) > 2:
        raise InputError("an outcome is averaged, so it cannot be one of several texts", "outcome")

    cluster = options.cluster
    if cluster:
        with under("cluster", "size"):
            cluster = attrs.evolve(cluster, size=TextCoder(cluster.size, labels).coded())
    with under("keep"):
        keep = options.keep and TextCoder(options.keep, labels).coded()
    missing = {}
    for name, chance in options.missing.items():
        with under("missing", name):
            missing[name] = TextCoder(chance, labels).coded()

    declaration = Declaration(
        variables=variables,
        treatment=options.treatment,
        control=options.control,
        outcome=outcome,
        is_censored=isinstance(options.outcome, TimeToEvent),
        covariates=options.covariates,
        constants={
            name: Expression("0") if isinstance(constant, Solved) else constant
            for name, constant in options.constants.items()
        },
        per_replicate=options.per_replicate,
        hidden=tuple(dict.fromkeys(hidden)),
        missing=missing,
        cluster=cluster,
        keep=keep,
        interventions=_coded_interventions(options, labels),
        text_labels=labels,
    )
    _check_interventions(declaration)
    _check_factors(declaration)
    return declaration


def _check_factors(declaration: Declaration) -> None:
    """Refuse a name of the law's own that later expressions would take for a factor, or for n."""
    sections = {
        "constants": declaration.constants,
        "per_replicate": declaration.per_replicate,
        "variables": declaration.variables,
    }
    defined: set[str] = set()
    for section, expressions in sections.items():
        for name, expression in expressions.items():
            for clash in defined.intersection(expression.bound):
                raise InputError(
                    f'"{clash}" is both a name in the law and a factor; rename one', section, name
                )
            # A constant such as `b: $b` only makes a truth of the factor b.
            is_factor = expression.text == name or (section == "constants" and name != "n")
            if not is_factor:
                defined.add(name)


def _coded_variables(options: LawOptions) -> tuple[dict[str, Expression], dict[str, Labels]]:
    """The variables in numbers, and the labels of those that are text. A control comes first."""
    variables = {}
    labels: dict[str, Labels] = {}
    for name, expression in options.variables.items():
        coder = TextCoder(expression, dict(labels))
        with under("variables", name):
            its_labels = coder.own_labels()
        if its_labels and name == options.treatment and options.control is not None:
            with under("control"):
                control = code_of(options.control, its_labels)
            its_labels = (options.control, *its_labels[:control], *its_labels[control + 1 :])
        with under("variables", name):
            variables[name] = coder.coded(its_labels)
        if its_labels:
            labels[name] = its_labels
    return variables, labels


def _unseen_times(outcome: TimeToEvent, options: LawOptions) -> tuple[str, ...]:
    """The variables that a censored outcome hides: the time, and the censoring if it is one."""
    check_names("time", [outcome.time], options.variables)
    for column in (TIME, EVENT):
        if column in options.variables | options.constants | options.per_replicate:
            raise InputError(f'a censored outcome makes the column "{column}"; rename your own')
    with under("censoring"):
        censoring = outcome.censoring
        names = censoring.reads([*options.variables, *options.constants, *options.per_replicate])
        variables = [name for name in names if name in options.variables]
        if censoring.tree.is_random or (variables and not isinstance(censoring.tree, Name)):
            raise InputError(f'make this a variable, as in "C: {censoring.text}", and name it here')
    return (outcome.time, *variables)


def _censored_columns(outcome: TimeToEvent) -> dict[str, Expression]:
    time, censoring = Expression.of_column(outcome.time).text, outcome.censoring
    return {
        TIME: Expression(f"minimum({time}, {censoring.text})", censoring.bound),
        EVENT: Expression(f"{time} <= ({censoring.text})", censoring.bound),
    }


def _coded_interventions(
    options: LawOptions, labels: Mapping[str, Labels]
) -> dict[str, dict[str, Expression]]:
    in_any_world = dict(labels)
    for world in options.interventions:
        in_any_world |= {f"{world}.{name}": its_labels for name, its_labels in labels.items()}

    interventions: dict[str, dict[str, Expression]] = {}
    for world, rules in options.interventions.items():
        with under("interventions"):
            check_names(world, rules, options.variables)
        interventions[world] = {}
        for name, rule in rules.items():
            its_labels = labels.get(name, ())
            if rule.text in its_labels and rule.text not in options.variables:
                # YAML has taken the quotes from {A: "high"}.
                rule = Expression("label", {"label": rule.text})
            with under("interventions", world, name):
                interventions[world][name] = TextCoder(rule, in_any_world).coded(its_labels)
    return interventions


def _check_interventions(declaration: Declaration) -> None:
    """A rule may read what comes before its variable, that variable, and other worlds."""
    worlds_read: dict[str, set[str]] = {}
    for world, rules in declaration.interventions.items():
        worlds_read[world] = set()
        for name, rule in rules.items():
            with under("interventions", world, name):
                worlds_read[world] |= _check_rule(declaration, name, rule)
    try:
        graphlib.TopologicalSorter(worlds_read).prepare()
    except graphlib.CycleError as error:
        cycle = " from ".join(error.args[1])
        raise InputError(f"a world cannot be made from itself: {cycle}", "interventions") from None


def _check_rule(declaration: Declaration, name: str, rule: Expression) -> set[str]:
    """Refuse a rule that cannot set this variable, and return the other worlds that it reads."""
    if name in declaration.causes_of_size:
        raise InputError(f'"{name}" decides the clusters\' sizes, so it cannot be set')
    order = list(declaration.ancestors)
    references = declaration.world_variables
    worlds = set()
    for used in rule.reads([*order, *references]):
        if used in references:
            world, used = references[used]
            worlds.add(world)
        elif order.index(used) > order.index(name):
            raise InputError(f'the rule for "{name}" uses "{used}", which comes after it')
        declaration.check_level(name, [used])
    return worlds
