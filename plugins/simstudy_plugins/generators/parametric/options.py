"""The options of a declared law, as the study file writes them."""

from __future__ import annotations

import attrs

from simstudy.expressions import Expression


@attrs.frozen
class Cluster:
    """How units are grouped. With clusters, n counts the clusters.

    Attributes:
        size: A cluster's number of members. It may be drawn, and may use the cluster's variables.
        id: The name of the column that numbers the clusters.
        variables: The variables that are drawn once a cluster, and shared by its members.
    """

    size: Expression
    id: str = "cluster"
    variables: tuple[str, ...] = ()


@attrs.frozen
class TimeToEvent:
    """An outcome that may be censored. Estimators see the columns `time` and `event`.

    Attributes:
        time: The variable that is the time to the event. Estimators do not see it.
        censoring: The variable, or the number, at which follow-up ends. An event at that very time
            is seen.
    """

    time: str
    censoring: Expression


@attrs.frozen
class Solved:
    """A constant that is found from what it should bring about.

    Attributes:
        solve: An equation in summaries of the law, such as `mean(Y) == 0.2`.
        start: Where the search begins. By default it tries a few values, 0.5 first.
    """

    solve: Expression
    start: float | None = None


@attrs.frozen(kw_only=True, slots=False)
class LawOptions:
    """A law, as the study file declares it.

    Attributes:
        variables: An expression for each variable, which may use those before it.
        treatment: The variable that is intervened on.
        control: The treatment's value that the others are compared with. By default it is the
            first of its `values`, or the lower of two numbers.
        outcome: The variable on which the treatment's effect is measured, or
            `{time: T, censoring: C}` for a time to an event.
        covariates: The variables that estimators adjust for. By default they are the visible
            ones before the treatment.
        constants: Fixed numbers or vectors, or `{solve: mean(Y) == 0.2}` for one that meets a
            target. Each is also a truth, by its name.
        per_replicate: Values that are drawn once a replicate. Each is also a truth, by its name.
        hidden: The variables that only `oracle` and scores may see.
        missing: For a variable, each value's chance of being deleted once the truth is known.
        cluster: Groups the units: a cluster's `size`, its `id`, and the `variables` that are
            drawn once for it.
        keep: The condition on which a row is kept. n counts those rows, and truths are for them.
        interventions: Named worlds, each of which sets some variables to values or rules. Under
            `estimands`, `always.Y` is Y in the world `always`, with the same noise.
    """

    variables: dict[str, Expression]
    treatment: str | None = None
    control: str | None = None
    outcome: TimeToEvent | str | None = None
    covariates: tuple[str, ...] | None = None
    constants: dict[str, Solved | Expression] = attrs.field(factory=dict)
    per_replicate: dict[str, Expression] = attrs.field(factory=dict)
    hidden: tuple[str, ...] = ()
    missing: dict[str, Expression] = attrs.field(factory=dict)
    cluster: Cluster | None = None
    keep: Expression | None = None
    interventions: dict[str, dict[str, Expression]] = attrs.field(factory=dict)
