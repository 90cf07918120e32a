"""Estimators that work on whole blocks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import attrs

from simstudy.data import Batch, Estimates, FloatArray, Schema
from simstudy.errors import InputError
from simstudy.interfaces.estimand import Estimand
from simstudy.streams import Streams


@attrs.frozen
class Request:
    """What an estimator is asked for.

    Attributes:
        estimands: Those that `Estimator.estimands` gave, or else the default one.
        confidence: The confidence level of intervals, such as 0.95.
        streams: This estimator's own random stream for each replicate of the block.
        known: From any other name to its estimand, with the scale that the study gives it.
    """

    estimands: tuple[Estimand, ...]
    confidence: float = 0.95
    streams: Streams = attrs.field(factory=Streams)
    known: Callable[[str], Estimand] = Estimand

    def estimand(self, name: str) -> Estimand:
        """The estimand of an answer of this name, whether or not it was asked for."""
        asked = {estimand.name: estimand for estimand in self.estimands}
        return asked.get(name) or self.known(name)


class Estimator(ABC):
    """A method that is applied to every replicate of a block at once.

    Subclass it as a frozen attrs class, whose fields are its options, and write `fit`. An option
    annotated `Learner` takes a learner, and one annotated `Estimator` takes another estimator.
    A replicate's result must not depend on the others in its block.
    """

    #: The arguments of `@simstudy.estimator(...)`, which sets this.
    simstudy_settings: ClassVar[Mapping[str, Any]] = {}

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        # A subclass that knew nothing of padding would count it as data, so each says for itself.
        if "takes_padding" not in vars(cls):
            type.__setattr__(cls, "takes_padding", vars(Estimator)["takes_padding"])

    @abstractmethod
    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        """The estimates, by their estimand's name.

        Mark a replicate that fails in `Estimates.status`. An exception costs only the replicates
        that raise it too, since the block is then fitted again one by one.
        """

    def estimands(self, schema: Schema, asked: tuple[Estimand, ...]) -> Sequence[Estimand | str]:
        """The estimands that it will give, or their names. Empty if only a fit can tell.

        `asked` is the study's `estimand` option. Raise `InputError` to refuse one.
        """
        own: str | None = self.simstudy_settings.get("estimand")
        if own is None:
            return asked
        for estimand in asked:
            if estimand.name != own:
                raise InputError(
                    f'it estimates "{own}"; to score that against "{estimand.name}", '
                    f"write estimand: {{{estimand.name}: {own}}}",
                    "estimand",
                )
        return [own]

    def columns(self, schema: Schema) -> tuple[str, ...] | None:
        """The columns that must be complete, or None if it deals with missing values itself."""
        return None

    def responses(self, schema: Schema) -> tuple[str, ...]:
        """What it models besides the outcome, which `missing: indicator` never fills."""
        return ()

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        """What it resolved for these data, for `run` to print. `InputError` refuses them."""
        return []

    def load(self) -> None:
        """Import slow libraries. A worker calls this first, so that no fit is timed for it."""
        return

    @property
    def takes_weights(self) -> bool:
        """Whether resamples may come as `Batch.weights`. Only their values are then read."""
        return False

    @property
    def is_cross_fitted(self) -> bool:
        """Whether it splits the rows into folds.

        A resample that fails or warns as weights is then fitted again as rows, in which a term
        that has become constant is only redundant.
        """
        return False

    @property
    def takes_padding(self) -> bool:
        """Whether replicates of unequal length may come as one block, with `Batch.lengths`.

        That is quicker than a block for each length. A subclass does not inherit the answer.
        """
        return False

    @property
    def takes_censoring(self) -> bool:
        """Whether it allows for a censored outcome, which has the role `event` beside it."""
        return False

    @property
    def needs_truth(self) -> bool:
        """False if it never gives an estimate, so that its rows' names need be no truth's."""
        return True

    @property
    def block_seconds(self) -> float:
        """How long a block should take, if a fit is slow to begin however few its replicates.

        Blocks are otherwise sized to take half a second, which may leave such a fit one at a time.
        """
        return 0

    @property
    def is_smooth(self) -> bool:
        """False where fitting it anew to resamples is not valid. They take its `linear_form`."""
        return True

    def describe_linear_form(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        """As `describe`, under `resamples`, if it is not smooth. By default it refuses them."""
        cause = "the bootstrap gives it wrong errors at any sample size; use its own errors"
        raise InputError(cause, "resamples")

    def linear_form(self, batch: Batch, request: Request) -> Mapping[str, FloatArray]:
        """By estimand, a term for each row, `(replicates, n)`, whose mean is the estimate.

        The bootstrap resamples them as if they were independent, or by cluster.
        """
        raise NotImplementedError


@attrs.frozen
class EstimatorWrapper(Estimator):
    """An estimator that is built around another, as the bootstrap is. Override `fit`.

    Attributes:
        estimator: The estimator inside, which is asked everything that is not overridden.
    """

    estimator: Estimator

    def fit(self, batch: Batch, request: Request) -> Mapping[str, Estimates]:
        """The inner estimator's estimates."""
        return self.estimator.fit(batch, request)

    def estimands(self, schema: Schema, asked: tuple[Estimand, ...]) -> Sequence[Estimand | str]:
        """The inner estimator's estimands."""
        return self.estimator.estimands(schema, asked)

    def columns(self, schema: Schema) -> tuple[str, ...] | None:
        """The columns that the inner estimator needs."""
        return self.estimator.columns(schema)

    def responses(self, schema: Schema) -> tuple[str, ...]:
        """The columns that the inner estimator models."""
        return self.estimator.responses(schema)

    def describe(self, schema: Schema, estimands: tuple[Estimand, ...]) -> list[str]:
        """What the inner estimator resolved."""
        return self.estimator.describe(schema, estimands)

    def load(self) -> None:
        """Import the inner estimator's libraries."""
        self.estimator.load()

    @property
    def takes_censoring(self) -> bool:
        """Whether the inner estimator does."""
        return self.estimator.takes_censoring

    @property
    def needs_truth(self) -> bool:
        """Whether the inner estimator does."""
        return self.estimator.needs_truth

    @property
    def block_seconds(self) -> float:
        """The inner estimator's."""
        return self.estimator.block_seconds

    @property
    def is_smooth(self) -> bool:
        """Whether the inner estimator is."""
        return self.estimator.is_smooth
