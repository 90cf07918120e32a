"""A user's study folder and library, which a test edits and runs again."""

import contextlib
import importlib
import io
import re
import sys
import textwrap
from pathlib import Path
from unittest import mock

import yaml

from tests.studies import assert_same_rows, law, run, study

REPLICATES = 6
NORMAL = law({"Y": "normal(0, 1)"})


class Project:
    """`study/` holds the study and `mine.py`, and `library/` is on the path, as if editable."""

    def __init__(self, root):
        self.root = Path(root)
        self.said = ""
        self._fresh_folders = 0

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))

    def edit(self, name, old, new):
        path = self.root / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def study(self, estimators, generator=NORMAL, **keys):
        keys = {"n": 20, "replicates": REPLICATES, "metrics": ["bias"]} | keys
        spec = study(generator, estimators, plugins=["mine.py"], **keys)
        self.write("study/study.yaml", yaml.safe_dump(spec, sort_keys=False))

    def run(self, out="out", **options):
        with self.new_session(), contextlib.redirect_stdout(io.StringIO()) as said:
            results = run(self.root / "study/study.yaml", self.root / out, quiet=False, **options)
        self.said = said.getvalue()
        return results

    def reused(self, **options):
        """Run again, and give the number of fits that the run says it reused."""
        self.run(**options)
        return int(re.search(r"Reusing (\d+) of", self.said)[1])

    def assert_resumes_as_fresh(self, **options):
        self._fresh_folders += 1
        fresh = self.run(f"fresh{self._fresh_folders}").estimates
        resumed = self.run(**options).estimates
        assert set(resumed.status) == {"ok"}, set(resumed.message)
        assert_same_rows(resumed, fresh)

    @contextlib.contextmanager
    def new_session(self):
        """As in a new process, the library is imported afresh."""
        importlib.invalidate_caches()
        with (
            mock.patch.object(sys, "path", [str(self.root / "library"), *sys.path]),
            mock.patch.object(sys, "dont_write_bytecode", True),
        ):
            try:
                yield
            finally:
                for name, module in list(sys.modules.items()):
                    if str(self.root / "library") in str(vars(module).get("__file__")):
                        del sys.modules[name]


def estimator_with(shift, setup=""):
    """A plugin file whose estimator `mine` adds an expression to the mean."""
    return f"""
import importlib, os, pathlib, simstudy
HERE = pathlib.Path(__file__).parent
{textwrap.dedent(setup)}

@simstudy.estimator(estimand="mean")
def mine(data):
    return data.outcome.mean() + {shift}
"""
