"""Figures of the simulated data, which a package adds to the report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import attrs

from simstudy.data import Batch, Schema


@attrs.frozen
class Preview:
    """One generator at one level of its factors, for a figure to draw from.

    Attributes:
        title: The generator's label, with those levels.
        schema: The columns of its data.
        draw: From a number of rows to blocks of data that hold up to about so many.
    """

    title: str
    schema: Schema
    draw: Callable[[int], Sequence[Batch]]


@attrs.frozen
class DataFigure:
    """A figure as plain values, which the manifest stores and the report draws.

    Attributes:
        name: Its file's name, and its name in `results.plot`.
        caption: A sentence to go under it.
        panels: Of the form that `CriterionResult` describes.
    """

    name: str
    caption: str
    panels: Sequence[dict[str, Any]]
