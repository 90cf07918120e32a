"""The conformance checks, run on every built-in; the schema; hooks; installed packages."""

import json
import os
import shutil
import subprocess
import sys

import jsonschema
import numpy as np
import pytest

import simstudy
from simstudy.commands.json_schema import study_schema
from simstudy.plugins.registry import Registry
from simstudy.spec.yaml_file import read_yaml
from simstudy.testing import check_estimator, check_generator, check_metric
from tests.studies import ROOT, cli, law, run, study

REGISTRY = Registry()
MODEL = {
    "priors": {"b": "normal(0, 5, size=2)"},
    "likelihood": {"Y": "normal(b[0] + b[1] * A, 1)"},
    "estimand": "ate",
}
OPTIONS = dict.fromkeys(["modal", "laplace", "variational", "quadrature", "hmc"], MODEL) | {
    "regression": {"estimand": "ate"},
    "kaplan_meier": {"estimand": "survival_difference(1)"},
    "multiple_imputation": {"analysis": "aipw"},
}
TRIAL = {"A": "randomize(0.5)", "Y": "exponential(rate=exp(A))"}
IN_CLUSTERS = law(TRIAL, cluster={"size": "1 + poisson(4)", "variables": ["A"]})
CENSORED = law(TRIAL, outcome={"time": "Y", "censoring": 2}, estimands={"log_hazard_ratio": 1})
GENERATORS = dict.fromkeys(["mixed_model", "gee"], IN_CLUSTERS)
GENERATORS |= dict.fromkeys(["kaplan_meier", "log_rank", "cox", "weibull"], CENSORED)


def built_in(kind):
    return [name for name in REGISTRY.names(kind) if REGISTRY.find(kind, name).origin == "simstudy"]


@pytest.mark.parametrize("name", built_in("estimator"))
def test_every_built_in_estimator(name):
    check_estimator({"use": name, **OPTIONS.get(name, {})}, GENERATORS.get(name))


@pytest.mark.parametrize("name", built_in("metric"))
def test_every_built_in_metric(name):
    check_metric(name)


@pytest.mark.parametrize("name", built_in("generator"))
def test_every_built_in_generator(name, tmp_path):
    frame = simstudy.sample(study(), 400)
    table = {"data": frame, "treatment": "A", "outcome": "Y"}
    if name == "saved":
        simstudy.save(study({"use": "causal_vae", "preset": "published", **table}), tmp_path)
    stored = table | {"data": frame.assign(r=frame.index // 100), "replicate": "r"}
    check_generator(
        {"use": name}
        | {"parametric": law(), "saved": {"path": tmp_path}, "files": stored}.get(name, table)
    )


def test_the_checks_catch_faults():
    calls = []

    def remembers(data):
        calls.append(1)
        return data.outcome.mean() + len(calls)

    def unseeded(n, rng):
        return simstudy.Dataset({"Y": np.random.default_rng().normal(size=n)})

    with pytest.raises(AssertionError, match="earlier calls"):
        check_estimator(remembers)
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        check_estimator(lambda data: 1 / 0)
    with pytest.raises(AssertionError, match="other than its rng"):
        check_generator(unseeded)
    with pytest.raises(AssertionError, match="spread over studies"):
        check_metric(lambda rows: (rows.error.mean(), rows.error.std()))


def test_the_schema_accepts_every_study_and_rejects_a_misspelt_option():
    validator = jsonschema.Draft7Validator(json.loads(json.dumps(study_schema())))
    validator.check_schema(validator.schema)
    for path in [*ROOT.glob("studies/*.yaml"), ROOT / "simstudy/commands/starter_files/study.yaml"]:
        validator.validate(read_yaml(path)[0])
    assert not validator.is_valid(study(estimators={"a": {"use": "aipw", "fold": 2}}))
    assert not validator.is_valid(
        study(estimators={"a": {"use": "aipw", "outcome_model": {"use": "boosting", "trees": 0}}})
    )


LISTENER = """
import simstudy

@simstudy.hookimpl
def simstudy_study_started(title):
    print("start", title)

@simstudy.hookimpl
def simstudy_study_progressed(done, total):
    print("at", done, total)

@simstudy.hookimpl
def simstudy_study_finished(results):
    print("end", len(results.estimates))
"""


def test_hooks_hear_a_studys_start_progress_and_end(tmp_path, capsys):
    (tmp_path / "listener.py").write_text(LISTENER)
    run(study(title="T", plugins=[tmp_path / "listener.py"]))
    lines = capsys.readouterr().out.splitlines()
    assert [lines[0], *lines[-2:]] == ["start T", "at 20 20", "end 20"]


def test_a_notebooks_functions_run_in_parallel_and_an_edit_is_seen(tmp_path):
    cell = """
import simstudy
from tests.studies import study
@simstudy.estimator
def mine(data):
    return SHIFT
for SHIFT in (1.0, 2.0):
    results = simstudy.run(study(estimators=["mine"]), OUT, workers=2, quiet=True, report=False)
    print(results.estimates.estimate.mean())
"""
    code = f"OUT = {str(tmp_path)!r}\n{cell}"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split() == [
        "1.0",
        "2.0",
    ]


def test_a_broken_installed_plugin_is_named_and_breaks_nothing_else(tmp_path):
    (tmp_path / "broken-1.dist-info").mkdir()
    (tmp_path / "broken-1.dist-info/METADATA").write_text("Name: broken\nVersion: 1\n")
    (tmp_path / "broken-1.dist-info/entry_points.txt").write_text(
        "[simstudy]\nshaky = no_such_module\n"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert '"shaky" is broken' in cli("plugins", env=environment).stdout
    done = cli("check", ROOT / "studies/running_example.yaml", "--workers", 0, env=environment)
    assert (done.returncode, '"shaky" is broken' in done.stderr) == (0, True)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_outside_the_checkout(tmp_path, route):
    def call(*arguments, cwd=tmp_path):
        done = subprocess.run(list(map(str, arguments)), cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    source = tmp_path / "source"
    home = tmp_path / "venv"
    ignored = shutil.ignore_patterns("__pycache__", "*.egg-info", "build")
    for name in ("simstudy", "plugins"):
        shutil.copytree(ROOT / name, source / name, ignore=ignored)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    # The new environment borrows this one's libraries, but not its editable install.
    call(sys.executable, "-m", "venv", "--without-pip", home)
    next(home.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(
        np.__path__[0].removesuffix("numpy")
    )
    pip = [home / "bin/python", "-m", "pip"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if route == "wheel":
        call(*pip, "wheel", *offline, source)
        target = next(tmp_path.glob("*.whl"))
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
            call("git", *arguments, cwd=source)
        target = f"git+{source.as_uri()}"
    call(*pip, "install", "--ignore-installed", *offline, target, source / "plugins/example")
    shutil.rmtree(source)
    assert str(home) in call(
        home / "bin/python", "-c", "import simstudy_plugins as p; print(p.__file__)"
    )
    call(home / "bin/simstudy", "init")
    assert "mine" in call(home / "bin/simstudy", "run")
    assert (tmp_path / "results/study/report.html").exists()
    assert "trimmed_gap (simstudy-example)" in call(home / "bin/simstudy", "plugins")
