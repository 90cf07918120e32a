"""Reading a study from a file or a dictionary, and loading its plugins."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from simstudy.errors import InputError, Place, under
from simstudy.paths import user_path
from simstudy.plugins import files
from simstudy.plugins.decorators import DEFINED
from simstudy.plugins.options import Reader, options_of
from simstudy.plugins.registry import as_component
from simstudy.spec.context import StudyContext
from simstudy.spec.study import Study
from simstudy.spec.yaml_file import read_yaml

StudyInput = str | os.PathLike[str] | Mapping[str, Any]


def load_study(
    given: StudyInput,
    changes: Mapping[str, Any] | None = None,
    folder: Path | None = None,
    is_stored: bool = False,
) -> StudyContext:
    """Validate a study's top-level keys, and import its plugin files.

    Args:
        given: The study's file, or a dictionary.
        changes: Top-level keys that replace the study's own.
        folder: What a dictionary's paths are relative to. The default is the current folder.
        is_stored: Whether a dictionary came from a manifest, and so is trusted as a file is.
    """
    if isinstance(given, Mapping):
        path, written, place = None, given, Place()
    else:
        path = user_path(given)
        written, place = read_yaml(path)
        folder = path.parent
    with place.blame():
        if not isinstance(written, Mapping):
            raise InputError('a study is a mapping, with keys such as "generators:"')
        written = {k: v for k, v in {**written, **(changes or {})}.items() if v is not None}
        study = Study(**Reader().arguments(written, options_of(Study)))
        is_from_python = path is None and not is_stored
        context = StudyContext(
            study,
            written,
            place,
            path,
            (folder or Path.cwd()).absolute(),
            trusted=bool(study.plugins) or is_from_python,
        )
        with under("plugins"):
            _load_plugins(context)
    return context


def _load_plugins(context: StudyContext) -> None:
    entries, registry = context.study.plugins, context.registry
    names = [entry for entry in entries if isinstance(entry, str | os.PathLike)]
    objects = [entry for entry in entries if entry not in names]
    if not all(map(as_component, objects)):
        raise InputError('"plugins" lists Python files, R files, or decorated functions')
    paths = [context.locate(os.fspath(name)).resolve() for name in names]
    _load_foreign_files(context, [path for path in paths if path.suffix.lower() != ".py"])
    paths = [path for path in paths if path.suffix.lower() == ".py"]
    defined = dict(DEFINED)
    try:
        context.modules, context.sources = files.load_files(paths)
    finally:  # A file's plugins belong to the studies that list it.
        DEFINED.clear()
        DEFINED.update(defined)
    for module in context.modules:
        registry.add_own(vars(module).values())
        registry.manager.register(module)
    registry.add_own(objects)
    if context.path is None:
        registry.add_own(item for key, item in defined.items() if key not in registry.entries)


def _load_foreign_files(context: StudyContext, paths: list[Path]) -> None:
    """Add the plugins of the files that are in other languages."""
    for suffix in dict.fromkeys(path.suffix.lower() for path in paths):
        alike = [path for path in paths if path.suffix.lower() == suffix]
        loaded = context.registry.manager.hook.simstudy_load_files(
            suffix=suffix, paths=alike, folder=context.folder
        )
        if loaded is None:
            raise InputError(f"the name of a plugin file ends in .py or .R, unlike {alike[0].name}")
        context.registry.add_own(loaded.components)
        context.paths.update(loaded.files)
