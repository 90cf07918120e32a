"""`plot`: one figure of a results folder, as a file."""

from __future__ import annotations

import io
from collections.abc import Mapping
from pathlib import Path

from simstudy.commands.results import Results
from simstudy.errors import InputError
from simstudy.paths import user_path
from simstudy.tables.atomic import write_whole

_FORMATS = ("pdf", "svg", "png", "eps", "ps")
_DOTS_PER_INCH = 200


def save_figure(folder: Path, name: str, where: Mapping[str, str], out: Path | None) -> Path:
    """Write a figure of the scenarios at the levels `where`, in the format of the file's suffix."""
    path = user_path(out or f"{name}.pdf")
    file_format = path.suffix.removeprefix(".").lower()
    if file_format not in _FORMATS:
        raise InputError(f"--out {path} must end in one of .{', .'.join(_FORMATS)}")
    figure = Results.load(folder).plot(name, where)
    content = io.BytesIO()
    figure.savefig(content, format=file_format, dpi=_DOTS_PER_INCH)
    write_whole(path, content.getvalue())
    return path
