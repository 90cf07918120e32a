"""What cannot change a result changes no key."""

import os
import shutil
import subprocess
import sys

import pytest
import yaml

from simstudy.plugins.content import Fingerprints
from simstudy.plugins.keys import libraries
from tests.reuse.projects import REPLICATES, Project, estimator_with
from tests.studies import ROOT, study

PLUGINS = """
import logging, os, tempfile, threading, time
from random import gauss
from scipy.stats import norm
from simstudy import estimator as method

LOG, LOCK = logging.getLogger("mine"), threading.Lock()
START = time.time()
SCRATCH = os.path.join(tempfile.gettempdir(), str(START))

class Mean:
    def of(self, values):
        try:
            return values.mean() if len(values) in {20, "all"} else None
        except ValueError:
            pass

@method(estimand="mean")
def mine(data):
    # A coment.
    with LOCK:
        LOG.debug("fitting in %s", SCRATCH)
        return Mean().of(data.outcome) + norm.cdf(gauss(0, 1))

@method(estimand="mean")
def other(data):
    return 1.0
"""


@pytest.mark.parametrize(
    ("old", "new", "refitted"),
    [
        ("coment.", "comment.\n\n\n", 0),
        ("import logging", '"""My methods."""\n\nimport json\nimport logging', 0),
        ("def mine(data):", 'def mine(data):\n    """The mean."""', 0),
        ("class Mean:", 'class Mean:\n    """The mean."""', 0),
        ("values):", 'values):\n        """The mean."""', 0),
        ("of(data.outcome)", "of(\n            data.outcome,\n        )", 0),
        ("class Mean", "def unused():\n    return 2\n\nclass Mean", 0),
        ("return 1.0", "return 2.0", 1),
    ],
)
def test_edits_that_leave_a_plugin_as_it_is(project, old, new, refitted):
    project.write("study/mine.py", PLUGINS)
    project.study(["mine", "other"])
    project.run()
    project.edit("study/mine.py", old, new)
    assert project.reused() == (2 - refitted) * REPLICATES


def test_a_folder_that_has_moved_and_has_other_line_endings(tmp_path):
    project = Project(tmp_path / "here")
    setup = """
    TEXT = os.path.join(os.path.dirname(__file__), "shift.txt")
    @simstudy.estimator(estimand="mean")
    def given(data, *, file: pathlib.Path):
        return float(file.read_text())
    """
    project.write("study/mine.py", estimator_with("float(pathlib.Path(TEXT).read_text())", setup))
    project.write("study/shift.txt", "1\n")
    project.write("study/rows.csv", "Y\n" + "".join(f"{row**0.5}\n" for row in range(30)))
    estimators = {"mine": "mine", "given": {"use": "given", "file": "shift.txt"}}
    project.study(estimators, {"use": "bootstrap", "data": "rows.csv", "outcome": "Y"})
    project.run()

    moved = Project(project.root.rename(tmp_path / "there"))
    for file in (moved.root / "study").iterdir():
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert moved.reused() == 2 * REPLICATES


def test_a_plugins_own_scratch_files_and_logs(project):
    setup = """
    import subprocess, sys
    def scratch():
        with open(HERE / "log.txt", "a") as log:
            log.write("x")
        write = "import os, sys; open(sys.argv[1], 'w').write(str(os.getpid()))"
        command = [sys.executable, "-SEc", write, HERE / "scratch.txt"]
        subprocess.run(command, env={**os.environ, "QUIET": "1"}, check=True)
        return int((HERE / "scratch.txt").read_text()) * 0
    """
    project.write("study/mine.py", estimator_with("scratch()", setup))
    project.study(["mine"], replicates=3)
    project.run()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_CURRENT_TEST", "another")
        assert project.reused() == 3


def test_libraries_that_a_fit_never_imports(project, monkeypatch):
    project.write("study/mine.py", estimator_with("0"))
    project.study(["mine", "mean"])
    project.run()
    release = libraries.release
    monkeypatch.setattr(
        "simstudy.plugins.keys.inputs.release",
        lambda name: "99" if name in ("torch", "lightgbm", "scikit-learn") else release(name),
    )
    assert project.reused() == 2 * REPLICATES


