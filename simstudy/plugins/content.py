"""Content keys: a result is reused only while all that it came from is the same."""

from __future__ import annotations

import ast
import hashlib
import io
import numbers
import sys
import sysconfig
from collections.abc import Callable, Collection, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from types import FunctionType, ModuleType

import attrs
import numpy as np

from simstudy.errors import InputError
from simstudy.plugins.files import ModuleSource, imported_names, installed_source, local_imports
from simstudy.tables import Table

#: The libraries whose versions can change a result.
LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "lightgbm", "torch")
_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def digest(*parts: object) -> str:
    """A short hash of plain values, whose `repr` is all of them. For others, see `Fingerprints`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


@cache
def version(distribution: str) -> str | None:
    """An installed package's version, without a build label such as +cpu, or else None."""
    try:
        return metadata.version(distribution).partition("+")[0]
    except (metadata.PackageNotFoundError, ValueError):
        return None


@cache
def package_digest(package: str) -> str:
    """A hash of all the source of an imported package, or of a lone module."""
    module = sys.modules[package]
    folders = getattr(module, "__path__", [])
    files = [path for folder in folders for path in sorted(Path(folder).rglob("*.py"))]
    if not files:
        files = [Path(module.__file__ or "")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


@cache
def environment() -> str:
    """A hash of what every result depends on: simstudy's source and the libraries' versions."""
    return digest(package_digest("simstudy"), *map(version, LIBRARIES))


class Fingerprints:
    """Describes options and code by their content. It reads each file once, so it serves one run.

    Attributes:
        packages: The installed packages whose code is described by the whole package's source.
    """

    def __init__(self, packages: set[str]) -> None:
        self.packages = packages
        self._digests: dict[Path | type | FunctionType, str] = {}

    def key(self, value: object) -> str:
        """A short hash that two values share only if they hold the same."""
        return digest(self.describe(value))

    def describe(self, value: object) -> object:
        """The value as text, numbers and lists, with a hash for each array, file or piece of code.

        A factor level's description names its random streams, so to change how plain values are
        described is to change every study's data.
        """
        if value is None or isinstance(value, str | bool | bytes):
            return value
        if isinstance(value, int | float):
            return int(value) if value % 1 == 0 else value  # 1.0 and 1 are the same level.
        if isinstance(value, list | tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, Mapping):
            return [(self._describe_key(key), self.describe(item)) for key, item in value.items()]
        if isinstance(value, Table):
            return value.digest
        if isinstance(value, np.ndarray) and value.dtype != object:
            return digest(value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest())
        if isinstance(value, Path | type | FunctionType):
            return self._digest_once(value)
        kind = type(value)
        if attrs.has(kind):
            # A field that is neither given nor compared is worked out from the others.
            names = [field.name for field in attrs.fields(kind) if field.init or field.eq]
            return [self.describe(kind), *(self.describe(getattr(value, name)) for name in names)]
        return _pickle_digest(value)

    def _describe_key(self, key: object) -> object:
        """A mapping's key, which is its own description if its `repr` is all of it."""
        if key is None or isinstance(key, str | bytes | numbers.Number):
            return key
        if isinstance(key, tuple):
            return tuple(map(self._describe_key, key))
        return self.describe(key)

    def _digest_once(self, value: Path | type | FunctionType) -> str:
        if value not in self._digests:
            if isinstance(value, Path):
                self._digests[value] = _file_digest(value)
            else:
                self._digests[value] = self._code_digest(value)
        return self._digests[value]

    def _code_digest(self, code: Callable[..., object]) -> str:
        """A class or function, from a study's file, from a package, or from a script."""
        module, name = code.__module__, code.__qualname__
        if source := installed_source(module):
            return digest(name, _describe_source(source, module, plugin=name))
        package = module.partition(".")[0]
        if package in self.packages:
            return digest(module, name, package_digest(package))
        return _pickle_digest(code)


def _pickle_digest(value: object) -> str:
    """A hash of a value's pickle, and of the modules that the pickle only names."""
    import cloudpickle

    modules: set[str] = set()

    class RecordingPickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, item: object) -> None:
            if isinstance(item, ModuleType):
                modules.add(item.__name__)
            elif isinstance(item, type | FunctionType):
                modules.add(item.__module__)

    buffer = io.BytesIO()
    try:
        RecordingPickler(buffer).dump(value)
    except Exception as error:  # Pickling raises whatever the object's own code does.
        raise InputError(f"it holds something that cannot go to a worker: {error}") from error
    modules.discard("__main__")  # A script's own code is in the pickle itself.
    return digest(buffer.getvalue(), [_describe_module(name) for name in sorted(modules)])


