"""Content keys: a result is reused only while all that it came from is the same."""

from __future__ import annotations

import ast
import hashlib
import io
import sys
import sysconfig
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import attrs
import numpy as np

from simstudy.errors import InputError
from simstudy.plugins.files import ModuleSource, imported_names, installed_source, local_imports
from simstudy.tables import Table

LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "lightgbm", "torch")
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@cache
def version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution).partition("+")[0]
    except (metadata.PackageNotFoundError, ValueError):
        return None


@cache
def package_digest(package: str) -> str:
    """The source of a whole installed package."""
    module = sys.modules[package]
    folders = getattr(module, "__path__", [])
    files = [path for folder in folders for path in sorted(Path(folder).rglob("*.py"))]
    sources = b"".join(path.read_bytes() for path in files or [Path(module.__file__ or "")])
    return hashlib.sha256(sources).hexdigest()


@cache
def environment() -> str:
    return digest(package_digest("simstudy"), *map(version, LIBRARIES))


class Fingerprints:
    """Describes options and code by their content. It remembers files for one run."""

    def __init__(self, packages: set[str]) -> None:
        self.packages = packages
        self._known: dict[Any, str] = {}

    def key(self, value: object) -> str:
        return digest(self.describe(value))

    def describe(self, value: Any) -> Any:
        if value is None or isinstance(value, str | bool | bytes):
            return value
        if isinstance(value, int | float):
            return int(value) if value % 1 == 0 else value
        if isinstance(value, list | tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, Mapping):
            return [(key, self.describe(item)) for key, item in value.items()]
        if isinstance(value, Table):
            return value.digest
        if isinstance(value, np.ndarray) and value.dtype != object:
            return digest(value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest())
        if isinstance(value, Path | type | FunctionType):
            if value not in self._known:
                self._known[value] = _file(value) if isinstance(value, Path) else self._code(value)
            return self._known[value]
        if attrs.has(type(value)):
            fields = [field.name for field in attrs.fields(type(value)) if field.eq]
            return [self.describe(x) for x in (type(value), *(getattr(value, f) for f in fields))]
        return self._pickled(value)

    def _code(self, target: Any) -> str:
        name, package = target.__qualname__, target.__module__.partition(".")[0]
        if source := installed_source(target.__module__):
            return digest(name, _own_source(source, target.__module__, name))
        if package in self.packages:
            return digest(target.__module__, name, package_digest(package))
        return self._pickled(target)

    def _pickled(self, value: Any) -> str:
        """Code from a notebook or script: its pickle, and the user's modules that it names."""
        import cloudpickle

        modules: set[str] = set()

        class Recorder(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, item: Any) -> None:
                if isinstance(item, ModuleType):
                    modules.add(item.__name__)
                elif isinstance(item, type | FunctionType):
                    modules.add(item.__module__)

        buffer = io.BytesIO()
        try:
            Recorder(buffer).dump(value)
        except Exception as error:  # Pickling raises whatever the object's own code does.
            raise InputError(f"it holds something that cannot go to a worker: {error}") from error
        return digest(buffer.getvalue(), [_module(name) for name in sorted(modules - {"__main__"})])


def _file(path: Path) -> str:
    hashes = []
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                content = hashlib.file_digest(stream, "sha256").hexdigest()
            hashes.append((str(file.relative_to(path)), content))
    return digest(hashes)


def _module(name: str) -> object:
    path, package = getattr(sys.modules.get(name), "__file__", None), name.partition(".")[0]
    if not path or path.startswith(_INSTALLED) or package.startswith("simstudy"):
        return name, getattr(sys.modules.get(package), "__version__", None)
    if not path.endswith(".py"):
        return _file(Path(path))
    return _own_source(ModuleSource.read(Path(path)), name, "")


def _own_source(source: ModuleSource, module: str, name: str) -> object:
    """A module's text without its other plugins, with the modules beside it that it imports."""
    tree = source.tree()
    others = {
        node.name: node
        for node in tree.body
        if isinstance(node, ast.FunctionDef) and name not in ("", node.name) and _is_plugin(node)
    }
    while True:
        kept = ast.Module([node for node in tree.body if node not in others.values()], [])
        words = {getattr(n, "id", None) or getattr(n, "value", None) for n in ast.walk(kept)}
        if not (used := others.keys() & words):
            break
        others = {key: node for key, node in others.items() if key not in used}
    lines = source.text.split("\n")
    for node in others.values():
        span = range(node.decorator_list[0].lineno - 1, node.end_lineno or node.lineno)
        lines[span.start : span.stop] = [""] * len(span)
    package = module if source.is_package else module.rpartition(".")[0]
    folder = Path(source.path).parents[module.count(".") + source.is_package]
    beside = local_imports(kept, folder, package)
    trees = [kept, *(each.tree() for each in beside.values())]
    libraries = {name for each in trees for name in imported_names(each) if "." not in name}
    return (
        ast.dump(kept),
        [line for line in lines if line.strip()],
        sorted((key, each.text) for key, each in beside.items()),
        [version(library) for library in sorted(libraries - sys.stdlib_module_names)],
    )


def _is_plugin(node: ast.FunctionDef) -> bool:
    return any(ast.unparse(each).startswith("simstudy.") for each in node.decorator_list)
