"""The decorators that compile a function, and keep the result for other processes."""

from __future__ import annotations

import contextlib
import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import ParamSpec, TypeVar

import numba
from numba.core.dispatcher import Dispatcher

P = ParamSpec("P")
T = TypeVar("T")


def compiled(function: Callable[P, T]) -> Callable[P, T]:
    """Compile at the first call, and keep the code beside the source or in the user's cache."""
    return _dispatcher(function, counts_references=True)


def compiled_in_place(function: Callable[P, T]) -> Callable[P, T]:
    """As `compiled`, for a function that makes no array or list and returns none.

    Numba need not then count references to arrays, which can take half the time of a short step.
    """
    return _dispatcher(function, counts_references=False)


def _dispatcher(function: Callable[P, T], counts_references: bool) -> Callable[P, T]:
    # Numba's cache goes by this name, and by itself notices no change to another file.
    function.__qualname__ += f"_{_source_digest(function.__module__)}"
    dispatcher = numba.njit(  # type: ignore[call-overload]  # The stubs lack `_nrt`.
        function, fastmath={"reassoc", "contract"}, error_model="numpy", _nrt=counts_references
    )
    # Where neither folder can be written to, each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
    compiled_function: Callable[P, T] = dispatcher
    return compiled_function


@cache
def _source_digest(name: str) -> str:
    """A hash of this file, a module, and those whose compiled functions it imports."""
    module = sys.modules[name]
    imported = {x.py_func.__module__ for x in vars(module).values() if isinstance(x, Dispatcher)}
    digest = hashlib.sha256(Path(__file__).read_bytes() + Path(str(module.__file__)).read_bytes())
    for other in sorted(imported - {name}):
        digest.update(_source_digest(other).encode())
    return digest.hexdigest()[:8]
