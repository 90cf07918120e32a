"""The docs' examples run, page by page and in order.

A block with `title=` is written to that file. `yaml` is checked as a study, with a plain law and
estimator if it has none. `python` and `sh` are run, unless marked `norun`. A block marked
`text output` is held against what the last command printed.
"""

import math
import re
import shlex
import shutil
import subprocess
import sys

import pytest

import simstudy
from simstudy.spec.yaml_file import read_yaml
from tests.studies import ROOT, RUNNING, cli

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+) ?(.*?)\n(.*?)^```", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
#: A summary's value, its Monte Carlo error, and its SD over the refits.
FIGURE = re.compile(r"(\S+) \((\S+)\) \[(\S+)\]")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    if "```r title=" in page.read_text() and not shutil.which("Rscript"):
        pytest.skip("there is no Rscript on the PATH")
    monkeypatch.chdir(tmp_path)
    printed = ""
    for language, words, code in BLOCK.findall(page.read_text()):
        if words.startswith("title="):
            (tmp_path / words.removeprefix("title=")).write_text(code)
        elif language == "yaml":
            (tmp_path / "block.yaml").write_text(code)
            keys, *_ = read_yaml(tmp_path / "block.yaml")
            spec = {"sample_sizes": [200], "generators": {"law": RUNNING}} | keys
            assert not simstudy.check(spec, workers=0, quiet=True).failures
        elif language == "python" and words != "norun":
            subprocess.run([sys.executable, "-c", code], check=True)
        elif language == "sh":
            for line in code.splitlines():
                done = cli(*shlex.split(line, comments=True)[1:])
                assert done.returncode == 0, done.stderr
                printed = done.stdout
        elif words == "output":
            assert_summary_is_as_shown(printed, code)


def assert_summary_is_as_shown(printed, shown):
    """Another processor may learn slightly other simulators, and so call a near thing otherwise.

    So the rows need only agree within their errors. Where they are the same, so is the answer.
    """
    shown_answer, shown_table = shown.split("\n\n")
    opening = re.escape(shown_answer.partition(":")[0])
    answer, table = re.search(rf"^({opening}:.*?)\n\n(.*?)\n\n", printed, re.S | re.M).groups()
    assert table.splitlines()[0].split() == shown_table.splitlines()[0].split()

    rows, shown_rows = rows_of(table), rows_of(shown_table)
    assert shown_rows
    for labels, shown_figures in shown_rows.items():
        for (value, *_), (shown_value, *errors) in zip(rows[labels], shown_figures, strict=True):
            assert value == pytest.approx(shown_value, abs=2 * math.hypot(*errors)), labels

    if shown_rows.items() <= rows.items():
        assert NUMBER.sub("0", answer).split() == NUMBER.sub("0", shown_answer).split()
        assert numbers_in(answer) == pytest.approx(numbers_in(shown_answer), rel=0.05)


def rows_of(table):
    """Each row's figures, by its labels."""
    return {
        tuple(FIGURE.sub("", line).split()): [tuple(map(float, x)) for x in FIGURE.findall(line)]
        for line in table.splitlines()
        if FIGURE.search(line)
    }


def numbers_in(text):
    return [float(number) for number in NUMBER.findall(text)]


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`.*?`", "", BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in anchors_of(target), f"{path}#{anchor}"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
