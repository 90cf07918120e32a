"""Reading changes nothing, and finished results outlast an unfinished run."""

import random
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy.report import files
from simstudy.results import estimates_file, replacement, store
from simstudy.results.cells import cell_segments
from simstudy.results.estimates_reader import EstimatesReader
from simstudy.results.folder import MARK
from tests.studies import ROOT, assert_same_rows, law, run, study

TABLES = ["estimates", "summary", "summary_common", "comparisons", "convergence", "criteria"]


def content(folder):
    return {
        path.relative_to(folder): (path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file()
    }


def shared(folder):
    return {path: x for path, x in content(folder).items() if path.parts[0] not in ("store", MARK)}


def picky(data):
    if data.outcome[0] > 1.5:
        raise ValueError("too large")
    return simstudy.Estimate(data.outcome.mean(), se=0.2)


def worst(rows):
    return np.abs(rows.error).max(), 0.0


def awkward_study(**keys):
    estimators = {"=ols": "ols", "01": picky}
    factors = {"site": ["01", "-x,\n"], "rho": [1.0]}
    metrics = ["bias", "coverage", worst]
    return study(None, estimators, [20, 40], factors=factors, metrics=metrics) | keys


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return run(awkward_study(), tmp_path_factory.mktemp("finished"), report=True)


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "copy", copy_function=shutil.copy)


def interrupt(spec, out, monkeypatch):
    """Run until the first rows are stored."""
    add = store.Store.add

    def add_and_stop(self, segments):
        add(self, segments)
        if segments:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store.Store, "add", add_and_stop)
        run(spec, out)


@pytest.mark.parametrize(
    "left_out",
    [
        [],
        ["store"],
        ["store/parts"],
        ["store/derived"],
        ["store", "manifest.json", ".simstudy"],
        ["estimates.parquet"],
    ],
    ids=str,
)
def test_a_copied_or_trimmed_folder_opens_whole_and_is_not_touched(finished, folder, left_out):
    for path in (folder / name for name in left_out):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    before = content(folder)
    loaded = simstudy.Results.load(folder)
    for name in TABLES:
        got, expected = (getattr(x, name) for x in (loaded, finished))
        by = [column for column in expected if column in ("n", "site", "estimator", "metric")]
        got, expected = (
            x.sort_values(by, kind="stable", ignore_index=True) for x in (got, expected)
        )
        pd.testing.assert_frame_equal(got, expected)
    assert loaded.index.failures == finished.index.failures != []
    assert loaded.index.fits_done == loaded.index.fits_total == 160
    assert loaded.warnings() == finished.warnings()
    assert "coverage" in repr(loaded)
    if "manifest.json" in left_out:
        with pytest.raises(simstudy.InputError, match=r"manifest\.json"):
            loaded.plot("zip")
    else:
        assert loaded.plot("zip").axes
    assert content(folder) == before


