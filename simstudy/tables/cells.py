"""Typing a column of text: numbers as people write them, categories, and missing values."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simstudy.data import Array, Column
from simstudy.data.schema import as_number, categorize
from simstudy.errors import InputError
from simstudy.tables.spreadsheet import unguard
from simstudy.tables.text import tidy

_MISSING_TEXT = ["", "NA", "N/A", "#N/A", "NaN", "nan", "<NA>", "NULL"]
_MISSING_NUMBER = [*_MISSING_TEXT, ".", "-", "\u2013", "\u2014", "?", "na", "n/a", "n.a.", "null"]
_MISSING_NUMBER += ["None", "NAN", "#NV", "\\N"]
_TRUTHS = {"true": True, "false": False}
_SHORT = ("no", "y", "n", "m", "f")
_DECORATION = "[$€£¥ \u00a0\u202f'\u2019]"
_SAMPLE = 1000


def _number_pattern(decimal: str) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)"
    return rf"(?i)^[-+]?(({whole}({point}\d*)?|{point}\d+)(e[-+]?\d+)?%?|inf|infinity)$"


def _undecorated(cells: Any) -> Any:
    """Without currency signs and the spaces or apostrophes that group digits."""
    cells = pc.replace_substring(pc.replace_substring_regex(cells, _DECORATION, ""), "\u2212", "-")
    return pc.replace_substring_regex(cells, r"^\((\d[\d.,]*)\)$", r"-\1")


def _matches(cells: Any, decimal: str) -> Array:
    fits = pc.match_substring_regex(cells, _number_pattern(decimal))
    return fits.fill_null(True).to_numpy(zero_copy_only=False)


def _blanked(cells: Any, missing: list[str]) -> Any:
    return pc.if_else(pc.is_in(cells, pa.array(missing, cells.type)), None, cells)


def decimal_marks(columns: Iterable[Any]) -> set[str]:
    """The decimal marks that some column shows beyond doubt."""
    marks = set()
    for cells in columns:
        sample = _undecorated(_blanked(cells[:_SAMPLE], _MISSING_NUMBER))
        fitting = [mark for mark in ".," if _matches(sample, mark).all()]
        marks |= set(fitting) if len(fitting) == 1 else set()
    return marks


@attrs.frozen
class TextColumn:
    """`marks` gives the file's decimal marks, and `place` the file and line of a row."""

    name: str
    cells: Any
    marks: Callable[[], set[str]]
    place: Callable[[int], str]

    def typed(self, categorical: bool) -> tuple[Column, Array]:
        values = self._numbers(strict=not categorical)
        if values is None:
            return self._categories()
        return categorize(values) if categorical else (Column.of_numbers(values), values)

    def _numbers(self, strict: bool) -> Array | None:
        """The column's numbers, or None if it holds categories."""
        cells = _blanked(self.cells, _MISSING_NUMBER)
        try:
            values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            pass
        else:
            could_be_thousands = _matches(cells[:_SAMPLE], ",").all() and np.nansum(values % 1)
            if not could_be_thousands or "," not in self.marks():
                return values
        bare = _undecorated(cells)
        fits = {mark: _matches(bare, mark) for mark in ".,"}
        whole = [mark for mark in fits if fits[mark].all()]
        if not whole:
            if strict:
                self._refuse_near_numbers(cells, max(fits.values(), key=np.sum))
            return None
        readings = [_parsed(bare, mark) for mark in whole]
        differ = np.flatnonzero(np.nan_to_num(readings[0]) != np.nan_to_num(readings[-1]))
        if not len(differ):
            return readings[0]
        if len(self.marks()) == 1:
            return readings[whole.index(min(self.marks()))]
        row = int(differ[0])
        raise InputError(
            f'"{self.cells[row]}" in column "{self.name}" could be {readings[0][row]:g} or '
            f'{readings[1][row]:g}; say which mark is the decimal one, as in decimal: ","',
            place=self.place(row),
        )

    def _refuse_near_numbers(self, cells: Any, fits: Array) -> None:
        """Numbers with a stray word, or with units, must not pass for categories."""
        distinct = cells.drop_null().unique()
        sample = distinct[:_SAMPLE].to_pylist()
        leading = [re.fullmatch(r"[-+<>~$€£]?\s*[\d.,]*\d\s*([^\d]*)", text) for text in sample]
        units = {match[1] for match in leading if match}
        measured = len(sample) > 12 and sum(map(bool, leading)) > len(sample) / 2 and len(units) < 5
        if measured or (~fits).sum() < (len(cells) - cells.null_count) / 2:
            row = int(np.argmin(fits))
            raise InputError(
                f'column "{self.name}" holds numbers, but "{self.cells[row]}" is not written like '
                'the others; mend the cell, or list the column under "categorical"',
                place=self.place(row),
            )

    def _categories(self) -> tuple[Column, Array]:
        encoded = _blanked(self.cells, _MISSING_TEXT).dictionary_encode()
        labels: list[Any] = [unguard(tidy(label)) for label in encoded.dictionary.to_pylist()]
        if {label.casefold() for label in labels} <= set(_TRUTHS):
            labels = [_TRUTHS[label.casefold()] for label in labels]
        else:
            # "male" is "Male", but a genotype's "Aa" is not "AA". The commonest spelling stays.
            counts = np.bincount(encoded.indices.drop_null().to_numpy(), minlength=len(labels))
            keys = [x.casefold() if len(x) > 2 or x.casefold() in _SHORT else x for x in labels]
            spelling = {keys[i]: labels[i] for i in np.argsort(counts, kind="stable")}
            labels = [spelling[key] for key in keys]
        return recode(labels, encoded.indices.fill_null(-1).to_numpy())


def recode(labels: list[Any], codes: Array) -> tuple[Column, Array]:
    """Categories from labels and positions in them, with -1 for a missing value."""
    column, ranks = categorize(np.array([*labels, None], dtype=object))
    return attrs.evolve(column, incomplete=bool((codes < 0).any())), ranks[codes]


def _parsed(cells: Any, decimal: str) -> Array:
    percent = pc.ends_with(cells, "%").fill_null(False).to_numpy(zero_copy_only=False)
    cells = pc.replace_substring_regex(cells, "[,%]" if decimal == "." else "[.%]", "")
    values = pc.replace_substring(cells, ",", ".").cast(pa.float64())
    return values.to_numpy(zero_copy_only=False) / np.where(percent, 100, 1)


def typed_series(name: str, series: Any, categorical: bool, place: str) -> tuple[Column, Array]:
    """A pandas column of numbers, booleans, dates or categories."""
    if series.dtype.name == "category":
        series = series.cat.remove_unused_categories()
        labels, codes = series.cat.categories.tolist(), series.cat.codes.to_numpy()
        words = [label for label in labels if as_number(label) is None]
        numbers = [label for label in labels if not isinstance(label, str)]
        if words and len(numbers) > max(len(words), 10) and not categorical:
            raise InputError(
                f'column "{name}" holds numbers, but also the label "{words[0]}"; '
                'recode it, or list the column under "categorical"',
                place=place,
            )
        if len(labels) == 2 or not words:
            return recode(labels, codes)
        column = Column("category", tuple(map(str, labels)), incomplete=bool((codes < 0).any()))
        return column, np.where(codes < 0, np.nan, codes)
    if series.dtype.kind not in "iuf":
        codes, distinct = series.factorize()
        return recode([x if series.dtype.kind == "b" else str(x) for x in distinct.tolist()], codes)
    values = series.to_numpy(dtype=float, na_value=np.nan, copy=True)
    return categorize(values) if categorical else (Column.of_numbers(values), values)
