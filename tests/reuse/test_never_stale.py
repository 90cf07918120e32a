"""Whatever a plugin's results came from, a change to it changes their key."""

import ast
import io
import os
import re
import sys
import tokenize

import pytest

import simstudy
from simstudy.plugins.keys import libraries
from simstudy.plugins.keys.built_in import code_text
from tests.reuse.projects import NORMAL, REPLICATES, estimator_with
from tests.studies import ROOT, run, study

pytestmark = pytest.mark.usefixtures("without_replays")

LIBRARY = """
import dataclasses, functools
import attrs

SHIFT = 100

def plain():
    return SHIFT

@functools.lru_cache
def cached():
    return SHIFT

def _closure(shift):
    return lambda: shift

closed = _closure(SHIFT)
partial = functools.partial(min, SHIFT, 1000)

def by_default(shift=SHIFT):
    return shift

@attrs.frozen
class Model:
    @property
    def shift(self):
        return SHIFT

@dataclasses.dataclass
class Settings:
    shift: int

settings = Settings(SHIFT)
"""
LAZY = """
def lazy():
    from method import core
    return core.plain()
"""


@pytest.mark.parametrize(
    ("setup", "shift"),
    [
        ("import method.core", "method.core.plain()"),
        ("from method.core import SHIFT", "SHIFT"),
        ("from method.core import cached", "cached()"),
        ("from method.core import closed", "closed()"),
        ("from method.core import partial", "partial()"),
        ("from method.core import by_default", "by_default()"),
        ("from method.core import Model", "Model().shift"),
        ("from method.core import settings", "settings.shift"),
        ("from method import core", "getattr(core, 'PLAIN'.lower())()"),
        ("from method.core import plain", "globals()['PLAIN'.lower()]()"),
        ("import method", "getattr(method, 'PLAIN'.lower())()"),
        (LAZY, "lazy()"),
        ("", "importlib.import_module('method.' + 'CORE'.lower()).plain()"),
    ],
)
def test_an_edit_to_an_editable_library(project, setup, shift):
    project.write(
        "library/method/__init__.py", "from .core import plain" if "getattr" in shift else ""
    )
    project.write("library/method/core.py", LIBRARY)
    project.write("study/mine.py", estimator_with(shift, setup))
    project.study(["mine"])
    project.run()
    assert project.reused() == REPLICATES
    project.edit("library/method/core.py", "100", "7")
    project.assert_resumes_as_fresh()


def test_an_edit_to_a_setting_that_the_file_makes(project):
    setup = "import numpy as np\nnp.set_printoptions(precision=8)"
    project.write("study/mine.py", estimator_with("0", setup))
    project.study(["mine"])
    project.run()
    project.edit("study/mine.py", "precision=8", "precision=8, sign='-'")
    assert project.reused() == 0


@pytest.mark.parametrize("workers", [0, 1])
def test_a_file_and_a_variable_that_a_fit_reads(project, monkeypatch, workers):
    shift = "float((HERE / 'shift.txt').read_text()) + float(os.getenv('SHIFT', 0))"
    project.write("study/mine.py", estimator_with(shift))
    project.write("study/shift.txt", "1")
    project.study(["mine", "mean"])
    project.run(workers=workers)

    project.write("study/shift.txt", "2")
    project.assert_resumes_as_fresh()
    assert (
        'Reusing 6 of 12 fits.\n  refitting for estimator "mine": the file shift.txt'
        in project.said
    )

    monkeypatch.setenv("SHIFT", "3")
    project.assert_resumes_as_fresh()
    assert "the environment variable SHIFT changed" in project.said

    monkeypatch.delenv("SHIFT")
    project.write("study/shift.txt", "1")
    assert project.reused() == 2 * REPLICATES
    assert type(os.environ) is os._Environ


def test_a_file_that_a_cached_helper_reads_counts_for_all_its_callers(project):
    setup = """
    import functools

    @functools.cache
    def shift():
        return float((HERE / "shift.txt").read_text())

    @simstudy.estimator(estimand="mean")
    def second(data):
        return shift()
    """
    project.write("study/mine.py", estimator_with("shift()", setup))
    project.write("study/shift.txt", "1")
    project.study(["mine", "second"])
    project.run()
    project.write("study/shift.txt", "2")
    assert project.reused() == 0


def test_a_script_that_a_fit_starts(project):
    shift = "float(subprocess.check_output([sys.executable, '-SE', HERE / 'other.py']))"
    project.write("study/mine.py", estimator_with(shift, "import subprocess, sys"))
    project.write("study/other.py", "print(1)")
    project.study(["mine"], replicates=2)
    project.run()
    project.write("study/other.py", "print(2)")
    assert project.reused() == 0


def test_a_file_that_a_generator_or_a_criterion_reads(project):
    project.write(
        "study/mine.py",
        """
        import pathlib, simstudy
        HERE = pathlib.Path(__file__).parent

        @simstudy.generator
        def shifted(n, rng):
            mean = float((HERE / "mean.txt").read_text())
            return simstudy.Dataset({"Y": rng.normal(mean, size=n)}, outcome="Y")

        @simstudy.criterion
        def stated(train, test, synthetic):
            return float((HERE / "mean.txt").read_text())
        """,
    )
    project.write("study/mean.txt", "1")
    project.write("study/rows.csv", "Y\n" + "".join(f"{row**0.5}\n" for row in range(60)))
    table = {"use": "bootstrap", "data": "rows.csv", "outcome": "Y", "holdout": 0.5}
    project.study(["mean"], generators={"own": "shifted", "table": table}, criteria=["stated"])
    project.run()
    project.write("study/mean.txt", "2")
    project.assert_resumes_as_fresh()
    assert project.run().criteria.value.tolist() == [2]


