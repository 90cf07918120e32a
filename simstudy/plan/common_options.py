"""The options that every plugin of a kind has, whoever wrote it."""

from __future__ import annotations

from typing import Annotated, Literal

import attrs

from simstudy.errors import InputError
from simstudy.expressions import Expression
from simstudy.interfaces import Between, Count, Estimator
from simstudy.interfaces.estimand import Scale
from simstudy.wrappers import (
    Bootstrap,
    CompleteCases,
    FullData,
    IgnoreClusters,
    MissingIndicator,
    RefuseIncomplete,
)


@attrs.frozen
class CommonOptions:
    """The options of every estimator.

    Attributes:
        estimand: What to estimate: a name, or a list. `{beta: ate}` scores the estimator's `ate`
            against the truth `beta`.
        resamples: The number of bootstrap resamples, which then give the standard error and the
            interval.
        missing: `drop` uses the complete rows. `indicator` fills each incomplete covariate X, and
            adds the covariate `X_missing`. `[indicator, drop]` then drops the rows that lack
            anything else. Without these, a built-in fails on a missing value.
        data: `full` uses the rows as they were before any value was deleted.
        clusters: `ignore` treats rows as independent.
    """

    estimand: tuple[str | dict[str, str], ...] | dict[str, str] = ()
    resamples: Annotated[int, Between(0, 100_000)] = 0
    missing: tuple[Literal["drop", "indicator"], ...] | None = None
    data: Literal["observed", "full"] = "observed"
    clusters: Literal["ignore"] | None = None

    def __attrs_post_init__(self) -> None:
        if self.resamples == 1:
            raise InputError('"resamples" must be at least 2', "resamples")

    @property
    def asked(self) -> dict[str, str]:
        """For each truth that is asked about, the estimator's estimand to score against it."""
        if isinstance(self.estimand, dict):
            return self.estimand
        asked: dict[str, str] = {}
        for item in self.estimand:
            asked |= {item: item} if isinstance(item, str) else item
        return asked

    def wrap(self, estimator: Estimator) -> Estimator:
        """The estimator inside the wrappers that these options call for."""
        plugin, missing = estimator, self.missing or ()
        if self.resamples:
            estimator = Bootstrap(estimator, self.resamples)
        estimator = CompleteCases(estimator) if "drop" in missing else RefuseIncomplete(estimator)
        if "indicator" in missing:
            estimator = MissingIndicator(estimator, plugin)
        if self.clusters == "ignore":
            estimator = IgnoreClusters(estimator)
        if self.data == "full":
            estimator = FullData(estimator)
        return estimator


@attrs.frozen
class Declaration:
    """An entry of a generator's `estimands`, written in full.

    Attributes:
        truth: A number, or an expression such as `mean(Y > 2)`. Without this or `estimator`, the
            truth is the generator's own, if it has one of that name.
        estimator: An estimator whose value on the generator's table is the truth.
        scale: `log` for a ratio, whose intervals and tests are then made on that scale.
        null_value: The value that tests are against. The default is 0, or 1 on the log scale.
    """

    truth: Expression | None = None
    estimator: str | None = None
    scale: Scale | None = None
    null_value: float | None = None

    def __attrs_post_init__(self) -> None:
        if self.truth is not None and self.estimator is not None:
            raise InputError('give "truth" or "estimator", not both')


@attrs.frozen
class GeneratorOptions:
    """The option of every generator.

    Attributes:
        estimands: Truths to declare or overrule, by name: a number, an expression, null for one
            that is unknown, or `{truth, estimator, scale, null_value}`.
    """

    estimands: dict[str, Declaration | Expression | None] | None = None


@attrs.frozen
class CriterionOptions:
    """The option of every criterion.

    Attributes:
        sizes: The numbers of synthetic rows to judge. The default is the number of test rows, up
            to 5000.
    """

    sizes: tuple[Count, ...] = ()
