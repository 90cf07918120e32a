"""What compiled code does and names. A notebook's function has no source file to read."""

from __future__ import annotations

import bisect
import dis
import importlib.util
import itertools
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType

from simstudy.plugins.keys.hashes import digest

#: The compiler adds these for the sake of line numbers and of long arguments.
_PADDING = ("NOP", "EXTENDED_ARG")


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Compiled code, and that of all the functions and classes that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def code_digest(code: CodeType) -> str:
    """A hash of what compiled code does, whatever its file, lines, layout and docstrings."""
    steps = instructions(code)
    offsets = [step.offset for step in steps]

    def position(offset: int) -> int:
        return bisect.bisect_left(offsets, offset)

    actions = []
    for step in steps:
        argument = position(step.argval) if step.opcode in dis.hasjrel else _argument(code, step)
        actions.append((step.opname, argument))
    handlers = [
        (position(entry.start), position(entry.end), position(entry.target))
        for entry in dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    ]
    counts = code.co_posonlyargcount, code.co_argcount, code.co_kwonlyargcount
    return digest(actions, handlers, counts, code.co_varnames)


@lru_cache(maxsize=1024)
def instructions(code: CodeType) -> list[dis.Instruction]:
    """The instructions of compiled code, without padding or the docstring of a class."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in _PADDING]
    docstring = set()
    for load, store in itertools.pairwise(steps):
        if store.opname == "STORE_NAME" and store.argval in ("__doc__", "__firstlineno__"):
            docstring |= {load.offset, store.offset}
    return [step for step in steps if step.offset not in docstring]


def _argument(code: CodeType, step: dis.Instruction) -> object:
    """An instruction's argument by its value, since a docstring shifts the constants' places."""
    if step.opcode not in dis.hasconst or step.arg is None:
        return step.argval
    constant = code.co_consts[step.arg]
    if isinstance(constant, CodeType):
        return code_digest(constant)
    if isinstance(constant, frozenset):
        return sorted(map(repr, constant))
    return repr(constant)


def names_in(code: CodeType) -> set[str]:
    """All the names that code mentions, as a variable, an attribute or text."""
    steps = [step for inner in nested_code(code) for step in instructions(inner)]
    return {step.argval for step in steps if isinstance(step.argval, str)}


def globals_in(code: CodeType) -> set[str]:
    """The global variables that code reads."""
    steps = [step for inner in nested_code(code) for step in instructions(inner)]
    return {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}


def imports_in(code: CodeType, package: str) -> list[str]:
    """The modules that the `import` statements in some code may name, with their parents."""
    names = []
    for inner in nested_code(code):
        steps = instructions(inner)
        for dots, taken, step in zip(steps, steps[1:], steps[2:]):
            if step.opname != "IMPORT_NAME" or (dots.argval and not package):
                continue
            module = importlib.util.resolve_name("." * dots.argval + step.argval, package)
            names += [module.partition(".")[0], module]
            names += [f"{module}.{name}" for name in taken.argval or ()]
    return names
