"""A plan packed for a process that may share no disk with this one."""

from __future__ import annotations

import contextlib
import gc
import io
import pickle
from collections.abc import Collection, Mapping
from pathlib import Path

import attrs

from simstudy.execution.jobs import WorkerState
from simstudy.execution.versions import require_versions, versions_here
from simstudy.plan.plan import Plan
from simstudy.plugins import files
from simstudy.plugins.keys.module_state import ModuleState
from simstudy.plugins.own_modules import OwnModules
from simstudy.processes.watchdog import Watchdog


@attrs.frozen
class WorkerPayload:
    """All that a new worker needs.

    Attributes:
        own_modules: The study's own modules.
        plan: The pickled plan, which can be read only once those modules can be imported.
        carried: For each option that is a path, the content of its files, by their paths from
            its parent. Only workers elsewhere are sent any.
        versions: The software that a worker elsewhere must have, by name. Empty for a local one.
        modules: The state of the user's modules that it imports for itself.
    """

    own_modules: OwnModules
    plan: bytes
    carried: Mapping[str, Mapping[str, bytes]]
    versions: Mapping[str, str]
    modules: ModuleState

    @classmethod
    def pack(
        cls,
        plan: Plan,
        sources: Mapping[str, files.ModuleSource],
        carry: Collection[Path] = (),
        is_remote: bool = False,
    ) -> WorkerPayload:
        """Pack a plan, with the content of the files and folders in `carry`."""
        return cls(
            OwnModules(sources),
            plan=_pickled(plan.for_workers(), carry),
            carried={str(path): _contents(path) for path in carry},
            versions=versions_here(plan.provenance.reach.libraries) if is_remote else {},
            modules=ModuleState.of(plan.provenance.reach),
        )

    def load(self, folder: Path, watchdog: Watchdog) -> WorkerState:
        """Unpack the plan and import what its fits need, so that no fit is charged for that."""
        import scipy.special  # noqa: F401

        plan = self._unpack(folder)
        cells = (cell for scenario in plan.scenarios for cell in scenario.cells.values())
        for estimator in {cell.estimator for cell in cells}:
            # A library that cannot load fails again in each fit, and so costs only those rows.
            with contextlib.suppress(ImportError, OSError):
                estimator.wrapped.load()
        gc.freeze()  # The plan lives as long as the worker, so the collector need never scan it.
        return WorkerState(plan, watchdog)

    def _unpack(self, folder: Path) -> Plan:
        """The plan, whose carried paths now lead to copies under `folder`."""
        if self.versions:
            require_versions(self.versions)
        self.own_modules.install(folder)
        copies = self._write_carried(folder / "carried")

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, original: str) -> Path:
                return copies[original]

        plan: Plan = Unpickler(io.BytesIO(self.plan)).load()
        self.modules.restore()
        return plan

    def _write_carried(self, folder: Path) -> dict[str, Path]:
        """Write the carried files. Gives each copy's path, by the original's."""
        copies = {}
        for number, (original, contents) in enumerate(self.carried.items()):
            parent = folder / str(number)
            copies[original] = parent / Path(original).name
            for name, content in contents.items():
                (parent / name).parent.mkdir(parents=True, exist_ok=True)
                (parent / name).write_bytes(content)
        return copies


def _pickled(plan: Plan, carry: Collection[Path]) -> bytes:
    """The plan's pickle, in which the paths in `carry` are left for the reader to fill in."""
    import cloudpickle

    if not carry:  # A `persistent_id` is called for every object, which slows a large grid.
        content: bytes = cloudpickle.dumps(plan)
        return content

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, item: object) -> str | None:
            return str(item) if isinstance(item, Path) and item in carry else None

    buffer = io.BytesIO()
    Pickler(buffer).dump(plan)
    return buffer.getvalue()


def _contents(path: Path) -> dict[str, bytes]:
    """The content of a file, or of all the files in a folder, by their paths from its parent."""
    paths = path.rglob("*") if path.is_dir() else [path]
    return {
        str(file.relative_to(path.parent)): file.read_bytes() for file in paths if file.is_file()
    }
