"""One fault costs one row, whichever kind of plugin it is in."""

import importlib
import os
import resource
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import yaml

import simstudy
from simstudy.execution.block_sizes import BlockSizes
from simstudy.execution.jobs import FitJob, WorkerState
from simstudy.execution.tasks import Task
from simstudy.monitor import Monitor
from simstudy.plan.planner import make_plan
from simstudy.plan.resolver import Resolver
from simstudy.plugins.isolation import CallError, Isolation, in_this_process
from simstudy.plugins.keys.reach import Reach
from simstudy.processes import log
from simstudy.processes.watchdog import Watchdog
from simstudy.results.criteria import criterion_records
from simstudy.results.manifest import Manifest
from simstudy.results.migrations import migrated_manifest
from simstudy.spec.load import load_study
from tests.execution.test_resilience import is_alive, start, wait_until
from tests.studies import cli, law, measure, run, study

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it uses /proc and resource limits")

PLUGINS = """
import ctypes, multiprocessing, os, subprocess, sys, time
from pathlib import Path
import attrs
import numpy as np
import simstudy
from simstudy.interfaces import Generator, LawTruth, ReplicateTruth, Sampler, Value
from simstudy.data import Batch, Column, Schema

HERE = Path(__file__).parent
KEPT = []

def commit(fault):
    if (HERE / "mended").exists():
        return
    if fault == "hang":
        time.sleep(600)
    elif fault == "segfault":
        ctypes.string_at(0)
    elif fault == "quit":
        sys.exit(0)
    elif fault == "raise":
        raise ValueError("bad luck")

@simstudy.generator
def fragile(n, rng, *, fault: str, always: bool = False):
    if always:
        commit(fault)
    y = rng.normal(size=n)
    a = np.arange(n) % 2
    if y[0] in [float.fromhex(x) for x in (HERE / "unlucky").read_text().split()]:
        commit(fault)
    latent = {"propensity": np.full(n, 0.5)}
    return simstudy.Dataset({"A": a, "Y": y}, treatment="A", outcome="Y", latent=latent)

@simstudy.estimator
def first(data):
    return data.outcome[0]

@simstudy.metric
def faulty(rows, *, fault: str):
    if rows.estimate[0] > 50:
        commit(fault)
    return 1.0, 0.0

@simstudy.metric
def leisurely(rows):
    time.sleep(0.004)
    return rows.estimate.mean()

@simstudy.criterion
def shaky(train, test, synthetic, *, fault: str):
    commit(fault)
    return {"failed_rows": 1.0}

class Normal(Sampler):
    schema = Schema({"Y": Column()}, {"outcome": "Y", "covariates": ()})

    def draw(self, n, streams, purpose="data"):
        y = np.array([rng.normal(size=n) for rng in streams.child(purpose).generators()])
        return [Batch(self.schema, {"Y": y}, streams)]

    def truths(self):
        def of_law(fault):
            return LawTruth(lambda tolerance: commit(fault) or Value(0.0))

        def of_replicate(batch):
            commit("raise" if 3 in batch.streams.replicates else "none")
            return Value(0.0)

        truths = {x: of_law(x) for x in ("hang", "segfault", "quit", "raise", "none")}
        return truths | {"varying": ReplicateTruth(of_replicate)}

@simstudy.generator
@attrs.frozen
class Truthful(Generator):
    fault: str = "none"

    def prepare(self, context):
        commit(self.fault)
        return Normal()

@simstudy.estimator
def leaky(data):
    KEPT.append(np.empty(12_000_000))
    return 1.0

@simstudy.estimator
def chatty(data):
    print("iteration " * 10_000)
    subprocess.run(["echo", "from a child"], check=True)
    return 1.0

@simstudy.estimator
def parent(data):
    child = subprocess.Popen(["sleep", "60"])
    (HERE / "draft").write_text(str(child.pid))
    (HERE / "draft").rename(HERE / "pid")
    child.wait()

def doubled(x):
    import beside
    return beside.K * x * (HERE / "mine.py").exists()

@simstudy.estimator
def parallel(data, *, how: str):
    if how == "joblib":
        import joblib
        return joblib.Parallel(n_jobs=2)([joblib.delayed(doubled)(4.0)])[0]
    with multiprocessing.get_context(how).Pool(1) as pool:
        return pool.apply(doubled, [4.0])

@simstudy.estimator
def sleepy(data, *, pause: float):
    time.sleep(pause)
    return 1.0
"""
FAULTS = {"hang": "took over", "segfault": "SIGSEGV", "quit": "SystemExit", "raise": "bad luck"}
NORMAL = law({"Y": "normal(0, 1)"})


