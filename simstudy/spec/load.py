"""Reading a study from a file or a dictionary, and loading its plugins."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs

from simstudy.errors import InputError, Place, under
from simstudy.plugins import files
from simstudy.plugins.builder import Surroundings
from simstudy.plugins.decorators import DEFINED
from simstudy.plugins.options import Reader, options_of
from simstudy.plugins.registry import Registry, as_component
from simstudy.spec.study import Study
from simstudy.spec.yaml_file import read_yaml

StudyInput = str | os.PathLike[str] | Mapping[str, Any]


@attrs.frozen
class Loaded:
    """A study, with what it takes to build its plugins and to blame its lines."""

    study: Study
    written: Mapping[str, Any]
    place: Place
    surroundings: Surroundings
    sources: Mapping[str, files.ModuleSource]
    path: Path | None
    #: Narrows the grid, given a generator's label, the factors' levels and n.
    keep: Callable[[str, Mapping[str, Any], int | None], bool] = lambda *_: True

    @property
    def inputs(self) -> list[Path]:
        """The files that the study has read so far."""
        around = self.surroundings
        tables = [around.locate(file.path) for file in around.tables]
        code = [Path(source.path) for source in self.sources.values()]
        return [*filter(None, [self.path]), *tables, *code, *around.paths]

    @property
    def title(self) -> str:
        return self.study.title or (self.path.stem if self.path else "Simulation study")


def load_study(
    given: StudyInput,
    changes: Mapping[str, Any] | None = None,
    folder: Path | None = None,
    is_stored: bool = False,
) -> Loaded:
    """`changes` replace top-level keys. A dictionary's paths are relative to `folder`.

    One that `is_stored`, in a manifest, is trusted no more than a file.
    """
    path = None if isinstance(given, Mapping) else Path(given)
    written, place = read_yaml(path) if path else (given, Place())
    folder = (path.parent if path else folder or Path.cwd()).absolute()
    with place.blame():
        if not isinstance(written, Mapping):
            raise InputError('a study is a mapping, with keys such as "generators:"')
        written = {k: v for k, v in {**written, **(changes or {})}.items() if v is not None}
        study = Study(**Reader().arguments(written, options_of(Study)))
        surroundings = Surroundings(
            Registry(), folder, trusted=bool(study.plugins) or not (path or is_stored)
        )
        with under("plugins"):
            sources = _load_plugins(study.plugins, surroundings, in_python=path is None)
    return Loaded(study, written, place, surroundings, sources, path)


def _load_plugins(
    entries: list[Any], surroundings: Surroundings, in_python: bool
) -> dict[str, files.ModuleSource]:
    registry = surroundings.registry
    names = [entry for entry in entries if isinstance(entry, str | os.PathLike)]
    objects = [entry for entry in entries if entry not in names]
    if not all(map(as_component, objects)):
        raise InputError('"plugins" lists Python files, or decorated functions')
    paths = [surroundings.locate(os.fspath(name)).resolve() for name in names]
    defined = dict(DEFINED)
    try:
        surroundings.modules, sources = files.load_files(paths)
    finally:  # A file's plugins belong to the studies that list it.
        DEFINED.clear()
        DEFINED.update(defined)
    for module in surroundings.modules:
        registry.add_own(vars(module).values())
        registry.manager.register(module)
    registry.add_own(objects)
    if in_python:
        registry.add_own(item for key, item in defined.items() if key not in registry.entries)
    return sources
