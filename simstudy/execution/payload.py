"""A plan packed for a process that may share no disk with this one."""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import attrs

from simstudy.errors import InputError
from simstudy.plan.plan import Plan
from simstudy.plugins import files
from simstudy.plugins.content import LIBRARIES, environment


@attrs.frozen
class WorkerPayload:
    """`carried` holds the content of the options that are paths, for workers elsewhere."""

    sources: Mapping[str, files.ModuleSource]
    search_path: list[str]
    plan: bytes
    carried: Mapping[str, Mapping[str, bytes]]
    environment: str | None

    @classmethod
    def pack(
        cls,
        plan: Plan,
        sources: Mapping[str, files.ModuleSource],
        carry: Collection[Path] = (),
        is_remote: bool = False,
    ) -> WorkerPayload:
        import cloudpickle

        class Packer(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, item: Any) -> str | None:
                return str(item) if isinstance(item, Path) and item in carry else None

        buffer = io.BytesIO()
        (Packer if carry else cloudpickle.Pickler)(buffer).dump(plan.for_workers())
        carried = {
            str(path): {
                str(file.relative_to(path.parent)): file.read_bytes()
                for file in (path.rglob("*") if path.is_dir() else [path])
                if file.is_file()
            }
            for path in carry
        }
        search_path = [str(Path(entry).absolute()) for entry in sys.path]
        return cls(
            sources, search_path, buffer.getvalue(), carried, environment() if is_remote else None
        )

    def unpack(self, folder: Path) -> Plan:
        if self.environment and self.environment != environment():
            raise InputError(
                f"a worker has other versions of simstudy or of {', '.join(LIBRARIES)}; "
                "install the same ones everywhere, since results are keyed by them"
            )
        sys.path += [entry for entry in self.search_path if entry not in sys.path]
        files.install(self.sources)
        moved = {}
        for number, (original, contents) in enumerate(self.carried.items()):
            home = folder / "carried" / str(number)
            moved[original] = home / Path(original).name
            for name, content in contents.items():
                (home / name).parent.mkdir(parents=True, exist_ok=True)
                (home / name).write_bytes(content)

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, original: str) -> Path:
                return moved[original]

        plan: Plan = Unpacker(io.BytesIO(self.plan)).load()
        return plan
