"""The part of simstudy's own source that a result depends on.

Every run hashes some two hundred files, and to parse them would take longer than resuming a
study may. They are all formatted alike, so their lines are read as text.
"""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from simstudy.plugins.keys.hashes import digest
from simstudy.plugins.keys.libraries import IMPORT_NAMES, Libraries, location, version

CORE = "simstudy"
BUILT_INS = "simstudy_plugins"

#: What schedules, stores, shows or explains results, and computes none.
_COMPUTES_NOTHING = (
    "__init__.py",
    "__main__.py",
    "cli",
    "commands",
    "execution",
    "monitor.py",
    "plan/figures.py",
    "plan/manifest.py",
    "plugins/docstrings.py",
    "processes",
    "report",
    "results",
    "tables/export.py",
    "tables/spreadsheet.py",
    "testing.py",
)
_TRIPLE_QUOTED = r'"{3}[^"]*(?:"(?!"")[^"]*)*"{3}'
_STRING = "|".join(
    [
        _TRIPLE_QUOTED,
        r"'{3}[^']*(?:'(?!'')[^']*)*'{3}",
        r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"',
        r"'[^'\\\n]*(?:\\.[^'\\\n]*)*'",
    ]
)
#: Code is the group that is kept. It takes in whole strings, whose `#` starts no comment.
_CODE_OR_COMMENT = re.compile(rf"""((?:[^"'#]+|{_STRING})+)|#.*""")
# These start with a plain character, which `re` finds many times more quickly than a choice.
_DOCSTRING = re.compile(rf": *\n\s*r?{_TRIPLE_QUOTED}")
_IMPORT = re.compile(r"\n *(?:from ([\w.]+) )?import (\([^)]*\)|.*)")


class BuiltInCode(NamedTuple):
    """A built-in module with all that it imports: their hash, and the libraries that they name."""

    digest: str
    libraries: Libraries


@cache
def engine() -> str:
    """A hash of what every result depends on: the core that computes, NumPy and SciPy."""
    root = _folder(CORE)
    files = {file.relative_to(root).as_posix(): file for file in root.rglob("*.py")}
    computing = [name for name in sorted(files) if not name.startswith(_COMPUTES_NOTHING)]
    return digest(
        [code_text(files[name]) for name in computing], version("numpy"), version("scipy")
    )


@cache
def built_in_code(module: str) -> BuiltInCode:
    """The code that a module of the built-in plugins may run."""
    hashes: dict[str, str] = {}
    imported = {module}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if file := _file_of(name):
            hashes[name] = _code_digest(file)
            waiting += _imports(file) - imported
            imported |= _imports(file)
    packages = {name.partition(".")[0] for name in imported} - {"numpy", "scipy"}
    libraries = {
        library: frozenset([package])
        for library, package in IMPORT_NAMES.items()
        if package in packages
    }
    return BuiltInCode(digest(sorted(hashes.items())), libraries)


@cache
def _folder(package: str) -> Path:
    return Path(location(package) or "").parent


@cache
def _file_of(module: str) -> Path | None:
    """The file of a module of the built-in plugins, or None for any other name."""
    package, *parts = module.split(".")
    if package != BUILT_INS:
        return None
    stem = _folder(BUILT_INS).joinpath(*parts)
    for file in (stem / "__init__.py", stem.with_suffix(".py")):
        if file.is_file():
            return file
    return None


@cache
def code_text(file: Path) -> str:
    """A file's text without its docstrings, comments and blank lines."""
    text = file.read_text(encoding="utf-8")
    text = "".join(filter(None, _CODE_OR_COMMENT.split(text)))  # Of a match, this keeps its group.
    # The module's docstring is made to follow a colon too, as the others do.
    text = _DOCSTRING.sub(":", f":\n{text}").removeprefix(":")
    return "\n".join(filter(None, map(str.rstrip, text.split("\n"))))


@cache
def _code_digest(file: Path) -> str:
    return digest(code_text(file))


@cache
def _imports(file: Path) -> set[str]:
    """All that a file imports, inside its functions too. `from a import b` gives `a` and `a.b`."""
    names = set()
    for package, listed in _IMPORT.findall(f"\n{code_text(file)}"):
        for name in re.findall(r"[\w.]+", listed):
            names |= {package, f"{package}.{name}"} if package else {name}
    return names
