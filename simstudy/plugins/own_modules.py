"""A study's own modules, packed for another process."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path

import attrs

from simstudy.plugins import files


@attrs.frozen
class OwnModules:
    """What another process needs to import all that this one can.

    Attributes:
        sources: The study's own modules, by name.
        search_path: This process's `sys.path`.
    """

    sources: Mapping[str, files.ModuleSource]
    search_path: list[str] = attrs.field(
        factory=lambda: [str(Path(entry).absolute()) for entry in sys.path]
    )

    def install(self, folder: Path) -> None:
        """Let this process, and those that plugins start, import them. It writes in `folder`."""
        sys.path += [entry for entry in self.search_path if entry not in sys.path]
        files.install(self.sources)
        if self.sources:
            # multiprocessing and joblib hand `sys.path` to their processes, but not an importer.
            self._write(folder / "modules")
            sys.path.insert(0, str(folder / "modules"))

    def _write(self, folder: Path) -> None:
        """A file for each module, which runs the text that was read, under its original path."""
        for name, source in self.sources.items():
            stem = folder.joinpath(*name.split("."))
            path = stem / "__init__.py" if source.is_package else stem.with_suffix(".py")
            path.parent.mkdir(parents=True, exist_ok=True)
            lines = [
                f"__file__ = {source.path!a}",
                f"exec(compile({source.text!a}, __file__, 'exec'))",
            ]
            path.write_text("\n".join(lines), encoding="ascii")
