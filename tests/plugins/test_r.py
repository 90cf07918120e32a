"""R functions as estimators and generators."""

import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import simstudy
from simstudy.errors import InputError
from simstudy_plugins.r.process import RProcess
from simstudy_plugins.r.program import Program
from simstudy_plugins.r.values import encode, list_of, texts, vector
from tests.studies import assert_mean, assert_same_rows, command, law, run, study

needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="there is no Rscript on the PATH")

LM = """
fit_lm <- function(data, formula = "Y ~ A + W") {
  fit <- lm(as.formula(formula), data)
  list(estimate = coef(fit)[["A"]], se = sqrt(vcov(fit)["A", "A"]), df = fit$df.residual,
       sigma = sigma(fit), fit = fit)
}
"""
GENERATOR = """
trial <- function(n, effect = 1) {
  arm <- factor(sample(c("usual", "new"), n, TRUE), levels = c("usual", "new"))
  site <- factor(sample(c("south", "north", "east"), n, TRUE), c("south", "north", "east", "west"))
  data.frame(arm, site, flag = runif(n) < .5, gap = c(NA, rnorm(n - 1)),
             Y = rnorm(n, effect * (arm == "new")))
}
"""
TRIAL = {"use": "trial", "treatment": "arm", "outcome": "Y", "estimands": {"ate": 1}}


@pytest.fixture
def with_r(tmp_path):
    def make(code, estimators, generator=None, **keys):
        (tmp_path / "methods.R").write_text(code, encoding="utf-8")
        spec = study(generator, estimators, **{"replicates": 6, **keys}, plugins=["methods.R"])
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
        return tmp_path / "study.yaml"

    return make


def of(results, estimator):
    return results.estimates.query("estimator == @estimator").reset_index(drop=True)


def test_without_r_the_message_says_how_to_get_it(with_r, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match=r"no Rscript on the PATH.*cran"):
        run(with_r(LM, {"lm": "fit_lm"}))


@needs_r
@pytest.mark.parametrize("workers", [0, 2])
def test_lm_equals_ols(with_r, workers):
    estimators = {"lm": "fit_lm", "ols": {"use": "ols", "se": "classical"}}
    results = run(with_r(LM, estimators), workers=workers)
    for column in ("estimate", "se", "lower", "upper", "p_value"):
        expected = of(results, "ols")[column]
        np.testing.assert_allclose(of(results, "lm")[column], expected, rtol=0, atol=1e-10)
    assert of(results, "lm").sigma.between(0.5, 2).all()


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    code = "echo <- function(n, x) data.frame(x)"
    process = RProcess(tmp_path_factory.mktemp("r"), lambda _: code)
    process.request("load", texts(["echo.R"]))
    states = list_of([vector(np.arange(624, dtype=np.int32))])

    def call(x):
        (frame,) = process.request("generate", texts(["echo"]), encode({"x": x}), states, encode(1))
        return frame

    yield call
    process.close()


@needs_r
@given(
    st.lists(st.floats(allow_nan=False), min_size=1),
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1),
)
def test_numbers_and_text_cross_unchanged(echo, numbers, words):
    assert echo(numbers)[1][0][1].tobytes() == np.array(numbers).tobytes()
    assert echo(words)[1][0][1] == words


@needs_r
def test_every_form_of_answer(with_r):
    code = """
    number <- function(data) coef(lm(Y ~ A, data))["A"]
    named <- function(data) c(estimate = 1, se = 2, steps = 3)
    rows <- function(data) data.frame(estimand = c("ate", "att"), estimate = 1:2, conf.low = 0,
                                      conf.high = 3:4, p.value = .5)
    terms <- function(data) data.frame(term = c("(Intercept)", "A"), estimate = 1:2, std.error = 3)
    one_row <- function(data) data.frame(term = "A", estimate = 5)
    text <- function(data) "five"
    long <- function(data) list(estimate = 1:2)
    unnamed <- function(data) list(1, 2)
    test <- function(data) c(p_value = 0.25)
    decision <- function(data) list(reject = TRUE)
    selection <- function(data) list(size = 3)
    """
    names = ["number", "named", "rows", "terms", "one_row", "text", "long", "unnamed"]
    answers = {"test": ("p_value", 0.25), "decision": ("reject", 1), "selection": ("size", 3)}
    estimators = {name: name for name in (*names, *answers)}
    estimators["term"] = {"use": "terms", "estimand": {"ate": "A"}}
    results = run(with_r(code, estimators | {"naive": "difference_in_means"}, replicates=2))
    np.testing.assert_allclose(of(results, "number").estimate, of(results, "naive").estimate)
    assert of(results, "named").loc[0, ["estimate", "se", "steps"]].tolist() == [1, 2, 3]
    att = of(results, "rows").query("estimand == 'att'").iloc[0]
    assert (att.estimate, att.lower, att.upper, att.p_value) == (2, 0, 4, 0.5)
    assert of(results, "term").loc[0, ["estimand", "estimate", "se"]].tolist() == ["ate", 2, 3]
    assert of(results, "one_row").estimate.tolist() == [5, 5]
    assert "estimand: {ate: A}" in of(results, "terms").message[0]
    assert "returned character" in of(results, "text").message[0]
    assert "must be one number" in of(results, "long").message[0]
    assert 'needs an element "estimate"' in of(results, "unnamed").message[0]
    for label, (column, value) in answers.items():
        row = of(results, label).iloc[0]
        assert row.status == "ok" and row[column] == value and np.isnan(row.estimate)


