"""Long studies on fragile code: nothing is lost, and nothing hangs."""

import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import yaml

import simstudy
from simstudy.results import store
from tests.studies import assert_same_rows, cli, command, law, run, study

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it looks for processes in /proc")

PLUGINS = """
import ctypes, os, signal, sys, time, warnings
from pathlib import Path
import numpy as np
import simstudy

def unlucky(data):
    return data.outcome[0] > 1.5

@simstudy.estimator
def sound(data, *, pause: float = 0.0):
    time.sleep(pause)
    value = data.outcome.mean() + np.random.normal()
    return simstudy.Estimate(value, se=1, diagnostics={"unlucky": unlucky(data)})

@simstudy.estimator
def fragile(data, *, fault: str):
    if not unlucky(data) or Path(__file__).with_name("mended").exists():
        return 1.0
    if fault == "hang":
        ctypes.PyDLL(None).sleep(600)  # In native code, holding the interpreter's lock.
    elif fault == "segfault":
        ctypes.string_at(0)
    elif fault == "exit":
        os._exit(3)
    elif fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "raise":
        raise ValueError(f"bad value {data.outcome[0]}")
    elif fault == "quit":
        sys.exit(0)
    elif fault == "print":
        print("chatter")
        os.write(1, b"chatter")
    elif fault == "warn":
        warnings.warn("careful")
    elif fault == "write":
        data.outcome[:] = 0
    elif fault == "tamper":
        y = data.outcome
        y.flags.writeable = True
        y[:] = data.frame["Y"] = 0
    elif fault == "seed":
        np.random.seed(0)
    nonsense = {"text": "1", "none": None, "nan": np.nan, "se": simstudy.Estimate(1, se=-1)}
    return (nonsense | {"array": simstudy.Estimate(np.ones(2)), "name": {"foo": 1}}).get(fault, 1.0)
"""
STATUSES = {
    "hang": "timeout",
    **dict.fromkeys(["segfault", "exit", "kill"], "crashed"),
    **dict.fromkeys(
        ["raise", "quit", "write", "text", "none", "nan", "se", "array", "name"], "error"
    ),
    **dict.fromkeys(["print", "warn", "tamper", "seed"], "ok"),
}


