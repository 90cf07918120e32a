"""A study, with all that it takes to build its plugins."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import attrs

from simstudy.errors import InputError, Place
from simstudy.paths import user_path
from simstudy.plugins.content import Fingerprints
from simstudy.plugins.files import ModuleSource
from simstudy.plugins.registry import Registry
from simstudy.spec.study import Study
from simstudy.tables.table import Table, TableFile


@attrs.define(eq=False)
class StudyContext:
    """A validated study, where it came from, and what its plugins share.

    With no arguments it holds an empty study, and serves to build installed plugins.

    Attributes:
        study: Its top-level keys.
        written: The same, as they were written.
        place: Where each of them stands, for errors.
        path: The study file, or None for a dictionary.
        folder: What its paths are relative to.
        trusted: Whether it may import classes by name, which runs their code.
        registry: The installed plugins, and its own.
        modules: Its plugin files, imported.
        sources: The text of those files, and of the modules beside them that they import.
        keep: Narrows the grid, given a generator's label, the factors' levels and n.
        paths: The files that its options have named so far.
        tables: The tables that its options have named so far.
        fingerprints: Keys its plugins by their content.
    """

    study: Study = attrs.field(factory=lambda: Study({"": None}))
    written: Mapping[str, Any] = attrs.field(factory=dict)
    place: Place = attrs.field(factory=Place)
    path: Path | None = None
    folder: Path = attrs.field(factory=Path.cwd)
    trusted: bool = False
    registry: Registry = attrs.field(factory=Registry)
    modules: Sequence[ModuleType] = ()
    sources: Mapping[str, ModuleSource] = attrs.field(factory=dict)
    keep: Callable[[str, Mapping[str, Any], int | None], bool] = lambda *_: True
    paths: set[Path] = attrs.field(factory=set)
    tables: dict[TableFile, Table] = attrs.field(factory=dict)
    fingerprints: Fingerprints = attrs.Factory(
        lambda context: Fingerprints(set(), context.folder), takes_self=True
    )

    @property
    def title(self) -> str:
        """The study's own title, or else its file's name."""
        if self.study.title:
            return self.study.title
        return self.path.stem if self.path else "Simulation study"

    @property
    def inputs(self) -> list[Path]:
        """The files that the study has read so far."""
        tables = [self.locate(file.path) for file in self.tables]
        code = [Path(source.path) for source in self.sources.values()]
        study_file = [self.path] if self.path else []
        return [*study_file, *tables, *code, *self.paths]

    def narrowed(self, keep: Callable[[str, Mapping[str, Any], int | None], bool]) -> StudyContext:
        """With a part of the grid, and so without the tables that are laid out for all of it."""
        return attrs.evolve(self, keep=keep, study=attrs.evolve(self.study, tables={}))

    def locate(self, text: str) -> Path:
        """A path relative to the study file, or `package:name/file` in an installed package."""
        if not text.startswith("package:"):
            return self.folder / user_path(text.replace("\\", "/"))
        package, _, inner = text.removeprefix("package:").partition("/")
        spec = importlib.util.find_spec(package) if package.isidentifier() else None
        if spec is None or not spec.submodule_search_locations:
            raise InputError(f'the package "{package}" is not installed: pip install {package}')
        return Path(next(iter(spec.submodule_search_locations))) / inner