def written(folder, generator, estimators, **keys):
    (folder / "mine.py").write_text(PLUGINS)
    (folder / "beside.py").write_text("K = 2")
    (folder / "unlucky").touch()
    keys = {"plugins": ["mine.py"], "metrics": ["bias"], "criteria": [], **keys}
    spec = study(generator, estimators, **keys)
    (folder / "study.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    return folder / "study.yaml"


def test_a_rare_impossible_draw_costs_its_replicate_alone():
    def rows_with(probability):
        variables = {"W": "normal(0, 1)", "A": f"bernoulli({probability})", "Y": "normal(W, 1)"}
        generator = {"use": "parametric", "variables": variables, "outcome": "Y"}
        widest = {"w": lambda data: np.abs(data["W"]).max()}
        return run(study(generator, widest, n=200, replicates=500)).estimates

    rows, possible = rows_with("0.5 + W / 8"), rows_with("0.5")
    is_impossible = possible.estimate > 4
    assert is_impossible.any()
    assert (rows.status == "error").equals(is_impossible)
    assert rows.estimate[~is_impossible].equals(possible.estimate[~is_impossible])
    assert rows.message[is_impossible].str.contains("generator failed.*bernoulli").all()


def test_a_rare_impossible_draw_leaves_an_integrated_truth_unknown(capsys):
    variables = {"W": "normal(0, 1)", "A": "bernoulli(0.5)", "Y": "bernoulli(0.5 + A * W / 7.5)"}
    generator = {"use": "parametric", "variables": variables, "treatment": "A", "outcome": "Y"}
    rows = run(study(generator, ["difference_in_means"])).estimates
    assert (rows.status == "ok").mean() > 0.8
    assert rows.truth.isna().all()
    assert 'the truth of "ate" under generator "law" is unknown' in capsys.readouterr().err


def test_a_law_that_is_nearly_always_impossible_is_refused_with_its_place():
    variables = {"W": "normal(0, 1)", "Y": "bernoulli(0.5 + W / 8)"}
    with pytest.raises(simstudy.InputError, match=r"generators\.law\.variables\.Y: .*bernoulli"):
        run(
            study(
                {"use": "parametric", "variables": variables}, {"one": lambda data: 1.0}, n=60_000
            )
        )


@pytest.mark.parametrize(
    ("fault", "status"), [("hang", "timeout"), ("segfault", "crashed"), ("quit", "error")]
)
def test_a_generators_fault_costs_its_replicate_even_the_first(tmp_path, fault, status):
    generator = {"use": "fragile", "fault": fault}
    path = written(tmp_path, generator, ["first", "mean"], replicates=8, timeout=0.5)
    with in_this_process(True):
        sound = run(path, tmp_path / "sound").estimates
    (tmp_path / "unlucky").write_text(sound.estimate[0].hex())
    rows = run(path, workers=1).estimates
    is_unlucky = rows.replicate == 1
    assert set(rows.status[is_unlucky]) == {status}
    assert rows.message[is_unlucky].str.contains(f"generator failed.*{FAULTS[fault]}").all()
    assert rows.estimate[~is_unlucky].equals(sound.estimate[~is_unlucky])


@pytest.mark.parametrize("fault", ["quit", "segfault"])
def test_a_generator_that_never_succeeds_is_refused(tmp_path, fault):
    path = written(tmp_path, {"use": "fragile", "fault": fault, "always": True}, ["first"])
    with pytest.raises(simstudy.InputError, match=rf"study\.yaml:\d+: .*first .*{FAULTS[fault]}"):
        run(path, workers=1)


def test_a_generator_that_exits_while_it_is_prepared_is_refused(tmp_path):
    with pytest.raises(simstudy.InputError, match=r"study\.yaml:\d+: .*exits while"):
        run(written(tmp_path, {"use": "Truthful", "fault": "quit"}, ["first"]))


def test_a_truths_fault_costs_that_truth_until_the_next_run(tmp_path, capsys):
    names = [*FAULTS, "none", "varying"]
    estimators = {name: {"use": "first", "estimand": name} for name in names}
    path = written(tmp_path, "Truthful", estimators, replicates=5, timeout=0.5)
    rows = run(path, workers=1).estimates
    assert set(rows.estimand[rows.truth == 0]) == {"none", "varying"}
    failed = rows[rows.status != "ok"]
    assert failed[["estimand", "replicate"]].to_numpy().tolist() == [["varying", 3]]
    warnings = capsys.readouterr().err.splitlines()
    for fault, cause in FAULTS.items():
        assert sum(f'truth of "{fault}"' in line and cause in line for line in warnings) == 1
    (tmp_path / "mended").touch()
    assert (run(path, retry_failed=True).estimates.truth == 0).all()


def test_a_metrics_fault_costs_its_own_value(tmp_path):
    metrics = {fault: {"use": "faulty", "fault": fault} for fault in FAULTS}
    metrics |= {"leisurely": "leisurely", "empirical_se": "empirical_se"}
    generator = law({"Y": "normal(centre, 1)"})
    keys = {"metrics": metrics, "factors": {"centre": [100, 0]}, "timeout": 0.5}
    results = run(written(tmp_path, generator, ["mean"], **keys), workers=1)
    summary = results.summary
    empty = summary[summary.value.isna()]
    assert list(zip(empty.centre, empty.metric)) == [(100, fault) for fault in FAULTS]
    for warning, (fault, cause) in zip(results.index.warnings, FAULTS.items(), strict=True):
        assert f'"{fault}"' in warning
        assert cause in warning
    # Its bootstrap as a whole outlasts the time limit, but no one call does.
    assert measure(results, "leisurely", centre=100).value == pytest.approx(100, abs=0.2)


def test_an_isolated_metric_sees_what_a_script_has_set_in_its_module(tmp_path, monkeypatch):
    code = "SHIFT = 0\n\ndef shift(rows):\n    return SHIFT, 0\n"
    (tmp_path / "shifted_metric.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("shifted_metric")
    module.SHIFT = 7
    results = run(study(metrics={"shift": module.shift}), workers=1)
    assert measure(results, "shift").value == 7


def test_a_metric_that_crashes_does_not_end_a_run_with_a_precision_target(tmp_path):
    keys = {
        "metrics": {"own": {"use": "faulty", "fault": "segfault"}},
        "replicates": {"min": 10, "max": 100, "mcse": {"own": 0.1}},
    }
    results = run(written(tmp_path, law({"Y": "normal(100, 1)"}), ["mean"], **keys), workers=1)
    assert len(results.estimates) == 10
    assert "SIGSEGV" in results.index.warnings[0]


def test_a_criterion_that_fails_is_recorded_as_such_and_retried(tmp_path):
    simstudy.sample(study(), 100).to_csv(tmp_path / "data.csv", index=False)
    generator = {
        "use": "autoregressive",
        "refits": 1,
        "data": "data.csv",
        "outcome": "Y",
        "steps": 2,
    }
    criteria = {fault: {"use": "shaky", "fault": fault} for fault in [*FAULTS, "none"]}
    path = written(tmp_path, generator, ["mean"], replicates=2, criteria=criteria, timeout=1)
    results = run(path, workers=1)
    rows = results.criteria.set_index("criterion")
    for fault, cause in FAULTS.items():
        assert cause in rows.failure[fault]
    assert rows.value.dropna().to_dict() == {"none": 1}
    assert "segfault could not be computed for law" in repr(results)
    assert not any(line.endswith("differs") for line in repr(results).splitlines())

    (tmp_path / "mended").touch()
    assert run(path).criteria.equals(results.criteria)
    retried = run(path, retry_failed=True).criteria
    assert "failure" not in retried
    assert retried.value.tolist() == [1] * 5


def test_a_failed_criterion_of_format_1_keeps_its_cause():
    def stored(statistic):
        finding = {"statistic": statistic, "value": float("nan")}
        labels = {"generator": "g", "setting": "", "criterion": "c"}
        return labels | {"size": 9, "findings": [finding], "panels": []}

    fields = {"overlap": [], "criteria": [stored("failed: no rows"), stored("failed_share")]}
    manifest = Manifest("", [], {}, **migrated_manifest(fields, 1))
    failed, sound = criterion_records(manifest)
    assert (failed.failure, failed.findings) == ("no rows", [])
    assert (sound.failure, sound.findings[0].statistic) == ("", "failed_share")


def seeded(n, rng):
    np.random.seed(7)
    return {"Y": np.random.normal(size=n)}


def seeded_with_binary_outcome(n, rng):
    rng = np.random.default_rng(7)
    return {"W": rng.normal(size=n).round(1), "Y": rng.integers(2, size=n)}


def coin(n, rng):
    return {"Y": rng.choice([0.25, 0.5, 0.75], size=3)}


def bootstrap(n, rng):
    return {"Y": rng.choice([0.137, 1.529, -2.718], size=3)}


def fixed_design_with_no_event(n, rng):
    return {"W": np.linspace(0, 1, n), "Y": rng.random(n) < 1e-9}


def one_of_two_tables(n, rng):
    return {"Y": np.random.default_rng(rng.integers(2)).normal(size=n)}


def study_of(columns, **keys):
    @simstudy.generator
    def generator(n, rng):
        return simstudy.Dataset(columns(n, rng), outcome="Y")

    return study(generator, ["mean"], n=20, **keys)


@pytest.mark.parametrize("columns", [seeded, seeded_with_binary_outcome])
def test_a_generator_that_seeds_itself_stops_the_study_every_time(tmp_path, columns):
    with in_this_process(True):
        for _ in range(2):
            with pytest.raises(simstudy.InputError, match=r"generators\.law: .*seeding itself"):
                run(study_of(columns, replicates=2), tmp_path)
        with pytest.raises(simstudy.InputError, match="seeding itself"):
            simstudy.check(study_of(columns), workers=0, quiet=True)


@pytest.mark.parametrize(
    "columns", [coin, bootstrap, fixed_design_with_no_event, one_of_two_tables]
)
def test_an_honest_generator_may_repeat_its_data(columns):
    with in_this_process(True):
        rows = run(study_of(columns, replicates=100)).estimates
    assert len(rows) == 100
    assert rows.estimate.duplicated().any()


def test_a_leak_under_a_memory_limit_costs_no_fit(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2_500_000_000, 2_500_000_000))

    path = written(tmp_path, NORMAL, ["leaky"], replicates=34)
    done = cli("run", path, "--no-report", "--workers", 1, preexec_fn=limit)
    assert done.returncode == 0, done.stderr
    rows = simstudy.Results.load(tmp_path / "results/study").estimates
    assert rows.status.tolist() == ["ok"] * 34


def test_a_log_that_cannot_grow_costs_no_fit(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_100_000, 1_100_000))

    path = written(tmp_path, NORMAL, ["chatty"], replicates=20)
    cli("run", path, "--no-report", "--workers", 1, preexec_fn=limit)
    rows = simstudy.Results.load(tmp_path / "results/study").estimates
    assert rows.status.tolist() == ["ok"] * 20
    assert (tmp_path / "results/study/output.log").stat().st_size == 1_100_000


