"""The top-level keys of a study."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import attrs

from simstudy.errors import InputError, suggest
from simstudy.interfaces import Between, Count, Positive, Share

SampleSize = Annotated[int, Between(1, 1e8)]


@attrs.frozen
class Test:
    """The test behind `p_value`. The null `value` defaults to 0, or to 1 for a ratio."""

    __test__ = False

    value: float | None = None
    alternative: Literal["two_sided", "two-sided", "greater", "less"] = "two_sided"
    alpha: Share | None = None


@attrs.frozen
class Precision:
    """Run each scenario until the metrics' Monte Carlo errors are under `mcse`."""

    mcse: dict[str, Positive]
    min: Annotated[int, Between(2, 1e9)] = 200
    max: Count = 100_000

    def __attrs_post_init__(self) -> None:
        if self.max < self.min:
            raise InputError('"max" is under "min"', "max")


@attrs.frozen
class Study:
    """Plugins' entries stay as they were written, since their options depend on the factors."""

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

    def __attrs_post_init__(self) -> None:
        if not self.generators:
            raise InputError("a study needs at least one generator", "generators")
        if self.reference is not None and self.reference not in self.estimators:
            near = suggest(self.reference, self.estimators)
            raise InputError(f'no estimator is labelled "{self.reference}"{near}', "reference")

    @property
    def alpha(self) -> float:
        return self.test.alpha or round(1 - self.level, 12)