def test_a_library_under_another_import_name(project, monkeypatch):
    project.write("study/mine.py", estimator_with("yaml.safe_load('1')", "import yaml"))
    project.study(["mine", "mean"])
    project.run()
    release = libraries.release
    upgraded = {"pyyaml": "99"}
    monkeypatch.setattr(
        "simstudy.plugins.keys.inputs.release", lambda x: upgraded.get(x.lower()) or release(x)
    )
    assert project.reused() == REPLICATES
    assert "the library pyyaml changed" in project.said.lower()


@pytest.mark.parametrize("read", ["file.read_text()", "(HERE / 'shift.txt').read_text()"])
def test_a_file_that_is_edited_during_a_run_stops_it(project, read):
    options = ", *, file: pathlib.Path = HERE / 'shift.txt'" if read.startswith("file") else ""
    editor = """
    @simstudy.hookimpl
    def simstudy_study_progressed(done, total):
        if done and (HERE / "edit").exists():
            (HERE / "edit").unlink()
            (HERE / "shift.txt").write_text("2")
    """
    plugin = estimator_with(f"float({read})", editor).replace("mine(data", "mine(data" + options)
    project.write("study/mine.py", plugin)
    project.write("study/shift.txt", "1")
    project.write("study/edit", "")
    project.study(["mine"], replicates=40)
    with pytest.raises(simstudy.InputError, match=r"the file shift\.txt changed during the run"):
        project.run()
    project.write("study/shift.txt", "1")
    project.assert_resumes_as_fresh()


def test_a_file_read_on_import_reaches_the_workers_as_it_was(project):
    setup = """
    SHIFT = float((HERE / "shift.txt").read_text())

    @simstudy.hookimpl
    def simstudy_study_started():
        (HERE / "shift.txt").write_text("200")
    """
    project.write("study/mine.py", estimator_with("SHIFT", setup))
    project.write("study/shift.txt", "100")
    project.study(["mine"])
    assert project.run(workers=1).estimates.estimate.between(98, 102).all()


def test_a_file_that_a_metric_reads(project):
    setup = """
    @simstudy.metric
    def stored(rows):
        return float((HERE / "value.txt").read_text()), 0.0
    """
    project.write("study/mine.py", estimator_with("0", setup))
    project.study(["mine"], metrics=["stored"])
    for value in (1, 2):
        project.write("study/value.txt", str(value))
        assert project.run().summary.query("metric == 'stored'").value.item() == value


def test_workers_see_a_library_as_the_script_has_it(project):
    project.write("library/helpers.py", "SHIFT = 1\ndef shift():\n    return SHIFT\n")
    with project.new_session():
        import helpers

        def mine(data):
            return helpers.shift()

        helpers.SHIFT = 7
        assert set(run(study(NORMAL, {"mine": mine}), workers=1).estimates.estimate) == {7}

        project.edit("library/helpers.py", "return SHIFT", "return -SHIFT")
        with pytest.raises(simstudy.InputError, match=r"helpers\.py has changed since it was"):
            run(study(NORMAL, {"mine": mine}), workers=1)
    assert "helpers" not in sys.modules


@pytest.mark.parametrize("sizes", [[20, 40], [40, 20]])
def test_a_functions_truths_may_depend_on_n(sizes):
    def growing(n, rng):
        truth = {f"m{j}": float(j) for j in range(n // 10)}
        return simstudy.Dataset({"X": rng.normal(size=(n, n // 10))}, truth=truth)

    def means(data):
        return {f"m{j}": mean for j, mean in enumerate(data["X"].mean(axis=0))}

    rows = run(study(growing, {"means": means}, n=sizes, replicates=3)).estimates
    assert set(rows.status) == {"ok"}
    assert rows.groupby("n").truth.apply(set).to_dict() == {20: {0, 1}, 40: {0, 1, 2, 3}}


def test_only_comments_and_docstrings_are_left_out_of_simstudys_own_source():
    def characters(lines):
        return re.findall(r"\S", "".join(lines))

    def as_written(token):
        if tokenize.tok_name[token.type] == "FSTRING_MIDDLE":  # Python 3.12 gives "{{" as "{".
            return token.string.replace("{", "{{").replace("}", "}}")
        return token.string

    for file in [*ROOT.glob("simstudy/**/*.py"), *ROOT.glob("plugins/simstudy_plugins/**/*.py")]:
        text = file.read_text(encoding="utf-8")
        docstring_lines = {
            line
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            if isinstance(node.value.value, str)
            for line in range(node.lineno, node.end_lineno + 1)
        }
        code = [
            as_written(token)
            for token in tokenize.generate_tokens(io.StringIO(text).readline)
            if token.type != tokenize.COMMENT and token.start[0] not in docstring_lines
        ]
        assert characters(code_text(file)) == characters(code), file
