"""Workers that are started before the study has been read."""

import os
import pickle
import sys

import pytest

from simstudy.processes.early import claim_worker, started_early

PROBE = """
import os, sys

class Payload:
    def load(self, folder, watchdog):
        return "state"

class Job:
    def run(self, state):
        print("a plugin spoke")
        return "colorsys" in sys.modules, os.environ.get("SET_BY_A_PLUGIN"), os.getcwd()
"""


@pytest.fixture
def probe(tmp_path, monkeypatch):
    (tmp_path / "early_probe.py").write_text(PROBE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    yield __import__("early_probe")
    del sys.modules["early_probe"]


def answer(probe, log):
    worker = claim_worker(log)
    try:
        return worker.run(pickle.dumps(probe.Payload()), probe.Job())
    finally:
        worker.close()


def test_an_early_worker_has_imported_and_serves_once(probe, tmp_path):
    log = tmp_path / "log"
    with started_early(1, ["colorsys"]):
        assert answer(probe, log)[0]
        assert not answer(probe, log)[0]
    assert log.read_text().count("a plugin spoke") == 2


def test_a_worker_inherits_what_changed_after_its_early_start(probe, tmp_path, monkeypatch):
    with started_early(1, ["colorsys"]):
        monkeypatch.setenv("SET_BY_A_PLUGIN", "yes")
        assert answer(probe, tmp_path / "log")[1] == "yes"
    with started_early(1, ["colorsys"]):
        monkeypatch.chdir(tmp_path)
        assert tmp_path.samefile(answer(probe, tmp_path / "log")[2])


def test_unused_workers_leave_nothing_behind(probe, tmp_path, monkeypatch):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    with pytest.raises(KeyboardInterrupt), started_early(2, ["colorsys"]):
        assert len(list(temporary.iterdir())) == 2
        raise KeyboardInterrupt
    assert not list(temporary.iterdir())
    assert not answer(probe, tmp_path / "log")[0]
