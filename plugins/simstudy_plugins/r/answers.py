"""What an R estimator returned, as estimates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simstudy.interfaces import Estimate

#: The field of an `Estimate` for each of our names, and of broom's.
_FIELDS = {
    "estimate": "value",
    "se": "se",
    "df": "df",
    "lower": "lower",
    "upper": "upper",
    "p_value": "p_value",
    "reject": "reject",
    "std.error": "se",
    "conf.low": "lower",
    "conf.high": "upper",
    "p.value": "p_value",
}


def estimates(
    is_frame: bool, is_list: bool, names: list[str], columns: list[Any], asked: Sequence[str]
) -> Estimate | dict[str, Estimate]:
    """One estimate, or one for each estimand.

    Args:
        is_frame: Whether R returned a data frame.
        is_list: Whether it returned a list, and not a vector.
        names: Those of its columns or elements, if it has names.
        columns: Each an array of numbers, a list of texts, or None for anything else.
        asked: The names of the estimands that the study asks for.
    """
    if is_frame:
        return _of_frame(dict(zip(names, columns)), asked)
    is_number = not is_list and len(columns) == 1 and isinstance(columns[0], np.ndarray)
    if is_number and _FIELDS.keys().isdisjoint(names):  # `coef(fit)["A"]` has a name.
        names = ["estimate"]
    return _estimate(dict(zip(names, columns)))


def _of_frame(columns: Mapping[str, Any], asked: Sequence[str]) -> Estimate | dict[str, Estimate]:
    """Rows are named by `estimand`. Of broom's rows, named by `term`, those asked for are taken."""
    count = max((len(column) for column in columns.values() if column is not None), default=0)
    rows = [
        _estimate({name: x[row : row + 1] for name, x in columns.items() if x is not None})
        for row in range(count)
    ]
    if "estimand" not in columns and count == 1:
        return rows[0]
    names = columns.get("estimand", columns.get("term"))
    if not isinstance(names, list) or not names:
        raise TypeError(f'a data frame of {count} rows needs a column "estimand" that names each')
    wanted = names if "estimand" in columns else asked
    for name in wanted:
        if name not in names:
            mend = f"estimand: {{{name}: {names[-1]}}}"
            raise TypeError(f'no row has the term "{name}"; say which it is, as in {mend}')
        if names.count(name) > 1:
            raise TypeError(f'the data frame has {names.count(name)} rows for "{name}"')
    return {name: rows[names.index(name)] for name in wanted}


def _estimate(elements: Mapping[str, Any]) -> Estimate:
    fields: dict[str, Any] = {}
    diagnostics: dict[str, float] = {}
    for name, element in elements.items():
        is_number = isinstance(element, np.ndarray) and element.size == 1
        if name in _FIELDS and element is not None:
            if not is_number:
                raise TypeError(f'"{name}" must be one number, not {list(element)!s:.60}')
            fields[_FIELDS[name]] = element.item()
        elif is_number and name:
            diagnostics[name] = element.item()
    if not fields and not diagnostics:
        given = ", ".join(filter(None, elements)) or "no names"
        raise TypeError(
            f'the answer needs an element "estimate" or "p_value", or another named number, '
            f"and has {given}"
        )
    return Estimate(**fields, diagnostics=diagnostics)
