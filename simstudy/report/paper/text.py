"""Plain text in LaTeX: as text and nothing more, and in lines no wider than a column."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from simstudy.report.paper.characters import Glyph, glyph

#: A character, and up to two combining marks.
_CHARACTER = re.compile(".[\u0300-\u036f]{0,2}")
#: A line may end after a space, or after one of the signs that join the parts of a name.
_PIECE = re.compile(r".+?(?:(?<=\w)[_/,=-]+(?=[^\W\d])| |$)")
#: A hyphen that starts a number is a minus.
_MINUS = re.compile(r"(?<![^\s(\[=,])-(?=\.?\d|∞)")
#: TeX would join these pairs into one dash or one quotation mark.
_LIGATURE = re.compile(r"(?<=-)(?=-)|(?<=')(?=')")
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f]")
_BREAK = r"\hspace{0pt}"
_CACHED_TEXTS = 4096


@lru_cache(maxsize=_CACHED_TEXTS)
def escaped(text: str) -> str:
    """The LaTeX that sets this text on one line."""
    return _joined(_glyphs(_tidied(text)))


@lru_cache(maxsize=_CACHED_TEXTS)
def width_of(text: str) -> float:
    """Its width on one line, in ems."""
    return _width(_glyphs(_tidied(text)))


@lru_cache(maxsize=_CACHED_TEXTS)
def widest_piece(text: str) -> float:
    """The least width, in ems, that it can be wrapped to without a break inside a word."""
    pieces = _PIECE.findall(_tidied(text))
    return max((_width(_glyphs(piece.rstrip())) for piece in pieces), default=0.0)


def breakable(text: str, width: float) -> str:
    """The LaTeX that sets it as a paragraph, whose lines can all be within `width` ems."""
    pieces = map(_joined, _pieces(text, width))
    return _BREAK.join(pieces).replace(" " + _BREAK, " ")


@lru_cache(maxsize=_CACHED_TEXTS)
def line_count(text: str, width: float) -> int:
    """How many lines that paragraph has."""
    if width_of(text) <= width:
        return 1
    lines, filled = 1, 0.0
    for piece in _pieces(text, width):
        if filled and filled + _width_at_end(piece) > width:
            lines += 1
            filled = 0.0
        filled += _width(piece)
    return lines


def has_code_points(text: str) -> bool:
    """Whether it has a character that pdflatex cannot set."""
    return any(x.is_code_point for x in _glyphs(_tidied(text)))


def _tidied(text: str) -> str:
    on_one_line = " ".join(_INVISIBLE.sub(" ", text).split())
    return _MINUS.sub("\N{MINUS SIGN}", unicodedata.normalize("NFC", on_one_line))


def _pieces(text: str, width: float) -> Iterator[list[Glyph]]:
    """The runs of glyphs that stay on one line. A word wider than the line may break anywhere."""
    for piece in _PIECE.findall(_tidied(text)):
        glyphs = _glyphs(piece)
        if _width_at_end(glyphs) <= width:
            yield glyphs
        else:
            yield from ([x] for x in glyphs)


def _glyphs(text: str) -> list[Glyph]:
    return list(map(glyph, _CHARACTER.findall(text)))


def _joined(glyphs: list[Glyph]) -> str:
    return _LIGATURE.sub("{}", "".join(x.latex for x in glyphs))


def _width(glyphs: list[Glyph]) -> float:
    return sum(x.width for x in glyphs)


def _width_at_end(glyphs: list[Glyph]) -> float:
    """A space at the end of a line takes no room."""
    return _width(glyphs[:-1] if glyphs[-1].latex == " " else glyphs)
