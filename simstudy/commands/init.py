"""`init`: a starter study."""

from __future__ import annotations

from pathlib import Path

from simstudy.errors import InputError

_TEMPLATES = Path(__file__).parent / "starter_files"
#: The template of each file. The plugin's ends in `.txt`, so that it is no module of this package.
_TEMPLATE_OF = {"study.yaml": "study.yaml", "my_methods.py": "my_methods.txt"}


def write_starter(folder: Path) -> list[Path]:
    """Write a study and a plugin file in `folder`, and give their paths. It overwrites nothing."""
    paths = [folder / name for name in _TEMPLATE_OF]
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists already, so nothing was written")
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        path.write_bytes((_TEMPLATES / _TEMPLATE_OF[path.name]).read_bytes())
    return paths
