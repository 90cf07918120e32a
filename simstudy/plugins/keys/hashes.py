"""Hashes of plain values, of files and of Python source."""

from __future__ import annotations

import ast
import hashlib
import importlib.util
from collections.abc import Collection
from functools import cache
from pathlib import Path

from simstudy.paths import is_system_file

_CHUNK_BYTES = 1 << 20


def digest(*parts: object) -> str:
    """A short hash of plain values, whose `repr` is all of them. For others, see `Fingerprints`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def files_in(path: Path) -> list[Path]:
    """The file itself, or all the files under a folder."""
    candidates = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in candidates if file.is_file() and not is_system_file(file)]


def file_digest(file: Path) -> str:
    """A hash of a file. In text, which is what has no zero byte, line endings do not count."""
    return _file_digest(file, _stamp(file))


def module_digest(file: Path) -> str:
    """A hash of a Python file, but for its comments, docstrings and layout."""
    return _module_digest(file, _stamp(file))


def _stamp(file: Path) -> tuple[int, ...]:
    """What changes when a file is written. Until then, its hash is remembered."""
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@cache
def _module_digest(file: Path, stamp: tuple[int, ...]) -> str:
    return tree_digest(source_tree(file))


@cache
def _file_digest(file: Path, stamp: tuple[int, ...]) -> str:
    as_written, as_text = hashlib.sha256(), hashlib.sha256()
    is_text = True
    with file.open("rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            if chunk.endswith(b"\r"):
                chunk += stream.read(1)
            as_written.update(chunk)
            is_text = is_text and b"\0" not in chunk
            if is_text:
                as_text.update(chunk.replace(b"\r\n", b"\n"))
    return (as_text if is_text else as_written).hexdigest()


def source_tree(file: Path) -> ast.Module:
    """The syntax tree of a Python file."""
    return ast.parse(importlib.util.decode_source(file.read_bytes()))


def tree_digest(tree: ast.Module, left_out: Collection[str] = ()) -> str:
    """A hash of a module but for its docstrings, and the definitions named in `left_out`."""
    tree.body = [
        statement
        for statement in tree.body
        if not (
            isinstance(statement, ast.FunctionDef | ast.ClassDef) and statement.name in left_out
        )
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            node.body = [statement for statement in node.body if not is_docstring(statement)]
    return digest(ast.dump(tree))


def is_docstring(statement: ast.stmt) -> bool:
    """Whether a statement is a lone constant, which does nothing."""
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
