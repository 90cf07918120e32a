"""What each released format version stored still opens, with the same numbers."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import simstudy
from simstudy.results.index import DerivedIndex
from tests.studies import cli

VERSIONS = sorted(Path(__file__).parent.glob("[0-9]*"))
GENERATOR_VERSIONS = VERSIONS[:2]


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_stored_results_open_and_are_summarised_again(version, tmp_path):
    folder = shutil.copytree(version / "results", tmp_path / "results")
    stored = {name: pd.read_csv(folder / f"{name}.csv") for name in ("summary", "criteria")}
    estimates = pd.read_parquet(folder / "estimates.parquet")
    for name in ("summary.csv", "criteria.csv", "estimates.parquet"):
        (folder / name).unlink()
    assert cli("report", folder).returncode == 0
    pd.testing.assert_frame_equal(pd.read_parquet(folder / "estimates.parquet"), estimates)
    pd.testing.assert_frame_equal(pd.read_csv(folder / "criteria.csv"), stored["criteria"])
    summary = pd.read_csv(folder / "summary.csv")
    added = set(summary.metric) - set(stored["summary"].metric)
    assert added <= set(estimates.columns)  # They are the diagnostics' means.
    summary = summary[~summary.metric.isin(added)].reset_index(drop=True)
    assert set(summary) - set(stored["summary"]) <= {"truth"}
    pd.testing.assert_frame_equal(summary[stored["summary"].columns], stored["summary"])


@pytest.mark.parametrize("version", VERSIONS[:1], ids=lambda path: path.name)
def test_a_stored_index_is_read_with_its_failures(version):
    index = DerivedIndex.load(version / "results_with_failures")
    assert (index.fits_done, index.fits_total, index.partial) == (20, 20, False)
    assert [(x.estimator, x.status, x.count) for x in index.failures] == [("picky", "error", 2)]


@pytest.mark.parametrize("version", VERSIONS[:1], ids=lambda path: path.name)
def test_stored_results_keep_their_failures_and_the_studys_own_metrics(version, tmp_path):
    stored = version / "results_with_failures"
    folder = shutil.copytree(stored, tmp_path / "results")
    for _ in range(2):  # From the tables of that version, and then from those of this one.
        (folder / "estimates.parquet").unlink()
        results = simstudy.rebuild(folder, report=False)
        assert results.index.failures == DerivedIndex.load(stored).failures
        assert not results.index.warnings
        for name in ("summary", "summary_common"):
            expected, rebuilt = (
                pd.read_csv(path / f"{name}.csv").set_index(["estimator", "metric"]).sort_index()
                for path in (stored, folder)
            )
            assert ("picky", "worst_error") in expected.index
            pd.testing.assert_frame_equal(rebuilt.drop(columns="truth"), expected)
            assert rebuilt.truth.nunique(dropna=False) == 1


@pytest.mark.parametrize("version", GENERATOR_VERSIONS, ids=lambda path: path.name)
@pytest.mark.parametrize("model", ["autoregressive", "causal_vae", "published"])
def test_saved_generators_draw_the_same_rows(version, model):
    spec = {"seed": 1, "generators": {"g": {"use": "saved", "path": str(version / model)}}}
    rows, stored = simstudy.sample(spec, 10), pd.read_csv(version / f"{model}.csv")
    pd.testing.assert_frame_equal(
        rows, stored, check_dtype=False, check_categorical=False, atol=1e-3
    )
