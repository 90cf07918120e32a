"""Making a user's modules in a worker what they are in the process that keyed the study.

A worker imports a library of the user's for itself. It would miss a setting that a script has
made, such as `helpers.SHIFT = 7`, and would run an edit that a notebook has not yet loaded. A
plugin file that reads a table as it is imported would see an edit made since the run began.
"""

from __future__ import annotations

import contextlib
import importlib
import pickle
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType

import attrs

from simstudy.errors import InputError
from simstudy.plugins.keys.bytecode import code_digest, nested_code
from simstudy.plugins.keys.reach import Name, Reach, follow


@attrs.frozen
class ModuleState:
    """What the plugins use of the modules that a worker imports for itself.

    Attributes:
        values: The hash and the pickle of each of their variables.
        functions: The hashes of their functions' instructions, by module.
    """

    values: dict[Name, tuple[str, bytes]] = attrs.field(factory=dict)
    functions: dict[str, set[str]] = attrs.field(factory=dict)

    @classmethod
    def of(cls, reach: Reach) -> ModuleState:
        """The state, in this process, of all that some plugins reach."""
        import cloudpickle

        state = cls()
        for (module, name), value in reach.module_values.items():
            is_definition = getattr(value, "__name__", None) == name and callable(value)
            if not is_definition and not isinstance(value, ModuleType):
                with contextlib.suppress(Exception):  # A worker makes its own lock or connection.
                    state.values[module, name] = _hash(value), cloudpickle.dumps(value)
        for (module, _), hashes in reach.functions.items():
            if module != "__main__" and _loader(sys.modules.get(module)):
                state.functions.setdefault(module, set()).update(hashes)
        return state

    def restore(self) -> None:
        """Give this process's modules that state. Raises `InputError` if their code differs."""
        for name, hashes in self.functions.items():
            loader = _loader(_imported(name))
            code = loader.get_code(name) if loader else None
            if code and not hashes <= set(map(code_digest, nested_code(code))):
                raise InputError(
                    f"{code.co_filename} has changed since it was imported; "
                    "reload it or restart Python, and run the study again"
                )
        for (module_name, name), (expected, pickled) in self.values.items():
            module = _imported(module_name)
            if module and _hash(getattr(module, name, None)) != expected:
                setattr(module, name, pickle.loads(pickled))


def _hash(value: object) -> str:
    return follow(value, packages=(), folder=None)[0]


def _imported(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except ImportError:  # If a fit needs it, its row says so.
        return None


def _loader(module: ModuleType | None) -> SourceFileLoader | None:
    """A module's loader, if that ran its file as it is written."""
    loader = getattr(module, "__loader__", None)
    return loader if type(loader) is SourceFileLoader else None
