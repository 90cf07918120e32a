"""A study's R files, and the one R process in which each Python process runs them."""

from __future__ import annotations

import atexit
import hashlib
import secrets
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs

from simstudy.interfaces import InputError
from simstudy.tables import read_text
from simstudy_plugins.r.process import SCRIPTS, RError, RProcess, RWarning
from simstudy_plugins.r.values import texts


@attrs.frozen
class Definition:
    """One function of the files.

    Attributes:
        name: Its name.
        arguments: For each of its arguments, whether the default is `none`, `logical` or `other`.
        digest: A hash of its code, of all the code and values that it reaches, and of `versions`.
        versions: Those of R, and of each package that it may use, by name.
    """

    name: str
    arguments: Mapping[str, str]
    digest: str
    versions: Mapping[str, str]


@attrs.define(eq=False)
class Program:
    """R files that are sourced in order, into the global environment.

    Each file is read once and then travels with the program, so an edit during a run changes
    nothing, and workers need no shared disk.

    Attributes:
        folder: The study's folder, which is R's working directory.
        paths: The files that the study lists.
        texts: Each file that has been sourced, by the path that it was asked for under.
        files: Where those files were found.
        versions: Those of R and its packages where the program was read.
        identity: The same in every copy of the program, and in no other.
    """

    folder: Path
    paths: Sequence[Path]
    texts: dict[str, str] = attrs.field(factory=dict)
    files: list[Path] = attrs.field(factory=list)
    versions: dict[str, str] = attrs.field(factory=dict)
    identity: str = attrs.field(factory=secrets.token_hex)

    def definitions(self) -> list[Definition]:
        """Source the files in a new R, and describe their functions."""
        process, names_by_file = self._start()
        defined_in: dict[str, Path] = {}
        for path, names in zip(self.paths, names_by_file):
            for name in names:
                if defined_in.setdefault(name, path) != path:
                    raise InputError(f'{defined_in[name]} and {path} define "{name}" differently')
        definitions = [_definition(process, name) for name in sorted(defined_in)]
        for definition in definitions:
            self.versions |= definition.versions
        return definitions

    def process(self) -> RProcess:
        """The R that has sourced the files. It is started on first need, and again if it ends."""
        process = _RUNNING.get(self.identity)
        # One that was interrupted still owes replies, which must not pass for the next request's.
        if process and process.is_running and not process.unread:
            return process
        process, _ = self._start()
        here = _versions(process, [name for name in self.versions if name != "R"])
        for name, version in self.versions.items():
            if here[name] != version:
                stop()
                raise InputError(
                    f"a worker has {name} {here[name]}, and the study was keyed with {version}; "
                    "install the same everywhere"
                )
        return process

    def _start(self) -> tuple[RProcess, list[list[str]]]:
        """A new R, and the functions that each file defined in it."""
        stop()
        process = _RUNNING[self.identity] = RProcess(self.folder, self._read)
        try:
            # A warning as a package loads is no fit's.
            with warnings.catch_warnings(action="ignore", category=RWarning):
                return process, process.request("load", texts([str(x) for x in self.paths]))
        except RError as error:
            stop()
            names = ", ".join(path.name for path in self.paths)
            calls = "".join(f"\n{note}" for note in getattr(error, "__notes__", ()) if "\n" in note)
            raise InputError(f"R could not source {names}: {error}{calls}") from None

    def _read(self, asked: str) -> str:
        """A file's text. Its path is from the study's folder, or from that of a listed file."""
        if asked not in self.texts:
            folders = [self.folder, *(path.parent for path in self.paths)]
            candidates = [folder / Path(asked).expanduser() for folder in folders]
            file = next(filter(Path.is_file, candidates), candidates[0])
            self.texts[asked] = "\n".join(read_text(file).replace("\r\n", "\n").split("\r"))
            self.files.append(file)
        return self.texts[asked]


#: The running R by its program's identity. There is at most one, since R has one set of globals.
_RUNNING: dict[str, RProcess] = {}


@atexit.register
def stop() -> None:
    """End this process's R, if it has one."""
    while _RUNNING:
        _RUNNING.popitem()[1].close()


def _definition(process: RProcess, name: str) -> Definition:
    arguments, defaults, reached, packages = process.request("contents", texts([name]))
    versions = _versions(process, packages)
    ours = [script.read_text(encoding="utf-8") for script in SCRIPTS]
    digest = hashlib.sha256(repr((ours, reached, versions)).encode()).hexdigest()
    return Definition(name, dict(zip(arguments, defaults)), digest, versions)


def _versions(process: RProcess, packages: Sequence[str]) -> dict[str, str]:
    return dict(zip(["R", *packages], process.request("versions", texts(packages))))
