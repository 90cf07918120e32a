"""All that a function, class or object can reach, by value.

A user's function stands for its instructions, its defaults, its closure and the globals that it
names, and so on through each of those. What it does not name, such as another plugin in its
file, does not count. A library's function stands for its name.
"""

from __future__ import annotations

import ast
import contextlib
import copyreg
import functools
import hashlib
import importlib
import importlib.util
import os
import random
import sys
from collections.abc import Collection, Iterable, Mapping
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import attrs
import numpy as np

from simstudy.plugins.files import imported_names, installed_source
from simstudy.plugins.keys.built_in import BUILT_INS, CORE, built_in_code
from simstudy.plugins.keys.bytecode import code_digest, globals_in, imports_in, names_in
from simstudy.plugins.keys.hashes import (
    file_digest,
    tree_digest,
)
from simstudy.plugins.keys.libraries import (
    IMPORT_NAMES,
    is_library_file,
    libraries_behind,
    location,
)
from simstudy.plugins.keys.statements import TopStatements, names_read_by, tree_of

#: A module's name, and the qualified name of something in it.
Name = tuple[str, str]

_PLAIN = {type(None), bool, int, float, complex, str, bytes}
#: With these, code can reach a module's variable without naming it.
_READS_ANY_GLOBAL = {"globals", "eval", "exec"}
_READS_ANY_ATTRIBUTE = {"getattr", "vars", "__dict__"}
#: What Python and its libraries keep in a class or on a function for their own use.
_BOOKKEEPING = {
    "__annotations__", "__attrs_attrs__", "__attrs_props__", "__dict__", "__doc__", "__file__",
    "__firstlineno__", "__module__", "__slotnames__", "__weakref__", "_abc_impl",
}  # fmt: skip
#: The state of these is no part of a plugin: each fit seeds the first two, and reads of the
#: environment are recorded one by one.
_SHARED_STATE = (np.random.random.__self__, random.random.__self__, os.environ)  # type: ignore[attr-defined]
_PICKLE_PROTOCOL = 4


@attrs.define
class Reach:
    """What some code reaches.

    Attributes:
        functions: The user's functions among it, each with the hashes of the instructions that
            its module's file holds for it.
        module_values: The values that it reads from modules which a worker imports for itself.
        libraries: The libraries that it may import, with the names that they are imported by.
    """

    functions: dict[Name, set[str]] = attrs.field(factory=dict)
    module_values: dict[Name, object] = attrs.field(factory=dict)
    libraries: dict[str, frozenset[str]] = attrs.field(factory=dict)

    def add(self, other: Reach) -> None:
        """Take in all that other code reaches."""
        for name, hashes in other.functions.items():
            self.functions.setdefault(name, set()).update(hashes)
        self.module_values |= other.module_values
        self.libraries |= other.libraries


def follow(value: object, packages: Collection[str], folder: Path | None) -> tuple[str, Reach]:
    """A hash of a value with all that it reaches, and what that is.

    Args:
        value: Any object.
        packages: Installed packages whose code counts as a user's, because they offer plugins.
        folder: The study's folder. A path inside it counts from there.
    """
    walk = _Walk(packages, folder)
    return walk.run(value), walk.reach


