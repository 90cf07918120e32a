"""What Windows, macOS, containers and notebooks do otherwise, acted out with mocks."""

import builtins
import os
import sys
import types
from pathlib import Path

import numpy as np
import pytest
import yaml
from threadpoolctl import threadpool_info, threadpool_limits

import simstudy
from simstudy import cores
from simstudy.monitor import Monitor
from simstudy.plugins.keys.hashes import files_in
from simstudy.processes.watchdog import WorkerExit
from simstudy.results import replacement, stored_tables
from simstudy_plugins.criteria.boosted_classifier import boosted_classifier
from tests.studies import assert_same_rows, cli, run, study


@pytest.mark.parametrize("out", ["~/sims", "run-11:30"])
def test_any_name_serves_for_the_results(out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    first = run(study(), out)
    assert (Path(out).expanduser() / "summary.csv").exists()
    assert not Path("~").exists()
    assert_same_rows(first.estimates, run(study(), out).estimates)
    assert_same_rows(first.estimates, simstudy.Results.load(out).estimates)
    simstudy.prune(out)


def test_what_finder_and_explorer_leave_is_ignored(tmp_path):
    for name in (".DS_Store", "Thumbs.db", "._summary.csv", "~$summary.xlsx"):
        (tmp_path / name).write_bytes(b"\0\5\26\7")
    assert files_in(tmp_path) == []
    assert len(run(study(), tmp_path).estimates) == 20


def test_line_endings_change_no_key(tmp_path):
    table = simstudy.sample(study(), 50).to_csv(index=False, lineterminator="\n")
    plugin = "import simstudy\n@simstudy.estimator\ndef mine(data):\n    return data.outcome[0]\n"
    generator = {"use": "bootstrap", "data": "data.csv", "treatment": "A", "outcome": "Y"}
    spec = yaml.safe_dump(study(generator, ["mine"], plugins=["mine.py"], criteria=[]))
    keys = []
    for ending in ("\n", "\r\n"):
        for name, text in {"data.csv": table, "mine.py": plugin, "study.yaml": spec}.items():
            (tmp_path / name).write_text(text, newline=ending)
        keys.append(run(tmp_path / "study.yaml").manifest.scenarios[0].cells)
    assert keys[0] == keys[1]


@pytest.fixture
def held(monkeypatch):
    """File names, each with how many more times Windows will refuse to move or delete it."""
    refusals = {}

    def guarded(action):
        def act(*paths, **options):
            for name in {Path(path).name for path in paths}:
                if refusals.get(name, 0) > 0:
                    refusals[name] -= 1
                    raise PermissionError(13, "used by another process")
            return action(*paths, **options)

        return act

    monkeypatch.setattr(os, "replace", guarded(os.replace))
    monkeypatch.setattr(Path, "unlink", guarded(Path.unlink))
    monkeypatch.setattr(replacement, "_POLL_SECONDS", 0)
    return refusals


def test_a_table_that_excel_holds_is_waited_for_and_nothing_is_lost(
    held, tmp_path, monkeypatch, capsys
):
    run(study(replicates=10), tmp_path)
    original = replacement._is_held
    looks = iter([True, True])
    monkeypatch.setattr(
        replacement, "_is_held", lambda path: path.name == "summary.csv" and next(looks, False)
    )
    assert len(run(study(replicates=20), tmp_path).estimates) == 20
    assert capsys.readouterr().err.count("summary.csv is open in another program") == 1

    def refusing(path):
        held["summary.csv"] = 1
        return original(path)

    monkeypatch.setattr(replacement, "_is_held", refusing)
    monkeypatch.setattr(replacement, "_PATIENCE_SECONDS", 0)
    with pytest.raises(PermissionError, match=r"summary\.csv is open.*Every fit is stored"):
        run(study(replicates=30), tmp_path)
    assert len(simstudy.Results.load(tmp_path).estimates) == 20


def test_a_log_that_is_held_stops_nothing(held, tmp_path):
    run(study(), tmp_path)
    (tmp_path / "output.log").touch()
    held["output.log"] = 1
    assert len(run(study(), tmp_path).estimates) == 20
    assert held["output.log"] == 0


def test_results_hold_no_file_of_the_folder_open_on_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_tables, "_MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(stored_tables, "_OPEN_FILES_CAN_BE_REPLACED", False)
    results = run(study(), tmp_path)
    (tmp_path / "estimates.parquet").write_bytes(b"")  # An open file would see this.
    assert len(results.estimates) == 20


def test_a_crash_on_windows_is_named():
    assert "crashed with the code 0xC0000005" in WorkerExit(3221225477, None, "").cause(None)


@pytest.mark.skipif(sys.platform != "linux", reason="quotas are Linux's")
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({}, 64),
    ],
)
def test_a_containers_quota_limits_the_workers(files, expected, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert cores.core_count() == expected


def test_a_notebook_gets_a_bar_without_widgets(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    monkeypatch.setattr("simstudy.monitor._NOTEBOOK_SECONDS", -1)
    with Monitor().bar("fitting") as show:
        show(0.5)
    _, half, whole = capsys.readouterr().out.split("\r")
    assert half.count("█") == half.count("░")
    assert "100% done" in whole


def test_without_openmp_boosting_runs_and_lightgbm_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text("raise OSError('Library not loaded: libomp.dylib')")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    trees = {"use": "aipw", "propensity_model": {"use": "boosting", "start": "mean"}}
    rows = run(study(estimators={"trees": trees}, replicates=2), workers=1).estimates
    assert (rows.status == "ok").all()

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    with pytest.raises(ImportError, match="brew install libomp"):
        boosted_classifier(np.eye(2), np.arange(2.0), trees=1)


def test_pytorch_is_seeded_on_the_call_that_imports_it():
    def noise(data):
        return builtins.__import__("torch").rand(1).item()

    import torch  # noqa: F401  (so that here it is seeded in the ordinary way)

    spec = study(estimators={"noise": noise}, replicates=2)
    assert_same_rows(run(spec).estimates, run(spec, workers=1).estimates)


def test_the_version_is_shown():
    assert cli("--version").stdout.startswith("simstudy 0.")


def test_fits_in_this_process_take_one_blas_thread_and_give_the_others_back():
    def blas_threads():
        return max(x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas")

    def counting(data):
        return blas_threads()

    with threadpool_limits(2, user_api="blas"):
        results = run(study(estimators={"counting": counting}, replicates=2))
        assert blas_threads() == 2
    assert results.estimates.estimate.tolist() == [1, 1]
