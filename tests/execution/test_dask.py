"""A Dask cluster whose workers are missing, differ from the run's, or run R."""

import platform
import shutil
import threading
import time
from concurrent.futures import Future

import pytest
import yaml

import simstudy
from simstudy.execution import dask
from simstudy.execution.payload import WorkerPayload
from simstudy.execution.versions import require_versions, versions_here
from simstudy.monitor import Monitor
from simstudy.plan.planner import make_plan
from simstudy.plan.resolver import Resolver
from simstudy.spec.load import load_study
from tests.studies import assert_same_rows, run, study


def required_by(estimators):
    plan = make_plan(Resolver(load_study(study(estimators=estimators)), None, Monitor(quiet=True)))
    return set(WorkerPayload.pack(plan, {}, is_remote=True).versions)


def test_workers_are_asked_only_for_what_the_study_uses():
    assert required_by({"ols": "ols", "aipw": "aipw"}) == {"Python", "simstudy", "numpy", "scipy"}
    boosted = {"use": "aipw", "outcome_model": {"use": "lightgbm.LGBMRegressor"}}
    assert "lightgbm" in required_by({"aipw": boosted})


def test_what_differs_on_a_worker_is_named():
    here = versions_here(["pandas"])
    require_versions(here)
    with pytest.raises(simstudy.InputError) as refusal:
        require_versions(here | {"Python": "2.7", "pandas": "0.1", "not-installed": "1.0"})
    message = str(refusal.value)
    assert f"on {platform.node()} has" in message
    assert f"Python {here['Python']}, where the run has 2.7" in message
    assert f"pandas {here['pandas']}, where the run has 0.1" in message
    assert "no not-installed, where the run has 1.0" in message
    assert "numpy" not in message


def test_a_job_that_dask_blames_for_its_workers_ends_is_run_again():
    distributed = pytest.importorskip("distributed")
    from distributed.scheduler import WorkerState

    worker = WorkerState.__new__(WorkerState)
    worker.address = "tcp://127.0.0.1:1"
    future, remote = Future(), Future()
    remote.set_exception(distributed.KilledWorker("job", worker, 3))
    dask._pass_on(future, remote)
    assert future.result().activity is None


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=0,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        silence_logs=50,
    ) as cluster:
        yield cluster


def test_a_wait_for_workers_is_reported_until_one_joins(cluster, monkeypatch):
    notices = []
    monkeypatch.setattr(Monitor, "warn", lambda _, text: notices.append(text))
    monkeypatch.setattr(dask, "_RECOUNT_SECONDS", 0.05)
    monkeypatch.setattr(dask, "_FIRST_NOTICE_SECONDS", 0.1)

    def join_after_two_notices():
        deadline = time.monotonic() + 60
        while len(notices) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        cluster.scale(1)

    threading.Thread(target=join_after_two_notices, daemon=True).start()
    results = run(study(estimators={"ols": "ols"}), scheduler=cluster.scheduler_address)
    assert len(results.estimates) == 20
    assert len(notices) >= 2
    assert all("has no workers" in notice for notice in notices)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="there is no Rscript on the PATH")
def test_r_on_dask(cluster, tmp_path):
    (tmp_path / "mine.R").write_text('source("k.R")\nf <- function(data) k + rnorm(1)\n')
    (tmp_path / "k.R").write_text("k <- 3\n")
    path = tmp_path / "study.yaml"
    spec = study(estimators={"r": "f"}, replicates=6, plugins=["mine.R"])
    path.write_text(yaml.safe_dump(spec, sort_keys=False))
    cluster.scale(1)
    remote = run(path, scheduler=cluster.scheduler_address).estimates
    assert set(remote.status) == {"ok"}
    assert_same_rows(remote, run(path, tmp_path / "local").estimates)
