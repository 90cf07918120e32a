"""The study as `replay` needs it, with the paths that the manifest leaves out.

It lies in the store, which is not shared. Each place is kept both as it was and relative to the
results folder, so that it is found whether the results have moved with it or without it.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from simstudy.errors import InputError
from simstudy.results.folder import STORE
from simstudy.results.manifest import Manifest
from simstudy.spec.context import StudyContext
from simstudy.spec.load import load_study
from simstudy.spec.sharing import as_json, holds_data, leaves
from simstudy.tables.atomic import write_whole

_FILE = STORE / "study.json"
#: From `results/NAME` to the study file that it lies beside.
_USUAL_STUDY_FOLDER = "../.."


@attrs.frozen
class _StoredStudy:
    """The content of the file.

    Attributes:
        written: The study, with names in place of code and placeholders in place of data.
        holds_data: Whether it has such a placeholder.
        folders: The study's folder: relative to the results folder, and then as it was.
        own_files: The files that it read under that folder, relative to it.
        relative_paths: Each absolute path that it names, relative to the results folder.
    """

    written: Any
    holds_data: bool
    folders: list[str]
    own_files: list[str]
    relative_paths: dict[str, str]


def store_study(context: StudyContext, folder: Path) -> None:
    """Keep a study, whose options have all been read, in its results folder."""
    written = as_json(context.written)
    inputs = {path.resolve() for path in context.inputs}
    home = context.folder.resolve()
    absolute = [
        text for text in leaves(written) if isinstance(text, str) and Path(text).is_absolute()
    ]
    stored = _StoredStudy(
        written,
        holds_data=holds_data(context.written),
        folders=[_relative(home, folder), str(home)],
        own_files=sorted(_relative(path, home) for path in inputs if path.is_relative_to(home)),
        relative_paths={text: _relative(Path(text), folder) for text in absolute},
    )
    write_whole(folder / _FILE, json.dumps(attrs.asdict(stored, recurse=False)))


def load_stored_study(folder: Path, manifest: Manifest) -> StudyContext:
    """The study of a results folder's latest run, with its plugin files imported."""
    if not (folder / _FILE).exists():
        # The store was left out of a copy, or was written before it had this file.
        home = Path(manifest.study_folder or folder / _USUAL_STUDY_FOLDER)
        if not home.exists():
            home = folder / _USUAL_STUDY_FOLDER
        return load_study(manifest.study, folder=home.resolve(), is_stored=True)

    stored = _StoredStudy(**json.loads((folder / _FILE).read_bytes()))
    if stored.holds_data:
        raise InputError(
            "the study held an array or a data frame, which results do not keep; "
            "give it again, as in simstudy.replay(folder, study=study)"
        )
    homes = [(folder / text).resolve() for text in stored.folders]
    with_files = [x for x in homes if all((x / name).exists() for name in stored.own_files)]
    moved = {
        text: (folder / relative).resolve() for text, relative in stored.relative_paths.items()
    }
    written = _with_paths(stored.written, {text: x for text, x in moved.items() if x.exists()})
    return load_study(written, folder=(with_files or homes)[0], is_stored=True)


def _relative(path: Path, start: Path) -> str:
    path, start = path.resolve(), start.resolve()
    if path.drive != start.drive:  # On Windows, no relative path leads to another drive.
        return str(path)
    return Path(os.path.relpath(path, start)).as_posix()


def _with_paths(value: Any, paths: Mapping[str, Path]) -> Any:
    """The study's entry, with each of these texts replaced by its path."""
    if isinstance(value, dict):
        return {key: _with_paths(item, paths) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_paths(item, paths) for item in value]
    if isinstance(value, str) and value in paths:
        return str(paths[value])
    return value
