"""The docs' examples run, page by page and in order.

A block with `title=` is written to that file. `yaml` is checked as a study, with a plain law and
estimator if it has none. `python` and `sh` are run, unless marked `norun`.
"""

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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    if "```r title=" in page.read_text() and not shutil.which("Rscript"):
        pytest.skip("there is no Rscript on the PATH")
    monkeypatch.chdir(tmp_path)
    for language, words, code in BLOCK.findall(page.read_text()):
        if words.startswith("title="):
            (tmp_path / words.removeprefix("title=")).write_text(code)
        elif language == "yaml":
            (tmp_path / "block.yaml").write_text(code)
            spec = {"sample_sizes": [200], "generators": {"law": RUNNING}} | read_yaml(
                tmp_path / "block.yaml"
            )[0]
            assert not simstudy.check(spec, workers=0, quiet=True).failures
        elif language == "python" and words != "norun":
            subprocess.run([sys.executable, "-c", code], check=True)
        for line in code.splitlines() if language == "sh" else ():
            done = cli(*shlex.split(line, comments=True)[1:])
            assert done.returncode == 0, done.stderr
    prose = re.sub(r"`.*?`", "", BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]+)#?([^)]*)\)", prose):
        target = page.parent / path
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w ]", "", each).lower().replace(" ", "-") for each in headings
        ]
