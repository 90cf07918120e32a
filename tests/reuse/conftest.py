import pytest

from simstudy.commands import run
from tests.reuse.projects import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def without_replays(monkeypatch):
    """Leaves the keys to notice a change by themselves."""
    monkeypatch.setattr(run, "confirm_stored_fits", lambda *arguments: True)