@needs_r
def test_options_arrive_as_r_would_write_them(with_r):
    code = """
    check <- function(data, lambda, na.rm = FALSE, words = NULL, nested = NULL, left = 7, ...) {
      stopifnot(identical(lambda, c(1, 2.5)), isTRUE(na.rm), identical(left, 7),
                identical(words, c('"); quit(); ("', "\\u0141\\u00f3d\\u017a")),
                identical(nested, list(a = 1, b = list("x", 2))), identical(list(...), list(z = 1)))
      1
    }
    """
    options = {"lambda": [1, 2.5], "na.rm": "yes", "words": ['"); quit(); ("', "Łódź"], "z": 1}
    entry = {"use": "check", "nested": {"a": 1, "b": ["x", 2]}, **options}
    rows = run(with_r(code, {"check": entry})).estimates
    assert (rows.status == "ok").all(), rows.message[0]


@needs_r
@pytest.mark.parametrize(
    ("code", "entry", "message"),
    [
        (LM, {"use": "fit_lm", "formla": "Y ~ A"}, 'no option "formla".*formula'),
        ("f <- function(data, k) k", "f", 'option "k" is missing'),
        ("f <- function(data) {", "f", r"methods\.R:2.*unexpected end"),
        ("library(nosuchpackage)", "f", "no package called .nosuchpackage"),
        ("source('absent.R')", "f", "cannot read .*absent"),
        ("quit(status = 3)", "f", "R quit with status 3"),
        ("f <- function(n) 1", "f", '"f" is a generator'),
    ],
)
def test_mistakes_are_named_before_anything_runs(with_r, code, entry, message):
    with pytest.raises(InputError, match=message):
        run(with_r(code, {"mine": entry}))


@needs_r
def test_a_generator_keeps_its_factors_and_gaps(with_r):
    code = """
    look <- function(data) {
      stopifnot(identical(levels(data$site), c("south", "north", "east", "west")),
                identical(data$gap[1], NA_real_), all(data$flag %in% 0:1),
                identical(attr(data, "roles")$treatment, "arm"), attr(data, "level") == .95)
      coef(lm(Y ~ arm, data))["armnew"]
    }
    """
    estimators = {"look": "look", "naive": "difference_in_means"}
    results = run(with_r(GENERATOR + code, estimators, TRIAL | {"effect": 1}, replicates=60))
    np.testing.assert_allclose(of(results, "look").estimate, of(results, "naive").estimate)
    assert_mean(of(results, "look").estimate, 1)


@needs_r
def test_vector_variables_are_matrices(with_r):
    code = """
    wide <- function(n) { frame <- data.frame(Y = rnorm(n)); frame$X <- cbind(1:n, -(1:n)); frame }
    corner <- function(data) data$X[3, 2]
    """
    generator = {"use": "wide", "outcome": "Y"}
    assert (run(with_r(code, {"corner": "corner"}, generator)).estimates.estimate == -3).all()


@needs_r
def test_each_call_has_its_replicates_random_numbers(with_r):
    code = GENERATOR + "noisy <- function(data) mean(data$Y) + rnorm(1)"
    path = with_r(code, {"noisy": {"use": "noisy", "resamples": 5}}, TRIAL, replicates=12)
    alone, together = run(path).estimates, run(path, workers=2).estimates
    assert_same_rows(alone, together)
    assert alone.estimate.nunique() == 12
    assert (alone.se > 0).all()


@needs_r
def test_one_fault_costs_one_row(with_r):
    code = """
    inner <- function(x) stop("no such luck")
    fragile <- function(data, how, cut) {
      cat("chatter\\n")
      if (data$W[1] > cut) return(1)
      switch(how, error = inner(data), quit = quit("no", 3), hang = repeat {},
             crash = tools::pskill(Sys.getpid(), tools::SIGKILL), warn = warning("take care"))
      2
    }
    first <- function(data) data$W[1]
    """
    first = run(with_r(code, {"first": "first"}, replicates=3)).estimates.estimate
    is_hit = first == first.min()
    kinds = ["error", "quit", "crash", "hang", "warn"]
    estimators = {how: {"use": "fragile", "how": how, "cut": float(first.min())} for how in kinds}
    results = run(with_r(code, estimators, replicates=3, timeout=2), workers=2)
    for how in kinds:
        rows = of(results, how)
        assert (rows.estimate[~is_hit] == 1).all()
        assert (rows.status[is_hit] == "ok").all() == (how == "warn")
    hit = is_hit.argmax()
    assert "no such luck" in of(results, "error").message[hit]
    assert "  inner(data)\n  stop(" in of(results, "error").traceback[hit]
    assert "R quit with status 3" in of(results, "quit").message[hit]
    assert "R crashed" in of(results, "crash").message[hit]
    assert of(results, "hang").status[hit] == "timeout"
    assert "take care" in of(results, "warn").warning[hit]


