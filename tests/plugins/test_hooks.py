"""Hooks are called as pluggy calls them, and a broken package or listener breaks nothing else."""

import sys
from importlib.metadata import EntryPoint
from types import SimpleNamespace

import pytest

from simstudy import Component, hookimpl
from simstudy.plugins.registry import Registry


def listener(heard, name, fails=False, **marks):
    @hookimpl(**marks)
    def simstudy_study_progressed(done):
        heard.append(f"{name} {done}")
        if fails:
            raise RuntimeError("oops")

    return SimpleNamespace(__name__=name, simstudy_study_progressed=simstudy_study_progressed)


class Wrapper:
    def __init__(self, heard, fails_at=None):
        self.heard = heard
        self.fails_at = fails_at

    def note(self, step):
        if step == self.fails_at:
            raise RuntimeError("oops")
        self.heard.append(step)

    @hookimpl(wrapper=True)
    def simstudy_study_progressed(self):
        self.note("before")
        result = yield
        self.note("after")
        return result


def progress_twice(*plugins):
    registry = Registry()
    for plugin in plugins:
        registry.manager.register(plugin)
    for done in (1, 2):
        registry.notify("simstudy_study_progressed", done=done, total=2)


def test_wrappers_and_tryfirst_set_the_order(capsys):
    heard = []
    progress_twice(
        Wrapper(heard),
        listener(heard, "first", tryfirst=True),
        listener(heard, "plain"),
        listener(heard, "last", trylast=True),
    )
    assert heard[:5] == ["before", "first 1", "plain 1", "last 1", "after"]
    assert capsys.readouterr().err == ""


def test_a_failing_listener_is_named_once_and_the_others_hear_everything(capsys):
    heard = []
    progress_twice(listener(heard, "shaky", fails=True, tryfirst=True), listener(heard, "sound"))
    assert heard == ["shaky 1", "sound 1", "sound 2"]
    assert capsys.readouterr().err.count("plugin shaky failed") == 1


@pytest.mark.parametrize("step", ["before", "after"])
def test_a_failing_wrapper_stops_no_listener(step, capsys):
    heard = []
    progress_twice(Wrapper(heard, fails_at=step), listener(heard, "sound"))
    assert [event for event in heard if event != "before"] == ["sound 1", "sound 2"]
    assert capsys.readouterr().err.count("oops") == 1


def test_each_package_answers_for_its_own_components(monkeypatch):
    @hookimpl(specname="simstudy_components")
    def renamed():
        return [Component("metric", "one", len)]

    @hookimpl
    def broken():
        yield Component("metric", "two", len)
        raise RuntimeError("oops")

    @hookimpl(wrapper=True)
    def wrapping():
        offers = yield
        return [*offers, [Component("metric", "three", len)]]

    packages = {
        "package_a": SimpleNamespace(simstudy_metrics=renamed),
        "package_b": SimpleNamespace(simstudy_components=broken),
        "package_c": SimpleNamespace(simstudy_components=wrapping),
    }
    for name, package in packages.items():
        monkeypatch.setitem(sys.modules, name, package)
    points = [EntryPoint(name, name, "simstudy") for name in packages]
    monkeypatch.setattr("simstudy.plugins.registry.entry_points", lambda group: points)

    registry = Registry()
    origins = {name: entry.origin for (_, name), entry in registry.entries.items()}
    assert origins == {"one": "package_a", "three": "package_c"}
    assert registry.problems == ["installed plugin \"package_b\" is broken: RuntimeError('oops')"]
