"""What a plugin reads besides its code and its options."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal, NamedTuple

from simstudy.plugins.keys.hashes import digest, file_digest, module_digest
from simstudy.plugins.keys.libraries import release

#: The state of a file that is not there, or cannot be read.
ABSENT = "absent"


class Input(NamedTuple):
    """A file or module by its path, or an environment variable or library by its name."""

    kind: Literal["file", "module", "environment variable", "library"]
    name: str

    @property
    def is_on_disk(self) -> bool:
        """Whether its name is a path."""
        return self.kind in ("file", "module")

    def state(self) -> str:
        """A text that changes whenever the input does. A variable's value may be a secret."""
        if self.kind == "library":
            return release(self.name)
        if self.kind == "environment variable":
            return digest(os.environ.get(self.name))
        try:
            path = Path(self.name)
            return module_digest(path) if self.kind == "module" else file_digest(path)
        except (OSError, SyntaxError, ValueError):
            return ABSENT
