"""Installed libraries, which are known by their versions and not by their code."""

from __future__ import annotations

import hashlib
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path

#: The libraries that simstudy computes with.
LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "lightgbm", "numba", "torch")
#: Their names for `import`. To look one up among all that is installed takes a good while.
IMPORT_NAMES = {name: name for name in LIBRARIES} | {"scikit-learn": "sklearn"}

#: The name that pip knows each library by, with the names under which it is imported.
Libraries = Mapping[str, frozenset[str]]

_REQUIREMENT_NAME = re.compile(r"[\w.-]+")


@cache
def _library_folders() -> tuple[Path, ...]:
    return tuple(Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "purelib"))


@lru_cache(maxsize=4096)
def is_library_file(file: str) -> bool:
    """Whether a file came with Python or was installed. An editable install's was not."""
    path = Path(file)
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_installed or any(path.is_relative_to(folder) for folder in _library_folders())


def location(package: str) -> str | None:
    """The file or folder of a top-level module, which is not imported. None if there is none."""
    if module := sys.modules.get(package):
        file, folders = vars(module).get("__file__"), vars(module).get("__path__")
    elif package.isidentifier() and (spec := importlib.util.find_spec(package)):
        file, folders = spec.origin, spec.submodule_search_locations
    else:
        return None
    return file or next(iter(folders or []), None)


@cache
def version(distribution: str) -> str | None:
    """An installed package's version, without a build label such as +cpu, or else None."""
    try:
        return metadata.version(distribution).partition("+")[0]
    except (metadata.PackageNotFoundError, ValueError):
        return None


@cache
def release(distribution: str) -> str:
    """What tells one installation of a library from another.

    One that was installed from a folder or a repository may change and keep its version, and one
    that was copied into place has none, so their source counts too.
    """
    number = version(distribution)
    if number is None:
        return source_digest(distribution)
    installed = metadata.distribution(distribution)
    if distribution in LIBRARIES or installed.read_text("direct_url.json") is None:
        return number
    return " ".join([number, *map(source_digest, sorted(_import_names(installed)))])


@cache
def source_digest(package: str) -> str:
    """A hash of all the Python source of a top-level package or module."""
    place = location(package)
    if place is None:
        return "not installed"
    path = Path(place)
    if path.name == "__init__.py":
        path = path.parent
    files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
    source = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()[:24]


def libraries_behind(packages: Iterable[str]) -> Libraries:
    """The libraries that these top-level modules belong to, and all that those require."""
    libraries: dict[str, frozenset[str]] = {}
    for package in packages:
        for distribution in distributions_of(package):
            libraries |= _with_requirements(distribution)
            libraries[distribution] = libraries.get(distribution, frozenset()) | {package}
    return libraries


@cache
def distributions_of(package: str) -> list[str]:
    """The names that pip knows a top-level module by, or its own name if pip does not know it."""
    if known := [name for name, imported in IMPORT_NAMES.items() if imported == package]:
        return known
    if version(package) and package in _import_names(metadata.distribution(package)):
        return [package]
    return _distributions_by_module().get(package, [package])


@cache
def _distributions_by_module() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()


@cache
def _with_requirements(distribution: str) -> Libraries:
    libraries: dict[str, frozenset[str]] = {}
    waiting = [distribution]
    while waiting:
        name = waiting.pop()
        if name in libraries or version(name) is None:
            continue
        installed = metadata.distribution(name)
        libraries[name] = _import_names(installed)
        for requirement in installed.requires or []:
            is_optional = "extra" in requirement.partition(";")[2]
            if not is_optional:
                waiting.append(_REQUIREMENT_NAME.findall(requirement)[0])
    return libraries


def _import_names(installed: metadata.Distribution) -> frozenset[str]:
    """The top-level modules of a library, from the list of its files."""
    if listed := installed.read_text("top_level.txt"):
        return frozenset(listed.split())
    record = installed.read_text("RECORD") or ""
    return frozenset(re.findall(r"^(\w+)(?:/|\.py,)", record, re.MULTILINE)) - {"__pycache__"}