def test_a_log_stops_at_its_limit_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "MOST_LOG_BYTES", 100_000)
    (tmp_path / "output").write_text("x" * 1_000_000)
    log.copy_to_log((tmp_path / "output").open("rb"), tmp_path / "log")
    text = (tmp_path / "log").read_text()
    assert len(text) < 300_000
    assert text.count("The log is full") == 1


def test_a_plugins_child_ends_with_a_run_that_is_killed(tmp_path):
    process = start(written(tmp_path, NORMAL, ["parent"], replicates=1), tmp_path / "out")
    try:
        wait_until((tmp_path / "pid").exists)
    finally:
        process.kill()
        process.wait()
    wait_until(lambda: not is_alive(int((tmp_path / "pid").read_text())), 10)


def test_a_plugin_may_give_its_own_functions_to_other_processes(tmp_path):
    estimators = {how: {"use": "parallel", "how": how} for how in ("joblib", "spawn", "fork")}
    path = written(tmp_path, NORMAL, estimators, replicates=1, timeout=60)
    assert run(path, workers=1).estimates.estimate.tolist() == [8, 8, 8]


@pytest.mark.parametrize(
    ("estimator", "sizes"),
    [
        ({"use": "sleepy", "pause": 0}, [1, 1]),
        ({"use": "aipw", "clip": "$clip_at"}, [1, 1]),
        ("aipw", [1, 32]),
    ],
)
def test_fits_that_may_be_slow_start_one_at_a_time(tmp_path, estimator, sizes):
    generator = law()
    generator["variables"]["W"] = "normal(0, 1 + clip_at)"
    path = written(tmp_path, generator, {"e": estimator}, factors={"clip_at": [0.01, 0.02]})
    plan = make_plan(Resolver(load_study(path), None, Monitor()))
    blocks, first_sizes = BlockSizes(), []
    for position, scenario in enumerate(plan.scenarios):
        task = Task(position, tuple(scenario.cells), 1, 101)
        first_sizes.append(blocks.size(task, scenario))
        blocks.learn(task, scenario, [], [], time_ratio=500)
    assert first_sizes == sizes