@pytest.mark.parametrize("name", ["results", "results_with_failures"])
@pytest.mark.parametrize("has_store", [True, False])
def test_format_1_is_opened_and_not_touched(name, has_store, tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats/1" / name, tmp_path / name)
    if not has_store:
        shutil.rmtree(folder / "store")
    before = content(folder)
    loaded = simstudy.Results.load(folder)
    assert loaded.estimates.equals(pd.read_parquet(folder / "estimates.parquet"))
    stored = pd.read_csv(folder / "summary.csv")
    metrics = loaded.summary[~loaded.summary.metric.isin(loaded.index.diagnostics)]
    np.testing.assert_allclose(metrics.value, stored.value, rtol=1e-12)
    assert len(loaded.index.failures) == (name == "results_with_failures")
    assert content(folder) == before


@pytest.mark.parametrize("left_out", ["store", "store/parts"])
def test_report_keeps_tables_whose_fits_are_gone(finished, folder, left_out):
    shutil.rmtree(folder / left_out)
    (folder / "report.html").unlink()
    rebuilt = simstudy.rebuild(folder)
    assert rebuilt.estimates.equals(finished.estimates)
    assert (folder / "summary.csv").read_bytes() == (finished.folder / "summary.csv").read_bytes()
    assert "too large" in (folder / "report.html").read_text()


def test_a_stopped_first_run_is_read_without_writing(tmp_path, monkeypatch):
    interrupt(study(replicates=5000), tmp_path, monkeypatch)
    before = content(tmp_path)
    loaded = simstudy.Results.load(tmp_path)
    assert 0 < len(loaded.estimates) < 5000
    assert "PARTIAL" in repr(loaded)
    assert content(tmp_path) == before


def test_finished_results_outlast_an_edited_run_that_is_stopped(finished, folder, monkeypatch):
    before, edited = shared(folder), awkward_study(seed=2)
    interrupt(edited, folder, monkeypatch)
    assert shared(folder) == before
    assert simstudy.Results.load(folder).summary.equals(finished.summary)

    partial = simstudy.rebuild(folder, report=False)
    assert partial.index.partial
    assert 0 < partial.index.fits_done < 160
    assert shared(folder) == before

    resumed = run(edited, folder)
    assert_same_rows(resumed.estimates, run(edited).estimates)
    assert simstudy.Results.load(folder).estimates.equals(resumed.estimates)
    assert not partial.folder.exists()
    assert not (folder / "report.html").exists()


def test_finished_results_outlast_a_report_that_fails(folder, monkeypatch):
    before = shared(folder)
    monkeypatch.setattr(files, "rendered_figures", lambda data: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(awkward_study(seed=2), folder, report=True)
    assert shared(folder) == before


@pytest.mark.parametrize("moves", [0, 1, 3, 8])
def test_a_kill_among_the_moves_never_mixes_old_and_new(finished, folder, monkeypatch, moves):
    done, replace = [], Path.replace

    def replace_or_stop(self, target):
        if sys._getframe(1).f_code is replacement._move_into.__code__:
            if len(done) == moves:
                raise KeyboardInterrupt
            done.append(target)
        return replace(self, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_or_stop)
        run(awkward_study(replicates=30), folder)
    loaded = simstudy.Results.load(folder)
    count = 30 if moves else 20
    assert {scenario.replicates for scenario in loaded.manifest.scenarios} == {count}
    assert loaded.estimates.replicate.max() == count
    assert (loaded.summary.used + loaded.summary.failed).max() == count


def test_the_estimates_file_gives_the_stores_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(estimates_file, "_ROW_GROUP_SIZE", 7)
    manifest = run(awkward_study(), tmp_path).manifest
    reader = EstimatesReader(tmp_path / "estimates.parquet")
    fits = store.Store(tmp_path / "store/parts")
    for scenario in manifest.scenarios:
        for estimator in scenario.cells:
            stored = cell_segments(fits, manifest, scenario, estimator)["ate"]
            name = (tuple(scenario.keys.values()), estimator, "ate")
            for most in (3, 10, None):
                read = reader.segment(name, most)
                for column, values in stored.numbers.items():
                    np.testing.assert_array_equal(read.numbers[column], values[:most])


def test_a_metric_cannot_alter_the_rows():
    def in_place(rows):
        rows.estimate.sort()
        rows.error[:] = 0
        rows.estimate[:] += 1
        return rows.estimate[-3]

    def on_a_copy(rows):
        return np.sort(rows.estimate)[-3] + 1

    spec = study(estimators=["ols", "aipw"])
    plain = run(spec | {"metrics": {"top": on_a_copy, "rmse": "rmse"}})
    careless = run(spec | {"metrics": {"top": in_place, "rmse": "rmse"}})
    assert_same_rows(careless.estimates, plain.estimates)
    assert careless.summary.equals(plain.summary)
    assert careless.comparisons.equals(plain.comparisons)


def test_commands_leave_the_global_random_state_alone(tmp_path):
    import torch

    def drawn(n, rng):
        return simstudy.Dataset({"Y": np.random.normal(size=n)}, outcome="Y", truth={"ate": 0})

    def noisy(data):
        return random.random() + float(torch.rand(1)) + data.outcome.mean()

    def next_numbers(call):
        np.random.seed(1)
        np.random.normal()  # Half of a pair, so that the other half is part of the state.
        random.seed(1)
        torch.manual_seed(1)
        call()
        return np.random.normal(), np.random.normal(), random.random(), float(torch.rand(1))

    spec = study(drawn, {"noisy": noisy}, replicates=3)
    table = {"use": "bootstrap", "data": simstudy.sample(spec, 20), "outcome": "Y"}
    untouched = next_numbers(lambda: None)
    for call in (
        lambda: run(spec, tmp_path),
        lambda: simstudy.check(spec, workers=0, quiet=True),
        lambda: simstudy.sample(spec, 5),
        lambda: simstudy.replay(tmp_path, study=spec),
        lambda: simstudy.estimate(study(table, {"noisy": noisy})),
    ):
        assert next_numbers(call) == untouched


def test_a_run_with_no_folder_resumes_after_an_interruption(monkeypatch):
    spec = study(law(), replicates=5000, seed=77)
    interrupt(spec, None, monkeypatch)
    added, add = [], store.Store.add
    monkeypatch.setattr(store.Store, "add", lambda self, x: (added.extend(x), add(self, x)))
    assert len(run(spec).estimates) == 5000
    assert 0 < sum(map(len, added)) < 5000
