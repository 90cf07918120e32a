import os

# Tests run side by side, so each keeps to one core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from pathlib import Path

import pytest
from hypothesis import settings

from simstudy.plugins.decorators import DEFINED

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("SIMSTUDY_REFERENCE_DATA", default))
    if not folder.is_dir():
        pytest.skip("the outside data are missing; set SIMSTUDY_REFERENCE_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def reference_values(reference_data):
    folder = reference_data.parent / "reference"
    if not folder.is_dir():
        pytest.skip("there is no folder of reference values beside the outside data")
    return folder


@pytest.fixture(autouse=True)
def _forget_plugins():
    DEFINED.clear()
