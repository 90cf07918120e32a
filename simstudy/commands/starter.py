"""`init`: a starter study."""

from __future__ import annotations

from pathlib import Path

from simstudy.errors import InputError

_FILES = {"study.yaml": "study.yaml", "my_methods.py": "my_methods.txt"}


def write_starter(folder: Path) -> list[Path]:
    for name in _FILES:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists already, so nothing was written")
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in _FILES.items():
        (folder / name).write_bytes((Path(__file__).parent / "starter_files" / source).read_bytes())
    return [folder / name for name in _FILES]
