"""What the plugins behind a folder's results read, and which of their keys are no longer trusted.

Like the parts, its files are only ever added, so that any number of processes may write to it.
"""

from __future__ import annotations

import json
from collections import defaultdict
from pathlib import Path

from simstudy.plugins.keys.hashes import digest
from simstudy.plugins.keys.inputs import Input
from simstudy.results.folder import STORE
from simstudy.tables.atomic import write_whole

INPUTS = STORE / "inputs"
#: Stands for the study's folder in a stored path, so that the study may move.
_STUDY = "<study>/"
#: The state of an input that two processes saw differently. No input is ever in it.
_DISPUTED = "disputed"


class InputLog:
    """The inputs that each key's results were computed from.

    Attributes:
        states: The state of each input, by key.
        retired: The keys whose results a replay did not reproduce.
    """

    def __init__(self, results_folder: Path | None, study_folder: Path | None) -> None:
        self.states: dict[str, dict[Input, str]] = defaultdict(dict)
        self.retired: set[str] = set()
        self._folder = results_folder / INPUTS if results_folder else None
        self._study_folder = study_folder
        self._new_inputs: list[tuple[str, str, str, str]] = []
        self._new_retired: list[str] = []
        if self._folder:
            for path in self._folder.glob("*.json"):
                self._load(path)

    def record(self, key: str, read: Input, state: str) -> None:
        """Note an input of a key's results, unless it is known."""
        if read not in self.states[key]:
            self.states[key][read] = state
            self._new_inputs.append((key, read.kind, self._stored_name(read), state))

    def retire(self, key: str) -> None:
        """Note that a key's results must never be used again."""
        self.retired.add(key)
        self._new_retired.append(key)

    def save(self) -> None:
        """Write what is new. This must come before the results that it describes are stored."""
        if self._folder and (self._new_inputs or self._new_retired):
            text = json.dumps({"inputs": self._new_inputs, "retired": self._new_retired})
            write_whole(self._folder / f"{digest(text)}.json", text)
            self._new_inputs = []
            self._new_retired = []

    def shown(self, read: Input) -> str:
        """An input in words, with a path from the study's folder if it lies there."""
        return f"the {read.kind} {self._stored_name(read).removeprefix(_STUDY)}"

    def _load(self, path: Path) -> None:
        try:
            content = json.loads(path.read_bytes())
        except ValueError:  # What a damaged file held is left for the replays to notice.
            return
        self.retired.update(content["retired"])
        for key, kind, name, state in content["inputs"]:
            if self._study_folder and name.startswith(_STUDY):
                name = str(self._study_folder.resolve() / name.removeprefix(_STUDY))
            read = Input(kind, name)
            if self.states[key].setdefault(read, state) != state:
                self.states[key][read] = _DISPUTED

    def _stored_name(self, read: Input) -> str:
        if self._study_folder and read.is_on_disk:
            for folder in (self._study_folder, self._study_folder.resolve()):
                if Path(read.name).is_relative_to(folder):
                    return _STUDY + Path(read.name).relative_to(folder).as_posix()
        return read.name
