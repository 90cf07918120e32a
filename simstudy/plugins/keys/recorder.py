"""Recording the files, modules and environment variables that a user's code reads as it runs.

Python reports each file that is opened and each module that is run to an audit hook. A read is
put down to the user's functions that are on the stack, so it concerns only the plugins that reach
one of them.
"""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
import threading
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import attrs

from simstudy.plugins.files import installed_source
from simstudy.plugins.keys.built_in import BUILT_INS, CORE
from simstudy.plugins.keys.inputs import Input
from simstudy.plugins.keys.libraries import is_library_file
from simstudy.plugins.keys.reach import Name, outermost

_WRITING = os.O_WRONLY | os.O_RDWR
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")
#: These stand between a user's code and `os.environ`.
_GO_BETWEENS = (__name__, "os", "collections.abc")


@attrs.define
class Reads:
    """What was read while a recorder was on.

    Attributes:
        by_function: The inputs of each of the user's functions. A file comes with its state when
            it was read, and a library by the name that it was imported under.
        written: The files that those functions wrote, which are not inputs.
        imported: The top-level modules that the process had imported by the end.
    """

    by_function: dict[Name, dict[Input, str | None]] = attrs.field(factory=dict)
    written: set[Path] = attrs.field(factory=set)
    imported: set[str] = attrs.field(factory=set)


class Recorder:
    """Records what some functions read, while it is `on`.

    Attributes:
        functions: The functions to watch.
        working_folder: Where the run was started. Only there does a relative path stay relative.
    """

    def __init__(self, functions: Collection[Name], working_folder: Path) -> None:
        self.functions = functions
        self.working_folder = working_folder
        self._reads = Reads()
        self._busy = threading.local()

    @contextlib.contextmanager
    def on(self) -> Iterator[None]:
        """Record inside this block. With no function to watch, that costs nothing."""
        if not self.functions or self in _RECORDERS:
            yield
            return
        _install_audit_hook()
        environment_class = type(os.environ)
        os.environ.__class__ = _WatchedEnvironment
        _RECORDERS.append(self)
        try:
            yield
        finally:
            _RECORDERS.remove(self)
            os.environ.__class__ = environment_class

    def take(self) -> Reads:
        """What has been read since this was last asked."""
        reads, self._reads = self._reads, Reads()
        reads.imported = {name for name in list(sys.modules) if "." not in name}
        return reads

    def hear(self, event: str, arguments: tuple[Any, ...], frame: FrameType) -> None:
        """Take note of one event, which the code of `frame` caused."""
        if getattr(self._busy, "is_hearing", False):  # To hash a file is to open it.
            return
        readers = self._watched_callers(frame)
        if not readers:
            return
        self._busy.is_hearing = True
        try:
            for read, state in self._inputs(event, arguments, frame):
                for reader in readers:
                    self._reads.by_function.setdefault(reader, {}).setdefault(read, state)
        finally:
            self._busy.is_hearing = False

    def _watched_callers(self, frame: FrameType | None) -> list[Name]:
        names = []
        while frame is not None:
            if (name := _function_name(frame)) in self.functions:
                names.append(name)
            frame = frame.f_back
        return names

    def _inputs(
        self, event: str, arguments: tuple[Any, ...], frame: FrameType
    ) -> Iterator[tuple[Input, str | None]]:
        """What an event reads. Python's table of audit events gives each one's arguments."""
        is_direct = _function_name(frame) in self.functions
        match event, arguments:
            # Libraries read many variables that change no result.
            case "environment", [name] if is_direct:
                yield Input("environment variable", name), None
            case "exec", [CodeType(co_filename=file)]:
                yield from _module_inputs(file)
            case "open", [str() | bytes() | os.PathLike() as name, _, flags]:
                path = Path(os.fsdecode(name))
                if flags & _WRITING:
                    self._reads.written.add(path.absolute())
                elif is_direct or path.suffix not in (".py", ".pyc"):  # Not for a traceback.
                    yield from self._file_inputs(path)
            case "sqlite3.connect" | "ctypes.dlopen", [str() | os.PathLike() as name]:
                yield from self._file_inputs(Path(os.fsdecode(name)))
            case "subprocess.Popen", [_, [*words], folder, _]:
                for word in words:  # Such as a script and its data.
                    path = Path(os.fsdecode(folder or ""), os.fsdecode(word))
                    if _is_file(path):
                        yield from self._file_inputs(path)

    def _file_inputs(self, path: Path) -> Iterator[tuple[Input, str | None]]:
        """The file, unless it is the system's, a library's, or the plugin's own scratch file."""
        absolute = path.absolute()
        if str(absolute).startswith(_SYSTEM_FOLDERS) or is_library_file(str(absolute)):
            return
        if str(path) in sys.path:  # `import` tries each as a zip file.
            return
        if absolute in self._reads.written or (path.exists() and not path.is_file()):
            return
        read = Input("file", str(path if Path.cwd() == self.working_folder else absolute))
        yield read, read.state()


def _is_file(path: Path) -> bool:
    """`Path.is_file`, for text that may be too long to be a file's name."""
    with contextlib.suppress(OSError):
        return path.is_file()
    return False


def _module_inputs(file: str) -> Iterator[tuple[Input, str | None]]:
    """The module or the library whose file has just been run."""
    if not _is_file(Path(file)):
        return
    # A module enters `sys.modules` just before it is run. A file that is run by its path need not.
    name, module = next(reversed(sys.modules.items()))
    package = name.partition(".")[0] if getattr(module, "__file__", None) == file else ""
    if package in (CORE, BUILT_INS) or package in sys.stdlib_module_names:
        return
    if is_library_file(file):
        if package:
            yield Input("library", package), None
    elif not installed_source(package):
        read = Input("module", file)
        yield read, read.state()


def _function_name(frame: FrameType) -> Name:
    """The function that a frame runs. A comprehension counts as the function that holds it."""
    return frame.f_globals.get("__name__", ""), outermost(frame.f_code.co_qualname)


_RECORDERS: list[Recorder] = []
_EVENTS = frozenset(["open", "exec", "sqlite3.connect", "ctypes.dlopen", "subprocess.Popen"])


@cache
def _install_audit_hook() -> None:
    """Python has no way to remove a hook, so there is one for all the recorders."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and _RECORDERS:
            _tell_recorders(event, arguments)

    sys.addaudithook(hook)


def _tell_recorders(event: str, arguments: tuple[Any, ...]) -> None:
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__") in _GO_BETWEENS:
        frame = frame.f_back
    if frame is not None:
        for recorder in _RECORDERS:
            recorder.hear(event, arguments, frame)


class _ListedName(str):
    """A variable's name that came from listing them all, as for a child process's environment."""


class _WatchedEnvironment(os._Environ):  # type: ignore[type-arg]
    """The class of `os.environ` while a recorder is on, since reading it raises no audit event."""

    def __getitem__(self, name: str) -> str:
        if not isinstance(name, _ListedName):
            _tell_recorders("environment", (name,))
        value: str = super().__getitem__(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return map(_ListedName, super().__iter__())
