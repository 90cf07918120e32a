"""A study's own Python files, and the modules beside them that they import.

They are read once and run from memory, here and in every worker, so that an edit during a run
cannot put new code's results under the old code's key, and workers need no shared disk.
"""

from __future__ import annotations

import ast
import hashlib
import importlib
import importlib.abc
import importlib.util
import linecache
import sys
import traceback
from collections.abc import Iterator, Mapping
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import attrs

from simstudy.errors import InputError


@attrs.frozen
class ModuleSource:
    path: str
    text: str

    @property
    def is_package(self) -> bool:
        return Path(self.path).name == "__init__.py"

    @classmethod
    def read(cls, path: Path) -> ModuleSource:
        try:
            return cls(str(path), importlib.util.decode_source(path.read_bytes()))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except (SyntaxError, UnicodeError) as error:
            raise InputError(f"Python cannot read this file: {error}", place=str(path)) from None

    def tree(self) -> ast.Module:
        try:
            return ast.parse(self.text, self.path)
        except SyntaxError as error:
            raise InputError(error.msg, place=f"{self.path}:{error.lineno}") from None


def imported_names(tree: ast.AST, package: str = "") -> Iterator[str]:
    """Every module that the code may import, with its parents."""
    for node in ast.walk(tree):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")
            base = parents[: len(parents) - node.level + 1] if node.level and package else []
            module = [*base, *filter(None, [node.module])]
            names = [".".join([*module, alias.name]) for alias in node.names]
        elif isinstance(node, ast.Call) and "import_module" in ast.dump(node.func):
            names = [str(part.value) for part in node.args[:1] if isinstance(part, ast.Constant)]
        for name in names:
            parts = name.split(".")
            yield from (".".join(parts[: end + 1]) for end in range(len(parts)))


def local_imports(tree: ast.AST, folder: Path, package: str = "") -> dict[str, ModuleSource]:
    """The modules under `folder` that the code imports, directly or through one another."""
    found: dict[str, ModuleSource] = {}
    waiting = list(imported_names(tree, package))
    while waiting:
        name = waiting.pop()
        stem = folder.joinpath(*name.split("."))
        paths = [
            p for p in (stem / "__init__.py", stem.with_name(stem.name + ".py")) if p.is_file()
        ]
        if paths and name not in found and name.partition(".")[0] not in _PROTECTED:
            source = found[name] = ModuleSource.read(paths[0])
            within = name if source.is_package else name.rpartition(".")[0]
            waiting += imported_names(source.tree(), within)
    for name in list(found):  # A folder without __init__.py is a package too.
        while name := name.rpartition(".")[0]:
            path = folder.joinpath(*name.split("."), "__init__.py")
            found.setdefault(name, ModuleSource(str(path), ""))
    return found


_PROTECTED = {"simstudy", "simstudy_plugins", *sys.stdlib_module_names}


class _MemoryImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self) -> None:
        self.sources: dict[str, ModuleSource] = {}

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if (source := self.sources.get(fullname)) is None:
            return None
        folders = [str(Path(source.path).parent)] if source.is_package else None
        return importlib.util.spec_from_file_location(
            fullname, source.path, loader=self, submodule_search_locations=folders
        )

    def exec_module(self, module: ModuleType) -> None:
        source = self.sources[module.__name__]
        linecache.cache[source.path] = (0, None, source.text.splitlines(True), source.path)
        exec(compile(source.text, source.path, "exec", dont_inherit=True), vars(module))


_IMPORTER = _MemoryImporter()


def install(sources: Mapping[str, ModuleSource]) -> None:
    """Serve these modules from memory, in place of those of any earlier study."""
    for name in [*_IMPORTER.sources, *sources]:
        sys.modules.pop(name, None)
    _IMPORTER.sources = dict(sources)
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)


def installed_source(module: str) -> ModuleSource | None:
    return _IMPORTER.sources.get(module)


def load_files(paths: list[Path]) -> tuple[list[ModuleType], dict[str, ModuleSource]]:
    """Import plugin files. Gives their modules, and the source of all that they need."""
    sources: dict[str, ModuleSource] = {}
    main = {path: ModuleSource.read(path) for path in paths}
    for path, source in main.items():
        for name, imported in local_imports(source.tree(), path.parent).items():
            if sources.setdefault(name, imported) != imported:
                raise InputError(f"{imported.path} and {sources[name].path} share a module name")
    names = []
    for source in main.values():
        tag = hashlib.sha256(source.path.encode()).hexdigest()[:12]
        names.append(next((k for k, v in sources.items() if v == source), f"simstudy_file_{tag}"))
        sources[names[-1]] = source
    install(sources)
    return [_imported(name, sources[name].path) for name in names], sources


def _imported(name: str, path: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
        place = f"{path}:{frames[-1].lineno}" if frames else path
        raise InputError(f"{type(error).__name__}: {error}", place=place) from error
