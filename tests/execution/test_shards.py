"""Job arrays: shards that share nothing but a folder give the rows of one run."""

import errno
import os
import shutil
import subprocess
import sys
import time

import attrs
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import simstudy
from simstudy.execution.shard import Shard
from simstudy.execution.truth_jobs import TruthJob
from simstudy.interfaces import Fitted
from simstudy.plan.published import publish
from simstudy.results.folder import PARTS
from simstudy.results.manifest import PENDING
from simstudy.results.store import MISSING, Store
from simstudy.tables.atomic import draft_of
from simstudy_plugins.generators.plasmode import Plasmode
from tests.studies import assert_same_rows, command, law, run, study

OLS = {"ols": "ols"}


def written(folder, spec, **files):
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_text(text)
    (folder / "study.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    return folder / "study.yaml"


def parts(out):
    return set((out / PARTS).glob("*.parquet"))


def table(folder, n=150):
    simstudy.sample(study(), n).to_csv(folder / "data.csv", index=False)
    return {"data": str(folder / "data.csv"), "treatment": "A", "outcome": "Y"}


@given(st.sets(st.integers(1, 300), min_size=1, max_size=4), st.integers(1, 40), st.integers(0, 99))
def test_shards_cover_each_replicate_once_and_evenly(looks, count, scenario):
    looks = sorted(looks)
    own = np.array([Shard(i + 1, count).replicates(looks, scenario) for i in range(count)])
    assert (own.sum(axis=0) == 1).all()
    for in_round in np.split(own, looks[:-1], axis=1):
        assert np.ptp(in_round.sum(axis=1)) <= 1


@pytest.mark.parametrize("shard", ["0/10", "11/10", "3", "3/0", "a/b", "-1/3", "", (1, 2, 3), 3])
def test_a_shard_that_makes_no_sense_is_refused(shard, tmp_path):
    with pytest.raises(simstudy.InputError, match="I/N"):
        run(study(), tmp_path / "out", shard=shard)
    assert not (tmp_path / "out").exists()


def test_shards_need_a_folder():
    with pytest.raises(simstudy.InputError, match='give "out"'):
        run(study(), shard="1/2")


def test_a_shard_computes_its_own_part_and_report_and_prune_keep_it(tmp_path):
    spec = study(estimators=OLS, replicates=100)
    done = run(spec, tmp_path, shard=(3, 10))
    assert done.fits == 10
    assert not (tmp_path / "summary.csv").exists()
    assert simstudy.prune(tmp_path).fits == 0
    partial = simstudy.rebuild(tmp_path, report=False)
    assert partial.estimates.replicate.tolist() == list(range(21, 31))
    assert "PARTIAL" in repr(partial)
    assert run(spec, tmp_path, shard="3/10").fits == 0
    assert_same_rows(run(spec, tmp_path).estimates, run(spec).estimates)
    assert run(spec, tmp_path, shard="4/10").fits == 0
    assert not (tmp_path / PENDING).exists()


def test_shards_leave_the_plain_run_no_fit_truth_or_criterion(tmp_path, monkeypatch):
    generators = {
        "law": law(),
        "other": law({"W": "normal(0, 1)", "A": "bernoulli(0.5)", "Y": "normal(A, 1)"}),
        "table": {"use": "plasmode", "holdout": 0.3, **table(tmp_path)},
    }
    spec = study(estimators=OLS, n=[40, 60], replicates=5, generators=generators)
    spec["criteria"] = ["marginals"]
    alone, out = run(spec), tmp_path / "out"
    assert sum(run(spec, out, shard=(i, 3)).fits for i in (3, 1, 2)) == 30
    before, (criterion,) = parts(out), (out / "store" / "criteria").iterdir()
    written_at = criterion.stat().st_mtime_ns
    assert simstudy.rebuild(out, report=False).estimates.truth.notna().all()

    def only_refinements(job, state, compute=TruthJob.run):
        assert all(np.isfinite(truth.tolerance) for truth in job.wanted)
        return compute(job, state)

    monkeypatch.setattr(TruthJob, "run", only_refinements)
    gathered = run(spec, out)
    assert (parts(out), criterion.stat().st_mtime_ns) == (before, written_at)
    assert_same_rows(gathered.estimates, alone.estimates)
    assert gathered.criteria.equals(alone.criteria)
    assert not list((out / "store" / "truths").iterdir())


def test_precision_targets_go_on_in_rounds_and_stop_where_one_run_does(tmp_path):
    targets = {"min": 20, "max": 500, "mcse": {"bias": 0.04}}
    spec = study(estimators=OLS, n=[60, 200], replicates=targets)
    alone = run(spec).estimates
    assert alone.groupby("n").size().nunique() == 2
    passes = []
    while not passes or any(done.unsettled for done in passes[-1]):
        passes.append([run(spec, tmp_path, shard=(i, 3)) for i in (1, 2, 3)])
        assert len(passes) < 10
    assert len(passes) > 2
    assert sum(done.fits for shards in passes for done in shards) == len(alone)
    before = parts(tmp_path)
    assert_same_rows(run(spec, tmp_path).estimates, alone)
    assert parts(tmp_path) == before


def test_the_first_fit_to_be_published_is_everyones(tmp_path):
    first, second = (Fitted({"w": np.array([w])}, {"w": w}) for w in (1.0, 2.0))
    publish(tmp_path / "fit", first)
    adopted = publish(tmp_path / "fit", second)
    assert (adopted.arrays["w"].tolist(), adopted.facts) == ([1.0], {"w": 1.0})
    assert [path.name for path in tmp_path.iterdir()] == ["fit"]


@pytest.fixture
def unsteady(tmp_path, monkeypatch):
    """A study whose generator is fitted otherwise each time, and is the source of another."""
    fit, calls = Plasmode._fit, []

    def another_each_time(self, rows):
        calls.append(None)
        outcome = rows["Y"] + 1000 * len(calls)
        return fit(self, attrs.evolve(rows, columns={**rows.columns, "Y": outcome}))

    monkeypatch.setattr(Plasmode, "_fit", another_each_time)
    monkeypatch.setattr("simstudy_plugins.learners.glm.Glm.flexible", True)  # So that it is stored.
    roles = {"treatment": "A", "outcome": "Y"}
    generators = {
        "fitted": {"use": "plasmode", **table(tmp_path)},
        "drawn": {"use": "bootstrap", "data": {"generator": "fitted", "n": 100}, **roles},
    }

    @simstudy.estimator
    def which_fit(data):
        return round(data.outcome.mean() / 1000)

    return study(estimators={"which": which_fit}, replicates=6, generators=generators)


def test_shards_that_all_fit_the_generator_use_one_fit(unsteady, tmp_path, monkeypatch):
    monkeypatch.setattr("simstudy.plan.resolver.Resolver._stored_fit", lambda *_: None)
    for number in (1, 2):
        run(unsteady, tmp_path / "out", shard=(number, 3))
    assert set(run(unsteady, tmp_path / "out").estimates.estimate) == {1}


def test_rows_of_two_fits_are_never_mixed(unsteady, tmp_path, monkeypatch):
    monkeypatch.setattr("simstudy.commands.running.confirm_stored_fits", lambda *_: True)
    run(unsteady, tmp_path / "out", shard="1/2")
    shutil.rmtree(tmp_path / "out" / "generators")
    run(unsteady, tmp_path / "out", shard="2/2")
    assert run(unsteady, tmp_path / "out").estimates.estimate.tolist() == [2] * 12


def test_shards_that_read_different_inputs_are_not_mixed(tmp_path):
    code = (
        "import simstudy\n@simstudy.estimator\ndef filed(data):\n"
        f"    return float(open({str(tmp_path / 'number.txt')!r}).read())\n"
    )
    spec = study(estimators={"filed": "filed"}, replicates=4, plugins=["mine.py"])
    path = written(tmp_path, spec, mine_py=code, number_txt="1")
    run(path, shard="2/2")
    (tmp_path / "number.txt").write_text("2")
    run(path, shard="1/2")
    assert run(path).estimates.estimate.tolist() == [2] * 4


def test_only_old_drafts_are_deleted_and_never_by_a_shard(tmp_path):
    spec = study(estimators=OLS, replicates=4)
    run(spec, tmp_path, shard="1/2")
    new, old = (draft_of(tmp_path / PARTS / "part") for _ in range(2))
    for draft in (new, old):
        draft.touch()
    os.utime(old, (0, 0))
    run(spec, tmp_path, shard="2/2")
    assert old.exists()
    run(spec, tmp_path)
    assert (new.exists(), old.exists()) == (True, False)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_disk_without_locks_serves(code, tmp_path, monkeypatch, capsys):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    spec = study(estimators=OLS, replicates=4)
    run(spec, tmp_path, replicates=2)
    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    run(spec, tmp_path, shard="2/2")
    assert not capsys.readouterr().err
    assert len(run(spec, tmp_path).estimates) == 4
    assert "has no locks" in capsys.readouterr().err
    assert len(simstudy.rebuild(tmp_path, report=False).estimates) == 4
    assert simstudy.prune(tmp_path).fits == 0


STALLING = """
import os, time
import simstudy

@simstudy.estimator
def stalling(data):
    print("chatter")
    # Listing the variables is not reading one, so that this stays out of the key.
    time.sleep(0.3 * ("STALL" in list(os.environ)))
    return data.outcome.mean() + data.rng.normal()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it kills with SIGKILL")
def test_shards_at_once_with_one_killed_and_one_missing(tmp_path):
    learned = {"use": "autoregressive", "steps": 10, "refits": 2, **table(tmp_path)}
    spec = study(learned, {"s": "stalling"}, replicates=400, plugins=["mine.py"], criteria=[])
    path, out = written(tmp_path, spec, mine_py=STALLING), tmp_path / "out"

    def start(number, **variables):
        words = command("run", path, "--out", out, "--shard", f"{number}/4", "--workers", 1)
        return subprocess.Popen(
            words, env=os.environ | variables, stdout=subprocess.PIPE, text=True
        )

    def has_rows_of_the_second():
        store = Store(out / PARTS)
        cells = {entry.cell for entries in store._footers.values() for entry in entries}
        return any(store.outcomes(cell, 101)[100] != MISSING for cell in cells)

    with start(1) as first, start(2, STALL="1") as killed:
        try:
            assert "Shard 1/4 computed 100 fit(s)" in first.communicate(timeout=200)[0]
            while killed.poll() is None and not has_rows_of_the_second():
                time.sleep(0.2)
            assert killed.poll() is None
        finally:
            killed.kill()
    assert "chatter" in (out / "store" / "logs" / "shard-1-of-4.log").read_text()
    stored = simstudy.rebuild(out, report=False).estimates
    assert 100 < len(stored) < 200
    gathered = run(path, out).estimates
    assert gathered.seconds[: len(stored)].equals(stored.seconds)
    assert len(list((out / "generators").iterdir())) == 2  # The first fit, and the refits.
    assert_same_rows(gathered, run(path, tmp_path / "alone").estimates)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="there is no Rscript on the PATH")
def test_r_in_shards(tmp_path):
    spec = study(estimators={"r": "noisy"}, replicates=6, plugins=["mine.R"])
    path = written(tmp_path, spec, mine_R="noisy <- function(data) mean(data$Y) + rnorm(1)\n")
    assert [run(path, shard=(number, 2)).fits for number in (2, 1)] == [3, 3]
    before = parts(tmp_path / "results" / "study")
    assert_same_rows(run(path).estimates, run(path, tmp_path / "alone").estimates)
    assert parts(tmp_path / "results" / "study") == before