def test_only_a_block_of_several_replicates_has_a_limit_that_the_study_did_not_set(tmp_path):
    class Recording(Watchdog):
        def limit(self, seconds):
            limits.append(seconds)
            return super().limit(seconds)

    path = written(tmp_path, NORMAL, {"s": {"use": "sleepy", "pause": 0}})
    plan, limits = make_plan(Resolver(load_study(path), None, Monitor())), []
    state, cells = WorkerState(plan, Recording()), tuple(plan.scenarios[0].cells)
    FitJob([Task(0, cells, 1, 2)]).run(state)
    assert not any(limits)
    state.block_sizes.learn(Task(0, cells, 1, 2), plan.scenarios[0], [], [], time_ratio=500)
    FitJob([Task(0, cells, 2, 10)]).run(state)
    assert limits[-1] == 5


def test_an_isolated_call_has_a_process_of_its_own_which_ends_with_it():
    with Isolation({}, Reach(), timeout=None) as isolation:
        pid = isolation.call(os.getpid)
        assert pid != os.getpid()
        with pytest.raises(CallError, match="status 3"):
            isolation.call(lambda: os._exit(3))
        pid = isolation.call(os.getpid)
        with in_this_process(True):
            assert isolation.call(os.getpid) == os.getpid()
    assert not is_alive(pid)


def test_a_scheduler_that_dies_gets_a_plain_message(tmp_path):
    pytest.importorskip("distributed")
    serve = (
        "import time, distributed; cluster = distributed.LocalCluster(n_workers=1, "
        "threads_per_worker=1, processes=False, protocol='tcp://', host='127.0.0.1', "
        "dashboard_address='127.0.0.1:0', worker_dashboard_address='127.0.0.1:0'); "
        "print(cluster.scheduler_address, flush=True); time.sleep(120)"
    )
    path = written(tmp_path, NORMAL, {"s": {"use": "sleepy", "pause": 0.02}}, replicates=5000)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", serve], text=True, **pipes) as cluster:

        def kill_once_rows_are_stored():
            wait_until(lambda: list(tmp_path.rglob("*.parquet")))
            cluster.send_signal(signal.SIGKILL)

        try:
            address = cluster.stdout.readline().strip()
            threading.Thread(target=kill_once_rows_are_stored, daemon=True).start()
            done = cli("run", path, "--no-report", "--scheduler", address)
        finally:
            cluster.kill()
    assert done.returncode == 1
    assert "the Dask scheduler is gone" in done.stderr
    assert "Traceback" not in done.stderr
