"""Giving a column its type: numbers, days or categories, with its missing values."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CellError

from simstudy.data import BoolArray, Column, FloatArray, IntArray
from simstudy.data.schema import LARGEST_EXACT_INTEGER, Label, as_number, categorize, plain_label
from simstudy.errors import InputError
from simstudy.tables import arrow, numerals
from simstudy.tables.numerals import are_numbers, matches
from simstudy.tables.spreadsheet import unguard
from simstudy.tables.text import tidy

_MISSING_WORDS = ("NA", "N/A", "NaN", "nan", "<NA>", "NULL")
_MISSING_NUMBERS = (*_MISSING_WORDS, ".", "-", "–", "—", "?", "na", "n/a", "n.a.", "null", "\\N")
_SHEET_ERROR = r"#(N/A|NV|[A-Z/0]+[!?])"
#: Such as "<0.5", "12 kg" or "5'11".
_DECORATED_NUMBER = r"[^a-z\d]*\d[\d.,' ]*\D*"
#: What a number, a date or a spreadsheet's error must hold.
_NOT_A_WORD = re.compile(r"[\d#]|inf(inity)?$", re.IGNORECASE)
#: A column with more distinct values than this is taken to measure something.
_MOST_LEVELS = 12
#: Numbers with more endings than this, such as 12A to 40F, are codes.
_MOST_UNITS = 4
#: Enough cells to rule out a way of reading a column, without trying it on all of them.
_SAMPLE = 1000


@attrs.frozen
class ColumnReader:
    """Reads one column, as its type and its stored values of shape (rows,).

    Attributes:
        name: The column's name.
        place: The file and line of a row, from its position.
        categorical: Whether the study asks for categories.
        na: What the study says stands for a missing value.
        decimal: The decimal mark, if it is known.
        points_may_group: Whether "1.234" is in doubt while the mark is unknown.
    """

    name: str
    place: Callable[[int], str]
    categorical: bool
    na: Sequence[str | float]
    decimal: str | None
    points_may_group: bool

    def read(self, cells: Any, value_labels: Mapping[Any, str]) -> tuple[Column, FloatArray]:
        """Arrow text is parsed. A pandas series keeps the types that it has."""
        if isinstance(cells, tuple):
            column, values = cells
            return categorize(values) if self.categorical and not column.labels else cells
        if isinstance(cells, pa.Array):
            return self._text(cells)
        if cells.dtype.name == "category":
            cells = cells.cat.remove_unused_categories()
            labels = cells.cat.categories.tolist()
            sort = len(labels) == 2 or all(as_number(label) is not None for label in labels)
            return self._categories(labels, cells.cat.codes.to_numpy(), sort)
        # Long identifiers that a float would merge are read by their digits, below.
        has_long_integers = cells.dtype.kind in "iu" and (cells.abs() > LARGEST_EXACT_INTEGER).any()
        if cells.dtype.kind in "iuf" and not has_long_integers:
            return self._codes(cells.to_numpy(dtype=float, na_value=np.nan), value_labels)
        if cells.dtype.kind == "M":
            return self._numbers(numerals.to_days(cells))
        if cells.dtype.kind == "m":
            return self._numbers(cells.to_numpy() / np.timedelta64(1, "D"))
        objects = cells.astype(object).where(cells.notna(), "").tolist()
        texts = pa.array([cell_text(cell).strip() for cell in objects], pa.string())
        is_text = np.array([isinstance(cell, str) for cell in objects])
        return attrs.evolve(self, decimal=".")._text(texts, is_text)

    def _text(self, cells: Any, is_text: BoolArray | None = None) -> tuple[Column, FloatArray]:
        """`is_text` marks, in a file with types, the cells that are stored as text."""
        if is_text is None and (values := self._plain_numbers(cells)) is not None:
            return self._numbers(values)
        cells = _blanked(cells, ["", *map(cell_text, self.na)])
        bare = _blanked(cells, _MISSING_NUMBERS)
        if self.categorical:
            return self._labels(bare if are_numbers(bare, self.decimal or ".").all() else cells)
        labels = _blanked(cells, _MISSING_WORDS) if is_text is None else cells
        if _are_plain_words(bare):
            return self._labels(labels)
        is_present = arrow.to_numbers(bare.is_valid().cast(pa.int8())).astype(bool)
        can_be_number = np.ones(len(cells), dtype=bool) if is_text is None else ~is_text
        if can_be_number[is_present].all() and (values := self._parse(bare)) is not None:
            return self._numbers(values)
        if (
            matches(bare[:_SAMPLE].drop_null(), numerals.ANY_DATE).sum()
            > is_present[:_SAMPLE].sum() / 2
        ):
            return self._dates(bare)
        self._refuse_stray_cells(bare, is_present, can_be_number)
        return self._labels(labels)

    def _plain_numbers(self, cells: Any) -> FloatArray | None:
        """The numbers, if all are written as a program would, and a point can only be decimal."""
        if self.categorical or self.points_may_group or self.decimal == ",":
            return None
        # A cast that fails still goes through every cell.
        if any(as_number(cell) is None for cell in cells[:1].to_pylist() if cell):
            return None
        try:
            values = numerals.to_floats(cells)
        except pa.ArrowInvalid:
            return None
        return values if np.isnan(values).sum() == cells.null_count else None

    def _parse(self, cells: Any) -> FloatArray | None:
        """The numbers, and None unless every cell is one. No other column has a say."""
        if (values := self._plain_numbers(cells)) is not None:
            return values
        marks = [mark for mark in self.decimal or ".," if are_numbers(cells[:_SAMPLE], mark).all()]
        doubts_points = marks == [","] or ("," in marks and self.points_may_group)
        if marks and not (doubts_points and pc.any(pc.match_substring(cells, ".")).as_py()):
            with suppress(pa.ArrowInvalid):
                return numerals.to_floats(cells)
        readings = [numerals.to_numbers(cells, x) for x in marks if are_numbers(cells, x).all()]
        if len(readings) == 2 and (np.abs(readings[0] - readings[1]) > 0).any():
            row = int(np.argmax(np.abs(readings[0] - readings[1]) > 0))
            cause = f"could be {readings[0][row]:g} or {readings[1][row]:g}"
            self._refuse(cells, row, f'{cause}; name the decimal mark, as in decimal: ","')
        return readings[0] if readings else None

    def _dates(self, cells: Any) -> tuple[Column, FloatArray]:
        days = numerals.to_days(cells.to_pandas())
        is_valid = matches(cells, numerals.ISO_DATE) & (np.isnan(days) == cells.is_null())
        if not is_valid.all():
            cause = "is among dates; write them like 2024-01-31, or leave the column out"
            self._refuse(cells, int(np.argmin(is_valid)), cause)
        return self._numbers(days)

    def _refuse_stray_cells(
        self, cells: Any, is_present: BoolArray, can_be_number: BoolArray
    ) -> None:
        """Numbers with a stray word, a limit or a unit must not pass for categories."""
        mend = 'mend it, name it under "na", or list the column under "categorical"'
        distinct = cells.drop_null().unique()[:_SAMPLE]
        by_mark = [are_numbers(cells, mark) & can_be_number for mark in self.decimal or ".,"]
        is_number = max(by_mark, key=np.sum) & is_present
        units = pc.replace_substring_regex(distinct, r"^.*\d\s*", "").unique()
        is_varied = len(distinct) > _MOST_LEVELS and len(units) <= _MOST_UNITS
        is_numeric = matches(distinct, _DECORATED_NUMBER).mean() > 0.5
        is_measured = is_numeric and (is_varied or is_number.any())
        if is_measured or is_number.sum() > is_present.sum() / 2:
            row = int(np.argmax(is_present & ~is_number))
            fault = (
                "is not written as a number like the others" if can_be_number[row] else "is text"
            )
            self._refuse(cells, row, f"{fault}, but the column holds numbers; {mend}")
        is_error = matches(cells, _SHEET_ERROR) & is_present
        if is_error.any():
            self._refuse(cells, int(is_error.argmax()), f"is a spreadsheet's error; {mend}")

    def _refuse(self, cells: Any, row: int, cause: str) -> NoReturn:
        raise InputError(f'"{cells[row]}" in column "{self.name}" {cause}', place=self.place(row))

    def _numbers(self, values: FloatArray) -> tuple[Column, FloatArray]:
        # R's NA is a NaN of its own, at which NumPy's arithmetic warns.
        is_missing = np.isnan(values)
        for code in self._missing_codes():
            is_missing |= values == code
        values = np.where(is_missing, np.nan, values)
        return categorize(values) if self.categorical else (Column.of_numbers(values), values)

    def _missing_codes(self) -> list[float]:
        return [code for code in map(as_number, self.na) if code is not None]

    def _codes(self, values: FloatArray, labels: Mapping[Any, str]) -> tuple[Column, FloatArray]:
        """Stored numbers, which are categories if most of their values have a label."""
        column, values = attrs.evolve(self, categorical=False)._numbers(values)
        is_observed = ~np.isnan(values)
        codes = np.unique(values[is_observed]).tolist() if labels else []
        labelled = sum(code in labels for code in codes)
        if not labelled or (labelled <= len(codes) / 2 and not self.categorical):
            return self._numbers(values)
        names = [labels.get(code, cell_text(code)) for code in codes]
        uses = Counter(names)
        names = [x if uses[x] == 1 else f"{x} ({code:g})" for x, code in zip(names, codes)]
        positions = np.where(is_observed, np.searchsorted(codes, values), -1)
        # Two labels are put as "no" and "yes", unless they are stored as 0 and 1.
        return self._categories(names, positions, sort=len(names) == 2 and column.kind != "binary")

    def _labels(self, cells: Any) -> tuple[Column, FloatArray]:
        encoded = cells.dictionary_encode()
        texts = [unguard(tidy(text)) for text in encoded.dictionary.to_pylist()]
        labels: Sequence[Label] = texts
        if not self.categorical and all(text.casefold() in ("true", "false") for text in texts):
            labels = [text.casefold() == "true" for text in texts]
        elif all(plain_label(text) != text for text in texts):
            numbers = [float(text) for text in texts]
            labels = numbers if len(set(numbers)) == len(set(texts)) else texts
        return self._categories(labels, arrow.to_numbers(encoded.indices, null=-1), sort=True)

    def _categories(
        self, labels: Sequence[Label], positions: IntArray, sort: bool
    ) -> tuple[Column, FloatArray]:
        """From labels, and each row's position among them or -1. They may keep their order."""
        missing = {*self.na, *self._missing_codes()}
        kept: Sequence[Label | None] = labels
        if missing:
            kept = [None if x in missing or as_number(x) in missing else x for x in labels]
        column, codes = categorize(np.array([*kept, None], dtype=object))
        if not sort:
            is_kept = ~np.isnan(codes)
            codes[is_kept] = np.arange(is_kept.sum())
            column = Column("category", tuple(str(label) for label in kept if label is not None))
        values = codes[positions]
        return attrs.evolve(column, incomplete=bool(np.isnan(values).any())), values


def cell_text(cell: object) -> str:
    """A stored value as text, with a whole number's point left off."""
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _are_plain_words(cells: Any) -> bool:
    """Whether a column has text, and nothing that could be a number, a date or an error."""
    if any(_NOT_A_WORD.search(cell) for cell in cells[:1].to_pylist() if cell):
        return False
    texts = cells.unique().drop_null().to_pylist()
    return bool(texts) and not any(map(_NOT_A_WORD.search, texts))


def _blanked(cells: Any, missing: Sequence[str]) -> Any:
    is_missing = pc.is_in(cells, arrow.from_texts(missing).cast(cells.type))
    if not is_missing.true_count:
        return cells
    return pc.if_else(is_missing, pa.nulls(len(cells), cells.type), cells)
