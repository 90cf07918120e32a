"""Compiling tables in an article, as a user would."""

import re
import shutil
import subprocess

import pytest

FAULTS = re.compile(r"^(?:! |Overfull |Missing character|LaTeX Warning: Float too large).*", re.M)


def compile_article(tables, folder, points=10, packages="booktabs,longtable,graphicx", passes=1):
    """The PDF of an article that inputs these texts. Fails on an error, or on anything overfull."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on the PATH")
    lines = [rf"\documentclass[{points}pt]{{article}}\usepackage{{{packages}}}\begin{{document}}"]
    for number, table in enumerate(tables):
        (folder / f"table{number}.tex").write_text(table, encoding="utf-8")
        lines.append(rf"Some text. \input{{table{number}}}")
    (folder / "article.tex").write_text("\n".join([*lines, r"\end{document}"]))
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "article.tex"]
    for _ in range(passes):
        process = subprocess.run(command, cwd=folder, capture_output=True, timeout=120)
        faults = FAULTS.findall((folder / "article.log").read_text(errors="replace"))
        assert not faults, faults
        assert process.returncode == 0
    return folder / "article.pdf"


def page_texts(pdf):
    """The text of each page."""
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on the PATH")
    command = ["pdftotext", "-layout", "-enc", "UTF-8", pdf, "-"]
    text = subprocess.run(command, capture_output=True, check=True, timeout=60).stdout.decode()
    return text.split("\f")[:-1]