def written(folder, estimators, **keys):
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_text(PLUGINS)
    spec = study(estimators=estimators, plugins=["mine.py"], **keys)
    (folder / "study.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    return folder / "study.yaml"


def children(pid):
    return [
        int(x)
        for path in Path(f"/proc/{pid}/task").glob("*/children")
        for x in path.read_text().split()
    ]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start(path, out, *more):
    arguments = command("run", path, "--out", out, "--no-report", *more)
    return subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def parts(out):
    return sorted((out / "store/parts").glob("*.parquet"))


def test_each_fault_costs_only_its_own_fit(tmp_path):
    faulty = {fault: {"use": "fragile", "fault": fault} for fault in STATUSES}
    sound = {"sound": "sound", "aipw": "aipw"}
    path = written(tmp_path, faulty | sound, replicates=12, timeout=1.5)
    results = run(path, tmp_path / "out", workers=2)
    rows = results.estimates.set_index("estimator")
    unlucky = (rows.unlucky["sound"] == 1).tolist()
    assert 0 < sum(unlucky) < 12
    for fault, status in STATUSES.items():
        assert rows.status[fault].tolist() == [status if x else "ok" for x in unlucky], fault
    assert "SIGSEGV" in "".join(rows.message["segfault"])
    assert all(
        "in fragile" in "".join(rows.traceback[fault]) for fault in ("hang", "segfault", "raise")
    )
    assert "chatter" in (tmp_path / "out/output.log").read_text()
    groups = {group.estimator: group.count for group in results.index.failures}
    assert groups["raise"] == groups["warn"] == sum(unlucky)
    alone = run(written(tmp_path / "alone", sound, replicates=12)).estimates
    assert_same_rows(results.estimates[results.estimates.estimator.isin(list(sound))], alone)

    replayed = cli(
        "replay", tmp_path / "out", "--estimator", "raise", "--out", tmp_path / "data.csv"
    )
    assert f"replicate={unlucky.index(True) + 1}" in replayed.stdout
    assert (f"ValueError: bad value {pd.read_csv(tmp_path / 'data.csv').Y[0]}") in replayed.stdout
    assert (
        "(Pdb) 'raise'"
        in cli(
            "replay", tmp_path / "out", "--estimator", "raise", "--pdb", input="p fault\nc\n"
        ).stdout
    )
    again = simstudy.replay(tmp_path / "out", estimator="sound", replicate=5).estimates
    assert again.estimate.item() == rows.estimate["sound"].iloc[4]

    (tmp_path / "mended").touch()
    assert run(path, tmp_path / "out").estimates.equals(results.estimates)
    retried = run(path, tmp_path / "out", retry_failed=True).estimates
    was_ok = results.estimates.status == "ok"
    assert (retried.status == "ok").all()
    assert retried.seconds[was_ok].equals(results.estimates.seconds[was_ok])


def test_a_longer_time_limit_reruns_the_fits_that_timed_out(tmp_path):
    slow = {"slow": {"use": "sound", "pause": 0.4}}
    assert set(
        run(written(tmp_path, slow, replicates=2, timeout=0.2), workers=2).estimates.status
    ) == {"timeout"}
    assert set(
        run(written(tmp_path, slow, replicates=2, timeout=30), workers=2).estimates.status
    ) == {"ok"}


def test_an_estimator_that_always_fails_is_reported_before_the_end(capsys):
    def broken(data):
        print(".", end="", file=sys.stderr)
        raise KeyError("x")

    run(study(estimators={"broken": broken}, replicates=3000))
    assert 0 < capsys.readouterr().err.index('estimator "broken" has failed on all') < 1500


def test_killed_at_20_random_moments_a_study_gives_the_undisturbed_rows(tmp_path):
    path = written(
        tmp_path,
        {"aipw": "aipw", "s": {"use": "sound", "pause": 0.002}},
        replicates=3500,
        n=[30, 60],
    )
    out = tmp_path / "out"
    # Frequent parts put more of the kills in the middle of a write.
    launch = (
        "import simstudy.results.store as s, simstudy.cli; "
        "s.FLUSH_SECONDS = 0.02; simstudy.cli.main()"
    )
    rng, killed = random.Random(0), 0
    for _ in range(20):
        arguments = [sys.executable, "-c", launch, "run", path, "--out", out, "--no-report"]
        process, before = subprocess.Popen(arguments, stdout=subprocess.DEVNULL), len(parts(out))
        if rng.random() < 0.7:
            wait_until(lambda: len(parts(out)) > before or process.poll() is not None)  # noqa: B023
        time.sleep(rng.uniform(0, 0.4))
        workers = children(process.pid) if process.poll() is None else []
        process.kill()
        killed += process.wait() == -signal.SIGKILL
        wait_until(lambda: not any(map(is_alive, workers)), 10)  # noqa: B023
    assert killed == 20
    assert parts(out)
    resumed = run(path, out, workers=2).estimates
    path.write_text(path.read_text().replace("0.002", "0"))
    assert_same_rows(resumed, run(path, tmp_path / "undisturbed").estimates)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_its_work_and_holds_its_folder(tmp_path, number):
    path = written(tmp_path, {"s": {"use": "sound", "pause": 0.01}}, replicates=100_000)
    out = tmp_path / "out"
    process = start(path, out)
    try:
        wait_until(lambda: parts(out))
        with pytest.raises(simstudy.InputError, match="another run"):
            run(path, out)
        partial = simstudy.rebuild(out, report=False)
        assert "PARTIAL" in repr(partial)
        assert pd.read_csv(out / "summary.csv").partial.all()
        workers = children(process.pid)
        process.send_signal(number)
        assert process.wait(20) == 1
    finally:
        process.kill()
    assert workers
    assert not any(map(is_alive, workers))
    assert len(simstudy.Results.load(out).estimates) >= len(partial.estimates) > 0


def test_a_full_disk_loses_nothing_that_was_stored(tmp_path):
    path, out = written(tmp_path, {"aipw": "aipw"}, replicates=50), tmp_path / "out"
    first = run(path, out).estimates

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_100_000, 1_100_000))

    failed = cli("run", path, "--out", out, "--replicates", 60_000, "--no-report", preexec_fn=limit)
    assert (failed.returncode, "Traceback" in failed.stderr) == (1, False), failed.stderr
    assert not list(out.rglob("*.draft"))
    assert run(path, out).estimates.equals(first)


