"""What each released format version stored still opens, with the same numbers."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import simstudy
from tests.studies import cli

VERSIONS = sorted(Path(__file__).parent.glob("[0-9]*"))


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_stored_results_open_and_are_summarised_again(version, tmp_path):
    folder = shutil.copytree(version / "results", tmp_path / "results")
    stored = {name: pd.read_csv(folder / f"{name}.csv") for name in ("summary", "criteria")}
    estimates = pd.read_parquet(folder / "estimates.parquet")
    for name in ("summary.csv", "criteria.csv", "estimates.parquet"):
        (folder / name).unlink()
    assert cli("report", folder).returncode == 0
    pd.testing.assert_frame_equal(pd.read_parquet(folder / "estimates.parquet"), estimates)
    for name, table in stored.items():
        pd.testing.assert_frame_equal(pd.read_csv(folder / f"{name}.csv"), table)


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
@pytest.mark.parametrize("model", ["autoregressive", "causal_vae", "published"])
def test_saved_generators_draw_the_same_rows(version, model):
    spec = {"seed": 1, "generators": {"g": {"use": "saved", "path": str(version / model)}}}
    rows, stored = simstudy.sample(spec, 10), pd.read_csv(version / f"{model}.csv")
    pd.testing.assert_frame_equal(
        rows, stored, check_dtype=False, check_categorical=False, atol=1e-3
    )