class _Walk:
    """Visits each object once. A visit writes what the object is, and gives what it holds."""

    def __init__(self, packages: Collection[str], folder: Path | None) -> None:
        self.reach = Reach()
        self._packages = packages
        self._folders = []
        if folder and folder != folder.parent:
            self._folders = [repr(str(path))[1:-1] for path in (folder.resolve(), folder)]
        self._hash = hashlib.sha256()
        #: Each object's number, by its identity. To hold the object keeps that from being reused.
        self._visited: dict[int, tuple[int, object]] = {}
        self._top_statements: dict[str, TopStatements] = {}

    def run(self, root: object) -> str:
        waiting = [root]
        while waiting:
            value = waiting.pop()
            if type(value) in _PLAIN:
                self._write(value)
            elif id(value) in self._visited:
                self._write("again", self._visited[id(value)][0])
            else:
                if not isinstance(value, tuple | frozenset):  # Python shares these at will.
                    self._visited[id(value)] = len(self._visited), value
                contents = self._visit(value)
                self._write(len(contents))
                waiting += reversed(contents)
        return self._hash.hexdigest()[:24]

    def _write(self, *plain: object) -> None:
        text = repr(plain)
        for folder in self._folders:
            text = text.replace(folder, "<study>")
        self._hash.update(text.encode())

    def _visit(self, value: Any) -> list[object]:
        kind = type(value)
        if kind in (list, tuple, set, frozenset):
            return self._collection(value)
        if kind in (dict, MappingProxyType):
            return ["dict", *value.items()]
        if kind is FunctionType:
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, PurePath):
            return ["path", str(value)]
        if kind is np.ndarray and not value.dtype.hasobject:
            return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()]
        if any(value is shared for shared in _SHARED_STATE):
            return [kind.__name__]
        return self._object(value)

    def _collection(self, values: Collection[object]) -> list[object]:
        self._write(type(values).__name__)
        if isinstance(values, set | frozenset):
            values = sorted(values, key=lambda item: getattr(item, "__qualname__", repr(item)))
        if _PLAIN.issuperset(map(type, values)):
            self._write(values)
            return []
        return list(values)

    def _object(self, value: Any) -> list[object]:
        """An object by its class and state, as a pickle would hold it."""
        kind = type(value)
        if isinstance(value, staticmethod | classmethod):
            return [kind, value.__func__]
        if isinstance(value, property):
            return [kind, value.fget, value.fset]
        if isinstance(value, functools.cached_property):
            return [kind, value.func]
        try:
            torch = sys.modules.get("torch")
            if torch and isinstance(value, torch.Tensor):  # Its pickle holds its address.
                return [kind, str(value.dtype), value.detach().cpu().double().numpy()]
            wrapped = getattr(value, "__dict__", {}).get("__wrapped__")
            if wrapped is not None and not self._is_users(kind.__module__):
                return [kind, wrapped]  # Such as `lru_cache`, whose state is only a cache.
            if reducer := copyreg.dispatch_table.get(kind):
                reduced = reducer(value)
            else:
                reduced = value.__reduce_ex__(_PICKLE_PROTOCOL)
            if isinstance(reduced, str):
                module = getattr(value, "__module__", None) or kind.__module__
                return [kind, reduced, self._compiled(module) or self._library(module)]
            parts: tuple[Any, ...] = reduced
            construction, items = parts[:3], parts[3:5]
            return [*construction, *(list(iterator or []) for iterator in items)]
        except Exception:  # A lock or a connection has no state to read, and may raise anything.
            return [kind]

    def _class(self, cls: type) -> list[object]:
        if not self._is_users(cls.__module__):
            return [cls.__module__, cls.__qualname__, self._library(cls.__module__)]
        members = _without_bookkeeping(vars(cls))
        return [cls.__name__, cls.__bases__, members, self._compiled(cls.__module__)]

    def _function(self, function: FunctionType) -> list[object]:
        code, module = function.__code__, function.__globals__.get("__name__") or "__main__"
        if code.co_filename.startswith("<attrs generated"):
            return [code.co_name, function.__defaults__, function.__kwdefaults__]
        if not self._is_users(module):
            library = [module, code.co_qualname, self._library(module)]
            is_decorated_library = function.__module__ and not self._is_users(function.__module__)
            if is_decorated_library and "<locals>" not in function.__qualname__:
                home = function.__module__
                return [*library, home, function.__qualname__, self._library(home)]
            return [*library, _closure(function)]

        instructions_digest = code_digest(code)
        hashes = self.reach.functions.setdefault((module, outermost(code.co_qualname)), set())
        if code.co_filename == function.__globals__.get("__file__"):
            hashes.add(instructions_digest)
        defaults = [function.__defaults__, function.__kwdefaults__]
        attributes = _without_bookkeeping(vars(function))
        named = self._named(function, module)
        return [code.co_name, instructions_digest, defaults, _closure(function), attributes, named]

    def _named(self, function: FunctionType, module: str) -> list[object]:
        """The globals and modules that a function names, and what it names in those modules."""
        code, namespace = function.__code__, function.__globals__
        names, global_names = names_in(code), globals_in(code)
        if "frame" in names:  # `Dataset.frame` imports pandas on the plugin's behalf.
            self._library("pandas")
        if global_names & _READS_ANY_GLOBAL:
            global_names |= names
            if module != "__main__":  # A script's function takes only those it names to a worker.
                global_names |= _unnamed(namespace)

        values = self._values(module, namespace, global_names)
        if "<" not in code.co_qualname:  # Any other function takes its globals to a worker.
            self._note_values(module, values)
        imported = self._imported(code, namespace.get("__package__") or "")
        attributes = self._attributes([*values.values(), *imported, *_closure(function)], names)
        return [self._top(module).setup, values, imported, attributes]

    def _attributes(self, values: Iterable[object], names: set[str]) -> list[object]:
        """The attributes of these names in the modules among `values`, and in their submodules."""
        attributes: list[object] = []
        modules = [value for value in values if isinstance(value, ModuleType)]
        for module in modules:
            name, namespace = module.__name__, vars(module)
            if self._is_users(name):
                unnamed = _unnamed(namespace) if names & _READS_ANY_ATTRIBUTE else set()
                named = self._values(name, namespace, names | unnamed)
                self._note_values(name, named)
            elif name.startswith(BUILT_INS):
                named = {x: namespace[x] for x in sorted(names - _BOOKKEEPING) if x in namespace}
            else:
                continue
            attributes.append(named)
            inner = [value for value in named.values() if isinstance(value, ModuleType)]
            modules += [submodule for submodule in inner if submodule not in modules]
        return attributes

    def _values(
        self, module: str, namespace: Mapping[str, object], names: set[str]
    ) -> dict[str, object]:
        """A module's variables of these names. One that varies is its statement and its inputs."""
        varying = self._top(module).varying
        values: dict[str, object] = {}
        waiting = sorted(names - _BOOKKEEPING)
        for name in waiting:
            if name in values or name not in namespace:
                continue
            if name in varying:
                values[name] = ast.dump(varying[name])
                waiting += sorted(names_read_by(varying[name]) - _BOOKKEEPING)
            else:
                values[name] = namespace[name]
        return values

    def _top(self, module: str) -> TopStatements:
        if module not in self._top_statements:
            self._top_statements[module] = TopStatements(module)
        return self._top_statements[module]

    def _imported(self, code: CodeType, package: str) -> list[object]:
        """The user's modules that a function imports when it is called, which are imported now."""
        modules: list[object] = []
        for name in dict.fromkeys(imports_in(code, package)):
            if self._is_users(name) or name.startswith(BUILT_INS):
                # It may be no module at all, and a real failure is for the fit to report.
                with contextlib.suppress(Exception, SystemExit):
                    modules.append(importlib.import_module(name))
            else:
                self._library(name)
        return modules

    def _module(self, module: ModuleType) -> list[object]:
        """A user's module as a whole: all its source but for its plugins, which count if named."""
        name = module.__name__
        if not self._is_users(name):
            return [name, self._library(name)]
        tree = tree_of(name)
        if tree is None:
            file = Path(vars(module).get("__file__") or "")
            return [file_digest(file) if file.is_file() else None]
        self._libraries_imported_by(tree)
        return [tree_digest(tree, left_out=_plugin_names(vars(module)))]

    def _compiled(self, module: str) -> ModuleType | None:
        """A user's module, if it is compiled, so that only its file tells what its code does."""
        imported = sys.modules.get(module)
        file = getattr(imported, "__file__", None) or ""
        is_compiled = file.endswith(tuple(EXTENSION_SUFFIXES))
        return imported if is_compiled and self._is_users(module) else None

    def _libraries_imported_by(self, tree: ast.Module) -> None:
        for name in imported_names(tree):
            if "." not in name and not self._is_users(name):
                self._library(name)

    def _note_values(self, module: str, values: Mapping[str, object]) -> None:
        if module != "__main__" and self._is_users(module):
            for name in values.keys() - self._top(module).varying.keys():
                self.reach.module_values[module, name] = values[name]

    def _is_users(self, module: str) -> bool:
        package = module.partition(".")[0]
        if package in (CORE, BUILT_INS):
            return False
        if package == "__main__" or package in self._packages or installed_source(package):
            return True
        if package in sys.stdlib_module_names or package in IMPORT_NAMES.values():
            return False
        place = location(package)
        return place is None or not is_library_file(place)

    def _library(self, module: str) -> str | None:
        """Note that a module of a library is used. A built-in one gives the hash of its code."""
        package = module.partition(".")[0]
        if package == BUILT_INS:
            code = built_in_code(module)
            self.reach.libraries |= code.libraries
            return code.digest
        if package not in (CORE, "numpy", "scipy") and package not in sys.stdlib_module_names:
            self.reach.libraries |= libraries_behind([package])
        return None


def outermost(qualified_name: str) -> str:
    """The function in which a nested function is written, or else the function itself."""
    return qualified_name.partition(".<locals>")[0]


def _plugin_names(namespace: Mapping[str, object]) -> list[str]:
    """The names of the decorated plugins in a module."""
    return [
        name
        for name, value in namespace.items()
        if callable(value) and "simstudy_kind" in getattr(value, "__dict__", {})
    ]


def _unnamed(namespace: Mapping[str, object]) -> set[str]:
    """What counts of a module whose variables are looked up by computed names."""
    return {name for name in namespace if not name.startswith("__")} - {*_plugin_names(namespace)}


def _without_bookkeeping(namespace: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in namespace.items() if name not in _BOOKKEEPING}


def _closure(function: FunctionType) -> list[object]:
    values = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # Its variable has not been assigned.
            values.append(cell.cell_contents)
    return values