def test_a_damaged_part_is_named_and_computed_again(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(store, "FLUSH_SECONDS", 0)
    before = run(study(replicates=300), tmp_path).estimates
    content = bytearray((part := parts(tmp_path)[-1]).read_bytes())
    content[100] ^= 1
    part.write_bytes(content)
    after = run(study(replicates=300), tmp_path).estimates
    assert part.name in capsys.readouterr().err
    assert_same_rows(after, before)
    assert 0 < (after.seconds == before.seconds).sum() < 300


@pytest.mark.parametrize("name", ["summary.csv", "manifest.json"])
def test_a_folder_that_is_not_ours_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(simstudy.InputError, match="simstudy"):
        run(study(), tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_editing_a_data_file_reruns_only_its_generator(tmp_path):
    frame, path = simstudy.sample(study(), 60), tmp_path / "data.csv"
    spec = study()
    spec["generators"]["table"] = {
        "use": "bootstrap",
        "data": str(path),
        "treatment": "A",
        "outcome": "Y",
    }
    frame.to_csv(path, index=False)
    before = run(spec, tmp_path / "out").estimates
    frame.assign(Y=frame.Y + frame.A).to_csv(path, index=False)
    after = run(spec, tmp_path / "out").estimates
    assert set(after.generator[after.seconds != before.seconds]) == {"table"}
    assert (after.estimate - before.estimate).tolist() == pytest.approx([0] * 20 + [1] * 20)


def test_dask_workers_need_no_files_and_one_may_die(tmp_path):
    distributed = pytest.importorskip("distributed")
    home = tmp_path / "home"
    estimators = {
        "aipw": "aipw",
        "s": {"use": "sound", "pause": 0.01},
        "f": {"use": "filed", "file": "number.txt"},
    }
    path = written(home, estimators, replicates=250)
    (home / "mine.py").write_text(
        PLUGINS
        + (
            "\n@simstudy.estimator\ndef filed(data, *, file: Path):\n    import beside\n "
            "   return beside.K * float(file.read_text())\n"
        )
    )
    (home / "beside.py").write_text("K = 2")
    (home / "number.txt").write_text("4")
    simstudy.sample(study(), 100).to_csv(home / "data.csv", index=False)
    spec = yaml.safe_load(path.read_text()) | {"criteria": ["marginals"]}
    learned = {
        "use": "autoregressive",
        "refits": 1,
        "data": "data.csv",
        "treatment": "A",
        "outcome": "Y",
        "steps": 10,
    }
    path.write_text(
        yaml.safe_dump(spec | {"generators": {"law": law(), "learned": learned}}, sort_keys=False)
    )
    local = run(path, tmp_path / "local", workers=2)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        distributed.LocalCluster(**options, silence_logs=50) as cluster,
        distributed.Client(cluster) as client,
    ):
        pids, out = list(client.run(os.getpid).values()), tmp_path / "out"
        process = start(path, out, "--scheduler", cluster.scheduler_address)
        wait_until(lambda: children(pids[0]))
        home.rename(tmp_path / "gone")
        time.sleep(1.5)
        sandboxes = children(pids[0])
        assert process.poll() is None
        os.kill(pids[0], signal.SIGKILL)
        assert process.wait(120) == 0
        assert not any(map(is_alive, [*sandboxes, *children(pids[1])]))
        crashing = written(
            tmp_path / "c", {"f": {"use": "fragile", "fault": "segfault"}}, replicates=8
        )
        assert set(run(crashing, scheduler=client).estimates.status) == {"ok", "crashed"}
    assert_same_rows(simstudy.Results.load(out).estimates, local.estimates)