BASE = {
    "methods.R": """source("helpers.R")
        options(scipen = 1)
        rate <- 2
        f <- function(data) { source("late.R", local = TRUE); shift(rate) + sapply(1, "g") + h(1) }
        g <- function(x) x
        h <- Vectorize(function(x) k(x))
        k <- function(x) 11
        summary.mine <- function(object) 12
        other <- function(data) 13""",
    "helpers.R": "shift <- function(x) x + 14",
    "late.R": "late <- 15",
}


def key_of(folder, old="", new=""):
    for name, code in BASE.items():
        (folder / name).write_bytes(code.replace(old, new).encode())
    definitions = Program(folder, [folder / "methods.R"]).definitions()
    return next(definition.digest for definition in definitions if definition.name == "f")


@needs_r
def test_a_key_follows_what_the_function_reaches_and_nothing_else(tmp_path):
    key = key_of(tmp_path)
    for old in ("<- 2", "= 1", "11", "12", "14", "15"):
        assert key_of(tmp_path, old, old + ".000000000000004") != key, old
    assert key_of(tmp_path, "(x) x\n", "(x) -x\n") != key
    for old, new in [("13", "0"), ("\n", " # A comment.\r\n"), (" + ", "+")]:
        assert key_of(tmp_path, old, new) == key, old


@needs_r
def test_a_worker_runs_the_files_as_they_were_read_and_checks_versions(tmp_path):
    (tmp_path / "a.R").write_text("f <- function(data) stats::sd(1:3)")
    program = Program(tmp_path, [tmp_path / "a.R"])
    program.definitions()
    assert {"R", "stats"} <= program.versions.keys()
    (tmp_path / "a.R").unlink()
    program.process().close()
    assert program.process().is_running
    program.process().close()
    program.versions["stats"] = "0.1"
    with pytest.raises(InputError, match="a worker has stats"):
        program.process()


@needs_r
def test_an_edit_refits_and_replay_agrees(with_r, tmp_path):
    out = tmp_path / "out"
    for value in (1, 2):
        path = with_r(f"f <- function(data) {value}", {"f": "f"})
        assert not simstudy.check(path, workers=0, quiet=True).failures
        assert (run(path, out).estimates.estimate == value).all()
    done = subprocess.run(command("replay", out, "--replicate", 2), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@needs_r
def test_a_file_that_r_opens_is_caught_by_the_replay(with_r, tmp_path):
    path = with_r('f <- function(data) scan("number.txt", quiet = TRUE)', {"f": "f"})
    for value in (1, 2):
        (tmp_path / "number.txt").write_text(str(value))
        assert (run(path, tmp_path / "out").estimates.estimate == value).all()


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return bool(state.stdout.strip()) and not state.stdout.strip().startswith("Z")


@needs_r
@pytest.mark.skipif(os.name != "posix", reason="it needs ps")
@pytest.mark.parametrize("workers", [0, 1])
def test_no_r_outlives_a_killed_run(with_r, tmp_path, workers):
    code = """
    cat("", file = paste0(Sys.getpid(), ".pid"))
    stuck <- function(data) { cat("", file = "stuck"); repeat {} }
    """
    path = with_r(code, {"stuck": "stuck"}, law())
    arguments = command("run", path, "--out", tmp_path / "out", "--workers", workers)
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while not (tmp_path / "stuck").exists():
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal.SIGKILL)
    process.wait()
    pids = [int(file.stem) for file in tmp_path.glob("*.pid")]
    deadline = time.monotonic() + 20
    while any(map(is_alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert pids
    assert not any(map(is_alive, pids))


@needs_r
def test_a_generator_takes_arms_and_a_time_to_an_event(with_r):
    code = """
    trial <- function(n) data.frame(arm = rep_len(c("a", "b", "c"), n), t = rexp(n), seen = 1:n > 2)
    events <- function(data) sum(data[[attr(data, "roles")$event]] * (as.integer(data$arm) == 1))
    """
    roles = {"treatment": "arm", "control": "c", "outcome": {"time": "t", "event": "seen"}}
    spec = with_r(code, {"events": "events"}, {"use": "trial", **roles}, n=9, replicates=2)
    assert run(spec).estimates.estimate.tolist() == [3, 3]


@needs_r
def test_a_failed_draw_costs_its_replicate_and_changes_no_other(with_r):
    code = """
    trial <- function(n, limit) {
      u <- runif(1)
      if (u > limit) stop("unlucky")
      data.frame(Y = rep(u, n))
    }
    first <- function(data) data$Y[1]
    """

    def rows(limit):
        generator = {"use": "trial", "limit": limit, "outcome": "Y"}
        spec = with_r(code, ["first"], generator, replicates=60)
        return run(spec).estimates.sort_values("replicate").reset_index()

    whole, some = rows(1), rows(0.9)
    is_unlucky = whole.estimate > 0.9
    assert is_unlucky.any()
    assert ((some.status != "ok") == is_unlucky).all()
    assert (some.estimate == whole.estimate)[~is_unlucky].all()
