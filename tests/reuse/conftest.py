import pytest

from simstudy.commands import running
from tests.reuse.projects import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def without_replays(monkeypatch):
    """Leaves the keys to notice a change by themselves."""
    monkeypatch.setattr(running, "confirm_stored_fits", lambda *arguments: True)
