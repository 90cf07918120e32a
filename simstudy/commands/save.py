"""`save`: a learned generator's fit, to use elsewhere without its data."""

from __future__ import annotations

import os
from pathlib import Path

from simstudy.commands.preview import resolver_for
from simstudy.commands.selection import Levels, select_generator
from simstudy.errors import InputError
from simstudy.interfaces.fitted import ARRAYS, FACTS, write_fitted
from simstudy.monitor import Monitor
from simstudy.paths import is_system_file, user_path
from simstudy.random_state import keeping_random_state
from simstudy.spec.load import StudyInput, load_study


@keeping_random_state()
def save(
    study: StudyInput,
    out: str | os.PathLike[str],
    *,
    generator: str | None = None,
    factors: Levels | None = None,
    results: str | os.PathLike[str] | None = None,
    quiet: bool = True,
) -> None:
    """Write a learned generator's fit to a folder, for `use: saved` in any other study.

    Args:
        study: The path of a study file, or a dictionary with the same keys.
        out: The folder to write. It must be new, empty, or hold an earlier saved generator.
        generator: The generator's label, if the study has several.
        factors: A level for each of some factors. The others take their first.
        results: The results folder that keeps fitted generators. The default is the one that
            `run` would use.
        quiet: Whether to print warnings only.
    """
    folder = user_path(out)
    context = load_study(study)
    if not _may_replace(folder):
        raise InputError(f"{folder} holds something else; choose another folder")
    with resolver_for(context, Monitor(quiet), results) as resolver:
        resolved = select_generator(resolver, generator, factors)
    with resolved.blame():
        if resolved.sampler.fitted is None:
            raise InputError("only a learned generator can be saved")
    write_fitted(folder, resolved.sampler.fitted)


def _may_replace(folder: Path) -> bool:
    if not folder.exists():
        return True
    return folder.is_dir() and all(
        path.name in (FACTS, ARRAYS) or is_system_file(path) for path in folder.iterdir()
    )