def _file_digest(path: Path) -> str:
    """A hash of a file, or of all the files in a folder with their names."""
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    hashes = []
    for file in filter(Path.is_file, files):
        with file.open("rb") as stream:
            content = hashlib.file_digest(stream, "sha256").hexdigest()
        hashes.append((str(file.relative_to(path)), content))
    return digest(hashes)


def _describe_module(name: str) -> object:
    """A library's module by its version, and a user's by its content."""
    path = getattr(sys.modules.get(name), "__file__", None)
    package = name.partition(".")[0]
    if not path or path.startswith(_LIBRARY_FOLDERS) or package.startswith("simstudy"):
        return name, getattr(sys.modules.get(package), "__version__", None)
    if not path.endswith(".py"):
        return _file_digest(Path(path))
    return _describe_source(ModuleSource.read(Path(path)), name)


def _describe_source(source: ModuleSource, module: str, plugin: str | None = None) -> object:
    """A user's module, the modules beside it that it imports, and the versions of their libraries.

    For one `plugin`, the module's other plugins are left out, so an edit to one refits no other.
    """
    tree = source.tree()
    unrelated = _unrelated_plugins(tree, plugin) if plugin else []
    kept = _tree_without(tree, unrelated)
    neighbours = local_imports(kept, source.import_root(module), source.package(module))

    trees = [kept, *(neighbour.tree() for neighbour in neighbours.values())]
    libraries = {name for code in trees for name in imported_names(code) if "." not in name}
    return (
        ast.dump(kept),
        _lines_without(source.text, unrelated),
        sorted((name, neighbour.text) for name, neighbour in neighbours.items()),
        [version(library) for library in sorted(libraries - sys.stdlib_module_names)],
    )


def _unrelated_plugins(tree: ast.Module, plugin: str) -> list[ast.FunctionDef]:
    """A module's other plugin functions, but for those that the remaining code mentions."""
    unrelated = [
        node
        for node in tree.body
        if isinstance(node, ast.FunctionDef) and node.name != plugin and _is_plugin(node)
    ]
    while True:
        mentioned = _names_and_constants(_tree_without(tree, unrelated))
        unmentioned = [node for node in unrelated if node.name not in mentioned]
        if len(unmentioned) == len(unrelated):
            return unrelated
        unrelated = unmentioned


def _is_plugin(function: ast.FunctionDef) -> bool:
    decorators = map(ast.unparse, function.decorator_list)
    return any(decorator.startswith("simstudy.") for decorator in decorators)


def _names_and_constants(tree: ast.Module) -> set[object]:
    """The ways in which code can mention a function: by name, or in text, as for `globals()`."""
    mentioned: set[object] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            mentioned.add(node.id)
        elif isinstance(node, ast.Constant):
            mentioned.add(node.value)
    return mentioned


def _tree_without(tree: ast.Module, functions: Collection[ast.FunctionDef]) -> ast.Module:
    return ast.Module([node for node in tree.body if node not in functions], type_ignores=[])


def _lines_without(text: str, functions: Collection[ast.FunctionDef]) -> list[str]:
    """The lines that are not blank, outside these decorated functions."""
    left_out: set[int] = set()
    for function in functions:
        last_line = function.end_lineno or function.lineno
        left_out.update(range(function.decorator_list[0].lineno, last_line + 1))
    numbered = enumerate(text.split("\n"), start=1)
    return [line for number, line in numbered if line.strip() and number not in left_out]
