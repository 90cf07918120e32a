"""The top-level keys of a study."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import attrs

from simstudy.errors import InputError, suggest, under
from simstudy.interfaces import Between, Count, Positive, Share
from simstudy.spec.table_layout import TableLayout, check_table_names

SampleSize = Annotated[int, Between(1, 1e8)]


@attrs.frozen
class Test:
    """The test behind each fit's `p_value`.

    Attributes:
        value: The null value. By default each estimand's own, such as 0, or 1 for a ratio.
        alternative: The side on which the test rejects.
        alpha: The test's size. By default 1 minus the study's `level`.
    """

    __test__ = False  # pytest would take the class for a test.

    value: float | None = None
    alternative: Literal["two_sided", "two-sided", "greater", "less"] = "two_sided"
    alpha: Share | None = None


@attrs.frozen
class Precision:
    """Run each scenario until its Monte Carlo errors are small enough.

    Attributes:
        mcse: For each metric that is named, the Monte Carlo standard error to get under.
        min: The number of replicates to begin with.
        max: The number of replicates to stop at, even short of the target.
    """

    mcse: dict[str, Positive]
    min: Annotated[int, Between(2, 1e9)] = 200
    max: Count = 100_000

    def __attrs_post_init__(self) -> None:
        if self.max < self.min:
            raise InputError('"max" is under "min"', "max")


@attrs.frozen
class Study:
    """The top-level keys of a study.

    Plugins' entries stay as they were written, since their options depend on the factors.

    Attributes:
        generators: The data-generating mechanisms, by label.
        estimators: The methods to compare, by label or as a list of names.
        title: The report's title. By default the study file's name.
        aims: What the study is to find out, for the report.
        seed: The number from which all random streams are derived.
        replicates: The number of data sets in each scenario, or a precision to reach.
        sample_sizes: The numbers of rows, or of clusters, in a data set.
        factors: Each factor's levels, as a list or by label. Every combination is a scenario. An
            option takes a level as `$name`, and an expression as `name`.
        exclude: Conditions on the factors, `n` and `generator`. A scenario that meets any of them
            is left out.
        metrics: The performance measures. By default the built-in ones and the study's own.
        scores: Numbers to compute from each fit and from what the generator hides.
        criteria: The measures of how like its genuine table a generator's data are.
        level: The confidence level of intervals.
        test: The null value, side and size of the tests.
        reference: The label of the estimator that paired metrics compare the others with.
        timeout: The seconds after which a fit is stopped and counts as failed.
        plugins: The study's own Python files, or in Python its decorated functions.
        tables: The layouts of tables for a paper, by the name of their files.
    """

    generators: dict[str, Any]
    estimators: dict[str, Any] | list[str] = attrs.field(factory=dict)
    title: str = ""
    aims: str | list[str] = ""
    seed: int = 0
    replicates: Count | Precision | None = None
    sample_sizes: list[SampleSize] = attrs.field(factory=list)
    factors: dict[str, dict[str, Any] | list[Any]] = attrs.field(factory=dict)
    exclude: list[str] = attrs.field(factory=list)
    metrics: dict[str, Any] | list[Any] | None = None
    scores: dict[str, Any] | list[Any] = attrs.field(factory=list)
    criteria: dict[str, Any] | list[Any] | None = None
    level: Share = 0.95
    test: Test = Test()
    reference: str | None = None
    timeout: Positive | None = None
    plugins: list[Any] = attrs.field(factory=list)
    tables: dict[str, TableLayout] = attrs.field(factory=dict)

    def __attrs_post_init__(self) -> None:
        if not self.generators:
            raise InputError("a study needs at least one generator", "generators")
        if self.reference is not None and self.reference not in self.estimators:
            suggestion = suggest(self.reference, self.estimators)
            raise InputError(
                f'no estimator is labelled "{self.reference}"{suggestion}', "reference"
            )
        with under("tables"):
            check_table_names(self.tables)

    @property
    def alpha(self) -> float:
        """The size of the tests."""
        if self.test.alpha is not None:
            return self.test.alpha
        return round(1 - self.level, 12)  # Unrounded, 1 - 0.95 is a little over 0.05.
