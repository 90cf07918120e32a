"""Writing CSV files in which text stays text when a spreadsheet opens them."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from simstudy.data.schema import as_number
from simstudy.tables.atomic import replacing

_SPECIAL = re.compile(r'[",;\t\r\n]')
_FORMULA = re.compile(r"'*[=@+\-\t\r].", re.DOTALL)


def guard(text: str) -> str:
    """An apostrophe before anything that a spreadsheet would take for a formula."""
    return "'" + text if _FORMULA.match(text) and as_number(text) is None else text


def unguard(text: str) -> str:
    """The text as it was before `guard`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_csv(path: Path, table: Any) -> None:
    """Write an Arrow table as UTF-8, with numbers in full and missing values empty."""
    import pyarrow as pa
    import pyarrow.csv

    from simstudy.tables.arrow import from_texts

    columns, texts = [], list(map(guard, table.column_names))
    for column in table.columns:
        column = column.combine_chunks()
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = column.dictionary_encode()
        if pa.types.is_dictionary(column.type):
            labels = list(map(guard, column.dictionary.to_pylist()))
            column = pa.DictionaryArray.from_arrays(column.indices, from_texts(labels))
            texts += labels
        columns.append(column)
    style = "needed" if any(_SPECIAL.search(text) for text in texts) else "none"
    options = pyarrow.csv.WriteOptions(quoting_style=style, quoting_header=style)
    with replacing(path) as draft:
        pyarrow.csv.write_csv(pa.Table.from_arrays(columns, texts[: len(columns)]), draft, options)
