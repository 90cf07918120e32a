"""Users' labels as the text of a figure: whole, wrapped to a width, and never read as mathematics.

Widths are in inches.
"""

from __future__ import annotations

import re
import unicodedata
from functools import cache

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

#: The font that comes with Matplotlib. A browser that lacks it falls back on a narrower one.
FONT = "DejaVu Sans"
#: In points. The small size is 10 pixels.
FONT_SIZE, SMALL_FONT_SIZE = 8.0, 7.5
LINE_HEIGHT = 0.14

_POINTS_IN_AN_INCH = 72
#: A line may end after a space or an underscore.
_WORD = re.compile(r"[^ _]*[ _]+|[^ _]+")


def text_width(text: str, size: float = FONT_SIZE) -> float:
    """The width of the longest line."""
    ems = max(sum(map(_character_width, line)) for line in text.split("\n"))
    return ems * size / _POINTS_IN_AN_INCH


@cache
def _character_width(character: str) -> float:
    """In ems."""
    if unicodedata.east_asian_width(character) in "WF":
        return 1.0
    return _ink_width(f"|{character}|") - _ink_width("||")


def _ink_width(text: str) -> float:
    font = FontProperties(family=[FONT], size=1)
    width, _, _ = text_to_path.get_text_width_height_descent(text, font, ismath=False)
    return width


def widest_word(label: str, size: float = FONT_SIZE) -> float:
    """The least width to which the label can be wrapped without breaking a word."""
    return max((text_width(word.rstrip(), size) for word in _WORD.findall(label)), default=0)


def wrapped(label: str, width: float, size: float = FONT_SIZE) -> str:
    """The label, in lines no wider than `width`, as Matplotlib must be given it."""
    text = "".join(character if character.isprintable() else " " for character in label)
    lines = [""]
    for word in _WORD.findall(text):
        is_too_wide = text_width(word.rstrip(), size) > width
        for piece in list(word) if is_too_wide else [word]:
            if lines[-1] and text_width((lines[-1] + piece).rstrip(), size) > width:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines).replace("$", r"\$")


def line_count(text: str) -> int:
    """How many lines a wrapped label has."""
    return text.count("\n") + 1


def percent(proportion: float) -> str:
    """`2.5%` for 0.025."""
    return f"{100 * proportion:z.6g}%"


def typeset_number(digits: str) -> str:
    """With true minus signs, and an exponent that has no plus sign or leading zero."""
    return re.sub(r"e\+?(-?)0?", r"e\1", digits).replace("-", "\N{MINUS SIGN}")
