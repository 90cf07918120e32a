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
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

import attrs

from simstudy.errors import InputError

#: A file beside the study never takes the place of one of these.
_PROTECTED = {"simstudy", "simstudy_plugins", *sys.stdlib_module_names}


@attrs.frozen
class ModuleSource:
    """The `text` of the Python file at `path`, as it was when it was read."""

    path: str
    text: str

    @property
    def is_package(self) -> bool:
        """Whether the file is a package's `__init__.py`."""
        return Path(self.path).name == "__init__.py"

    def package(self, module: str) -> str:
        """The package from which its relative imports start, if it is imported as `module`."""
        return module if self.is_package else module.rpartition(".")[0]

    def import_root(self, module: str) -> Path:
        """The folder from which it is imported as `module`."""
        depth = module.count(".")
        if self.is_package:
            depth += 1
        return Path(self.path).parents[depth]

    @classmethod
    def read(cls, path: Path) -> ModuleSource:
        """Read a file, in the encoding that Python would. Raises `InputError` if it cannot."""
        try:
            return cls(str(path), importlib.util.decode_source(path.read_bytes()))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except (SyntaxError, UnicodeError) as error:
            raise InputError(f"Python cannot read this file: {error}", place=str(path)) from None

    def tree(self) -> ast.Module:
        """Its syntax tree. A syntax error is an `InputError` with the line."""
        try:
            return ast.parse(self.text, self.path)
        except SyntaxError as error:
            raise InputError(error.msg, place=f"{self.path}:{error.lineno}") from None


def imported_names(tree: ast.AST, package: str = "") -> Iterator[str]:
    """Every module that the code may import, with its parents. The code lies in `package`."""
    for node in ast.walk(tree):
        for name in _names_imported_by(node, package):
            yield from _parents(name)
            yield name


def _names_imported_by(node: ast.AST, package: str) -> list[str]:
    match node:
        case ast.Import(names=aliases):
            return [alias.name for alias in aliases]
        case ast.ImportFrom(module=module, names=aliases, level=dots):
            parts = []
            if dots and package:
                packages = package.split(".")
                parts = packages[: len(packages) - dots + 1]
            if module:
                parts.append(module)
            return [".".join([*parts, alias.name]) for alias in aliases]
        case ast.Call(func=function, args=[ast.Constant(value=name), *_]):
            if "import_module" in ast.dump(function):
                return [str(name)]
    return []


def _parents(module: str) -> list[str]:
    """The packages that hold a module: `a.b.c` gives `a` and `a.b`."""
    parts = module.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts))]


def local_imports(tree: ast.AST, folder: Path, package: str = "") -> dict[str, ModuleSource]:
    """The modules under `folder` that the code imports, directly or through one another."""
    sources: dict[str, ModuleSource] = {}
    waiting = list(imported_names(tree, package))
    while waiting:
        name = waiting.pop()
        if name in sources or name.partition(".")[0] in _PROTECTED:
            continue
        if path := _module_file(folder, name):
            source = sources[name] = ModuleSource.read(path)
            waiting += imported_names(source.tree(), source.package(name))

    # A folder without __init__.py is a package too.
    for name in list(sources):
        for parent in _parents(name):
            path = folder.joinpath(*parent.split("."), "__init__.py")
            sources.setdefault(parent, ModuleSource(str(path), text=""))
    return sources


def _module_file(folder: Path, module: str) -> Path | None:
    stem = folder.joinpath(*module.split("."))
    for path in (stem / "__init__.py", stem.with_name(stem.name + ".py")):
        if path.is_file():
            return path
    return None


class _MemoryImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Lets `import` find the modules in `sources`, and runs their text as it was read."""

    def __init__(self) -> None:
        self.sources: dict[str, ModuleSource] = {}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        source = self.sources.get(fullname)
        if source is None:
            return None
        folders = [str(Path(source.path).parent)] if source.is_package else None
        return importlib.util.spec_from_file_location(
            fullname, source.path, loader=self, submodule_search_locations=folders
        )

    def exec_module(self, module: ModuleType) -> None:
        source = self.sources[module.__name__]
        # Tracebacks then show the lines that ran, even if the file has changed or is elsewhere.
        linecache.cache[source.path] = (0, None, source.text.splitlines(keepends=True), source.path)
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
    """The source of a module that is served from memory, or None for any other."""
    return _IMPORTER.sources.get(module)


def installed_sources() -> Mapping[str, ModuleSource]:
    """The source of every module that is served from memory, by name."""
    return _IMPORTER.sources


def load_files(paths: list[Path]) -> tuple[list[ModuleType], dict[str, ModuleSource]]:
    """Import plugin files. Gives their modules, and the source of all that they need."""
    plugin_files = {path: ModuleSource.read(path) for path in paths}
    sources: dict[str, ModuleSource] = {}
    for path, source in plugin_files.items():
        for name, imported in local_imports(source.tree(), path.parent).items():
            if sources.setdefault(name, imported) != imported:
                raise InputError(f"{imported.path} and {sources[name].path} share a module name")

    names = []
    for source in plugin_files.values():
        name = _module_name(source, sources)
        sources[name] = source
        names.append(name)
    install(sources)
    return [_import(name, sources[name].path) for name in names], sources


def _module_name(plugin_file: ModuleSource, imported: Mapping[str, ModuleSource]) -> str:
    """The name under which another file imports this one, so that it runs once; or a new name."""
    for name, source in imported.items():
        if source == plugin_file:
            return name
    return "simstudy_file_" + hashlib.sha256(plugin_file.path.encode()).hexdigest()[:12]


def _import(name: str, path: str) -> ModuleType:
    """Import a plugin file. A failure is an `InputError` at the file's last line that ran."""
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == path]
        place = f"{path}:{lines[-1]}" if lines else path
        raise InputError(f"{type(error).__name__}: {error}", place=place) from error
