"""Bytes to text, and one form for text that looks the same."""

from __future__ import annotations

import unicodedata

import chardet

from simstudy.errors import InputError

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"]


def decode(content: bytes, name: str) -> str:
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    try:
        return content.decode(found["encoding"] or "").lstrip("\ufeff")
    except (LookupError, UnicodeError):
        raise InputError("this is not text in UTF-8, UTF-16 or Windows-1252", place=name) from None


def tidy(text: str) -> str:
    """With composed accents, and single plain spaces."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").split())
