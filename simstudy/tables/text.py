"""Bytes to text, and one form for text that looks the same."""

from __future__ import annotations

import unicodedata
from pathlib import Path

from simstudy.errors import InputError

MAX_BYTES = 2**31
_WESTERN = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252")
#: Few, since each further code page can be mistaken for Windows-1252 in a short file.
TABLE_ENCODINGS = (*_WESTERN, "cp1250", "cp1251", "gb18030")


def detect_encoding(content: bytes, candidates: tuple[str, ...] = _WESTERN) -> str | None:
    """The likeliest of `candidates`, and None if the bytes are not text."""
    import chardet

    guess = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=candidates)
    return guess["encoding"]


def decode(content: bytes, name: str, encoding: str | None = None) -> str:
    """The text of the file called `name`, without its byte-order mark."""
    try:
        return content.decode(encoding or detect_encoding(content) or "utf-8").lstrip("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise InputError(f"cannot read this as text: {error}", place=name) from None


def read_text(path: Path) -> str:
    """The text of a file, in UTF-8, UTF-16 or Windows-1252. Raises `InputError` if it has none."""
    try:
        return decode(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def tidy(text: str) -> str:
    """With composed accents, and single plain spaces."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").split())
