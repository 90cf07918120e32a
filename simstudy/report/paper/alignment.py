"""A column of figures in LaTeX, with its decimal points in line."""

from __future__ import annotations

import re
import string
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from simstudy.report.paper.text import escaped, width_of

_AS_ZEROS = str.maketrans(string.digits, "0" * len(string.digits))
#: A figure with no exponent, and what follows its whole part: `.000 (0.000)` in `-0.012 (0.003)`.
_PLAIN_FIGURE = re.compile(r"-?0+([0.()\[\] ]*)")


class AlignedColumn(NamedTuple):
    """Cells in LaTeX, to be set flush right, and the width in ems of the widest."""

    cells: list[str]
    width: float


def aligned(cells: Sequence[str]) -> AlignedColumn:
    """Each figure is followed by a blank as wide as what the others have beyond it.

    A figure with an exponent is left out of that, so that the rest need no room for it.
    """
    shapes = [cell.translate(_AS_ZEROS) for cell in cells]
    tails = {
        shape: Counter(match[1])
        for shape in set(shapes)
        if (match := _PLAIN_FIGURE.fullmatch(shape))
    }
    longest: Counter[str] = Counter()
    for tail in tails.values():
        longest |= tail

    phantoms, widths = {}, [width_of(shape) for shape in set(shapes)]
    for shape, tail in tails.items():
        blank = "".join(sorted((longest - tail).elements()))
        phantoms[shape] = rf"\phantom{{{blank.replace(' ', '~')}}}" if blank else ""
        widths.append(width_of(shape + blank))

    latex = [
        cell.replace("-", "$-$") + phantoms[shape] if shape in phantoms else escaped(cell)
        for cell, shape in zip(cells, shapes)
    ]
    return AlignedColumn(latex, max(widths))
