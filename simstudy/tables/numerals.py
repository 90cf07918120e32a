"""Numbers and dates as people write them. `cells` is Arrow text, with null where it is missing."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simstudy.data import BoolArray, FloatArray
from simstudy.tables import arrow

ISO_DATE = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:[\d.]+)?(Z|[-+]\d\d:?\d\d)?)?"
ANY_DATE = (
    r"(\d\d?[-/.]\d\d?[-/.](\d\d|19\d\d|20\d\d)|\d{4}[-/.]\d\d?[-/.]\d\d?|(\d\d?[-. ]*)?"
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|t|t?ember|ober)?"
    r"[-., ]*(\d\d?,? )?\d{2,4})([T :].*)?"
)


def matches(cells: Any, pattern: str) -> BoolArray:
    """Whether each cell is missing or is `pattern`, in either case."""
    is_match = pc.match_substring_regex(cells, f"(?i)^({pattern})$")
    return arrow.to_numbers(is_match.cast(pa.int8()), null=1).astype(bool)


def are_numbers(cells: Any, decimal: str) -> BoolArray:
    """Whether each cell is missing, or a number with the same sign of currency or per cent."""
    grouping = "[{} '\u2019\u00a0\u202f]".format("," if decimal == "." else ".")
    whole = rf"(\d+|[1-9]\d{{0,2}}({grouping}\d{{3}})+)"
    number = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?"
    sign, space = "[-+\u2212]?", "[ \u00a0\u202f]?"
    first = "".join(cells.drop_null()[:1].to_pylist())
    for symbol in "%$€£¥":
        if symbol in first:
            number = f"([{symbol}]{space}{sign}{number}|{number}{space}[{symbol}])"
    return matches(cells, f"{sign}({number}|inf|infinity)")


def to_floats(cells: Any) -> FloatArray:
    """Plain numbers, with NaN for null. Raises `ArrowInvalid` if any is written another way."""
    return arrow.to_numbers(cells.cast(pa.float64()))


def to_numbers(cells: Any, decimal: str) -> FloatArray:
    """Cells that `are_numbers`. Per cent is divided by 100."""
    digits = pc.replace_substring_regex(cells, f"[^-0-9a-zA-Z\u2212{decimal}]", "")
    values = to_floats(pc.replace_substring(pc.replace_substring(digits, ",", "."), "\u2212", "-"))
    return values / 100 if pc.any(pc.match_substring(cells, "%")).as_py() else values


def to_days(dates: Any) -> FloatArray:
    """Days since 1970-01-01, of a pandas series of dates or of ISO 8601 text."""
    import pandas as pd

    instants = pd.to_datetime(dates, format="ISO8601", utc=True, errors="coerce")
    return np.asarray((instants - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1))