def python(*arguments, path=None, **variables):
    environment = os.environ | variables | {"PYTHONDONTWRITEBYTECODE": "1"}
    if path:
        environment["PYTHONPATH"] = os.pathsep.join(map(str, path))
    command = [sys.executable, "-P", *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_script_or_a_cell_in_a_new_process(project):
    script = f"""
import dataclasses, sys, attrs, simstudy
ARMS = {{"a", "b", "c", "d"}}

@attrs.frozen
class Scale:
    by: float = 1.0

@dataclasses.dataclass(frozen=True)
class Shift:
    by: float = 0.0

def scaled(scale):
    return lambda data: scale.by * data.outcome.mean() + Shift().by + len(ARMS)

study = {study()!r} | {{"estimators": {{"mine": scaled(Scale())}}}}
simstudy.run(study, sys.argv[1], workers=0, report=False)
"""
    project.write("script.py", script)
    python(project.root / "script.py", project.root / "out", PYTHONHASHSEED="1")
    said = python("-c", "\n\n" + script, project.root / "out", PYTHONHASHSEED="2")
    assert "Reusing 20 of 20 fits." in said


def test_edits_to_simstudy_itself(project):
    copy = project.root / "copy"
    shutil.copytree(ROOT / "simstudy", copy / "simstudy")
    shutil.copytree(ROOT / "plugins/simstudy_plugins", copy / "simstudy_plugins")
    project.write(
        "study.yaml",
        yaml.safe_dump(study(estimators=["ols", "ipw"]), sort_keys=False),
    )

    def after_adding(text, *files):
        for file in files:
            (copy / file).write_text((copy / file).read_text() + text)
        arguments = ["run", project.root / "study.yaml", "--no-report", "--workers", 0]
        return python("-m", "simstudy", *arguments, path=[copy])

    after_adding("")
    shown = [
        "report/page/render.py",
        "report/text_tables.py",
        "results/display.py",
        "commands/run.py",
    ]
    project.edit("copy/simstudy/fit/fitter.py", '"""One cell', '# Why.\n\n"""A cell')
    files = [f"simstudy/{file}" for file in shown] + ["simstudy_plugins/estimators/ols.py"]
    said = after_adding("\nEDITED = True\n", *files)
    assert 'Reusing 20 of 40 fits.\n  refitting for estimator "ols": the code' in said
    said = after_adding("\nEDITED = True\n", "simstudy/fit/fitter.py")
    assert "Reusing 0 of 40 fits.\n  refitting all: the version of simstudy" in said


def test_a_network_counts_by_its_weights():
    import torch

    def key(weight):
        layer = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.constant_(layer.weight, weight)
        return Fingerprints(set()).key(lambda data: layer(data))

    assert key(1.0) == key(1.0) != key(2.0)


def test_a_fitted_generator_depends_on_the_library_that_fitted_it(project, monkeypatch):
    rows = "".join(f"{row**0.5},{row % 7 + row / 9}\n" for row in range(60))
    project.write("study/rows.csv", "X,Y\n" + rows)
    project.write("study/mine.py", "")
    learned = {"use": "autoregressive", "refits": 1, "data": "rows.csv", "outcome": "Y", "steps": 2}
    project.study(["mean"], learned, criteria=[])
    project.run()
    fitted = set((project.root / "out/generators").iterdir())
    release, upgraded = libraries.release, {"lightgbm": "99"}
    monkeypatch.setattr(
        "simstudy.plugins.keys.inputs.release", lambda name: upgraded.get(name) or release(name)
    )
    assert project.reused() == REPLICATES
    assert set((project.root / "out/generators").iterdir()) == fitted

    upgraded["torch"] = "99"
    assert project.reused() == 0
    assert set((project.root / "out/generators").iterdir()) > fitted
