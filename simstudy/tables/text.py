"""Bytes to text."""

from __future__ import annotations

from simstudy.errors import InputError


def decode(content: bytes, name: str) -> str:
    import charset_normalizer

    encodings = ["utf_8", "utf_16", "utf_32", "cp1252"]
    best = charset_normalizer.from_bytes(content, threshold=1, cp_isolation=encodings).best()
    if best is None or "\0" in str(best):
        raise InputError("this is not text in UTF-8, UTF-16 or Windows-1252", place=name)
    return str(best).lstrip("\ufeff")
