"""Tables for a paper: their figures, their refusals, and how pdflatex sets them."""

import itertools
import math
import random
import re
import shutil

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import simstudy
from simstudy.errors import InputError
from simstudy.interfaces import Finding
from simstudy.report.paper import characters, paper_tables, performance
from simstudy.report.paper.criteria import criteria_table
from simstudy.report.paper.latex import latex
from simstudy.report.paper.markdown import markdown
from simstudy.report.paper.rounding import Figure, figure_text, steady_decimals, warranted_decimals
from simstudy.report.paper.table import Column, Table
from simstudy.results.criteria import CriterionRecord
from tests.latex import compile_article, page_texts
from tests.studies import law, measure, run, study

LAW = law({"W": "normal(0, 1)", "A": "bernoulli(expit(slope * W))", "Y": "normal(A + W, 1)"})
GRID = study(
    LAW,
    {"naive": "difference_in_means", "ols": "ols"},
    n=[50, 200],
    replicates=40,
    factors={"slope": [0, 0.5]},
    metrics=["bias", "rmse", "coverage"],
)
MAIN = {"rows": ["n"], "columns": ["estimator"], "metrics": ["bias", "coverage"]}
HOSTILE = [
    r"\input{secret} \end{tabular}",
    "50% a_b|c & #1 $x^2$ ~",
    "[3cm] <b>",
    "*starred",
    "two\n\nparagraphs\x00",
    "^^5cundefined --- ?` ''",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The tests that lay out `GRID` share its fits."""
    return tmp_path_factory.mktemp("results")


def tables_of(results):
    return {table.name: table for table in paper_tables(results._report_data)}


def laid_out(folder, **layout):
    results = run(GRID | {"tables": {"main": layout}}, folder)
    return results, tables_of(results)["main"]


def rows_of(table):
    """The Markdown's rows, as dictionaries by head."""
    lines = [line for line in table.markdown.splitlines() if line.startswith("| ")]
    heads, *rows = ([x.strip() for x in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines)
    return [dict(zip(heads, row, strict=True)) for row in rows]


def column_text(*figures):
    figures = [Figure(*figure) for figure in figures]
    steady = steady_decimals(figures)
    return [figure_text(figure, warranted_decimals(figure, steady)) for figure in figures]


def test_each_cell_is_one_row_of_the_summary_and_a_varying_factor_joins_the_rows(folder):
    results, table = laid_out(folder, **MAIN, digits=4)
    rows = rows_of(table)
    assert [(x["slope"], x["n"]) for x in rows] == list(
        itertools.product(["0", "0.5"], ["50", "200"])
    )
    assert list(rows[0])[2:] == ["naive, bias", "naive, coverage", "ols, bias", "ols, coverage"]
    for row, estimator, metric in itertools.product(rows, ["naive", "ols"], ["bias", "coverage"]):
        where = {"n": int(row["n"]), "slope": float(row["slope"]), "estimator": estimator}
        figure = measure(results, metric, **where)
        assert row[f"{estimator}, {metric}"] == f"{figure.value:z.4f} ({figure.mcse:.4f})"
    for text in (table.latex, table.markdown):
        assert "Monte Carlo standard errors are in brackets." in text


def test_every_placement_shows_every_figure_once(folder, tmp_path):
    factors = ["n", "estimator", "metric"]
    layouts = {}
    for places in itertools.product(["rows", "columns", "nowhere"], repeat=len(factors)):
        layouts["-".join(places)] = {
            "rows": [name for name, place in zip(factors, places) if place == "rows"],
            "columns": [name for name, place in zip(factors, places) if place == "columns"],
            "where": {"slope": 0.5},
            "digits": 4,
        }
    results = run(GRID | {"tables": layouts}, folder)
    summary = results.summary.query("slope == 0.5 and metric in ['bias', 'rmse', 'coverage']")
    expected = sorted(f"{row.value:z.4f} ({row.mcse:.4f})" for row in summary.itertuples())
    tables = [table for name, table in tables_of(results).items() if name in layouts]
    assert (len(tables), len(expected)) == (27, 12)
    for table in tables:
        assert sorted(re.findall(r"-?[\d.]+ \([\d.]+\)", table.markdown)) == expected
    compile_article([table.latex for table in tables], tmp_path)


def test_labels_scale_digits_and_where(folder):
    results, table = laid_out(
        folder,
        rows=["metric", "n"],
        columns="estimator",
        metrics=["coverage", "bias"],
        where={"slope": 0.5, "n": [200, 50], "estimator": "ols"},
        labels={"ols": "OLS", "bias": "Bias", "n": {"n": "Size", 50: "small"}, "slope": "β"},
        scale={"coverage": 100},
        digits={"coverage": 1, "bias": 2},
        caption="The main result",
        mcse=False,
    )
    figures = {
        (metric, n): measure(results, metric, n=n, slope=0.5, estimator="ols")
        for metric in ("coverage", "bias")
        for n in (50, 200)
    }
    assert [list(row.values()) for row in rows_of(table)] == [
        ["coverage (×100)", "200", f"{100 * figures['coverage', 200].value:.1f}"],
        ["coverage (×100)", "small", f"{100 * figures['coverage', 50].value:.1f}"],
        ["Bias", "200", f"{figures['bias', 200].value:z.2f}"],
        ["Bias", "small", f"{figures['bias', 50].value:z.2f}"],
    ]
    assert list(rows_of(table)[0]) == ["metric", "Size", "OLS"]
    assert "For β = 0.5." in table.markdown
    largest = re.search(r"largest Monte Carlo .* ([\d.]+) for Bias", table.markdown)[1]
    assert float(largest) == pytest.approx(figures["bias", 50].mcse, rel=0.25)
    assert table.title == "The main result"
    assert r"\caption{The main result}\label{tab:main}" in table.latex


def test_a_bundle_is_shown_by_its_name_and_its_n_goes_with_it():
    settings = {"small": {"n": 30, "slope": 0}, "large": {"n": 60, "slope": 1}}
    spec = GRID | {"sample_sizes": [], "factors": {"setting": settings}, "replicates": 5}
    spec["tables"] = {"main": {"columns": ["setting"], "metrics": "bias"}}
    assert [list(row) for row in rows_of(tables_of(run(spec))["main"])] == 2 * [
        ["estimator", "bias, setting = small, n = 30", "bias, setting = large, n = 60"]
    ]


def test_an_excluded_scenario_leaves_a_dash_and_the_order():
    layout = {"rows": ["slope"], "columns": ["n"], "where": {"estimator": "ols"}, "metrics": "bias"}
    spec = GRID | {"exclude": ["n == 50 and slope == 0"], "tables": {"main": layout}}
    table = tables_of(run(spec))["main"]
    assert list(rows_of(table)[0].items())[:2] == [("slope", "0"), ("bias, n = 50", "—")]
    assert "A dash marks" in table.latex


def test_failures_are_counted_in_rows_or_in_columns():
    def flaky(data):
        if data.outcome[0] > 0.5:
            raise ValueError("no")
        return data.outcome.mean()

    layouts = {
        "wide": {"columns": ["estimator"], "metrics": ["bias"]},
        "tall": {"rows": ["metric"], "columns": ["estimator"], "metrics": ["bias"]},
    }
    results = run(study(estimators={"ols": "ols", "flaky": flaky}, tables=layouts))
    failed = str(measure(results, "bias", estimator="flaky").failed)
    assert failed != "0"
    tables = tables_of(results)
    assert list(rows_of(tables["wide"])[0]) == ["ols, bias", "flaky, bias", "flaky, failed"]
    assert rows_of(tables["wide"])[0]["flaky, failed"] == failed
    assert rows_of(tables["tall"])[1] == {"metric": "failed", "ols": "0", "flaky": failed}
    assert [row["failed"] for row in rows_of(tables["summary"])] == ["0", failed]


def test_a_cut_is_announced_and_a_declared_table_is_never_cut(folder, monkeypatch):
    monkeypatch.setattr(performance, "_MOST_DEFAULT_ROWS", 3)
    results, table = laid_out(folder)
    summary = tables_of(results)["summary"]
    assert (len(rows_of(summary)), len(rows_of(table))) == (3, 8)
    for text in (summary.latex, summary.markdown):
        assert "These are the first 3 rows; summary.csv has them all." in text


def test_editing_the_tables_refits_nothing_and_leaves_none_stale(tmp_path):
    spec = study(estimators={"ols": "ols"}, metrics=["bias"])
    run(spec | {"tables": {"old": {}, "main": {"digits": 1}}}, tmp_path, report=True)
    parts = sorted(tmp_path.glob("store/parts/*"))
    (tmp_path / "tables/mine.tex").write_text("mine")
    results = run(spec | {"tables": {"main": {"digits": 5}}}, tmp_path, report=True)
    assert parts and sorted(tmp_path.glob("store/parts/*")) == parts
    names = {path.name for path in tmp_path.glob("tables/*")}
    assert names == {"main.tex", "main.md", "summary.tex", "summary.md", "mine.tex"}
    text = (tmp_path / "tables/main.md").read_text()
    assert f"{measure(results, 'bias').value:.5f}" in text

    shutil.rmtree(tmp_path / "tables")
    simstudy.rebuild(tmp_path)
    assert (tmp_path / "tables/main.md").read_text() == text


def test_a_part_of_the_grid_can_be_replayed(folder):
    laid_out(folder, where={"n": 200}, labels={"200": "large"})
    replayed = simstudy.replay(folder, replicate=1, n=50, factors={"slope": 0})
    assert len(replayed.data) == 50


@pytest.mark.parametrize(
    ("layout", "at", "message"),
    [
        ({"rows": ["slop"]}, "slop", 'there is no factor "slop"; did you mean "slope"?'),
        ({"columns": ["bias"]}, "- bias", 'is a metric, and not a factor; list it under "metrics"'),
        ({"rows": ["n"], "columns": ["n"]}, "- n", 'is in both "rows" and "columns"'),
        ({"rows": ["n", "n"]}, "- n", 'lists "n" twice'),
        ({"metrics": ["rmsee"]}, "rmsee", 'did you mean "rmse"?'),
        ({"metrics": ["mse"]}, "- mse", 'does not compute "mse"; add it'),
        ({"where": {"slope": 7}}, "slope: 7", '"7" is no level of "slope"; choose from 0.0, 0.5'),
        ({"where": {"estimand": "att"}}, "att", 'is no level of "estimand"'),
        ({"where": {"estimator": ["ols", "olss"]}}, "estimator:", 'did you mean "ols"?'),
        ({"where": {"slope": 0, "n": 50}}, "where", '"where" selects nothing'),
        ({"where": {"n": []}}, "where", '"where" selects nothing'),
        ({"labels": {"niave": "Naive"}}, "niave", 'did you mean "naive"?'),
        ({"labels": {"n": {"7": "few"}}}, "few", 'is no level of "n"'),
        ({"digits": {"bais": 2}}, "bais", 'did you mean "bias"?'),
        ({"digits": -1}, "digits", '"digits" must be'),
        ({"scale": 0}, "scale", "above 0"),
        ({"colums": ["n"]}, "colums", 'did you mean "columns"?'),
    ],
)
def test_a_mistake_is_refused_before_the_run_with_its_line(tmp_path, layout, at, message):
    spec = GRID | {"exclude": ["n == 50 and slope == 0"], "tables": {"main": layout}}
    text = yaml.safe_dump(spec, sort_keys=False)
    path = tmp_path / "study.yaml"
    path.write_text(text)
    with pytest.raises(InputError, match=re.escape(message)) as raised:
        run(path, tmp_path / "out")
    file, _, line = raised.value.place.rpartition(":")
    assert file == str(path)
    assert int(line) > text.splitlines().index("tables:")
    assert at in text.splitlines()[int(line) - 1]
    assert not list(tmp_path.glob("out/store/parts/*"))


@pytest.mark.parametrize("name", ["../up", "a/b", "a b", ".hidden", "", "NUL", "Summary", "x" * 99])
def test_a_name_must_be_safe_for_a_file(name):
    with pytest.raises(InputError, match=r"safe for a file|rename"):
        run(GRID | {"tables": {name: {}}})


@pytest.mark.parametrize(
    ("figures", "texts"),
    [
        ([(1.7, 0.03), (480.123, 231.5)], ["1.70 (0.03)", "480.12 (231.50)"]),
        ([(1.7, 0.03), *2 * [(1.2e12, 9e11)]], ["1.70 (0.03)", *2 * ["1.2e12 (9e11)"]]),
        ([(1.7, 0.03), (48_000.0, 23_000.0)], ["1.70 (0.03)", "4.8e4 (2e4)"]),
        ([(-0.0004, 0.012), (-0.2, 0.05)], ["0.000 (0.012)", "-0.200 (0.050)"]),
        ([(1e-17, 1e-18), (0.25, 0.03)], ["0.00 (0.00)", "0.25 (0.03)"]),
        ([(1.234e-8, 2e-10)], ["1.23e-8 (2e-10)"]),
        ([(250_123.0, 1200.0)], ["250123 (1200)"]),
        ([(0.51234,), (0.00001,), (0.9,)], ["0.512", "0.000", "0.900"]),
        ([(2.0, 0.0), (3.0, 0.0)], ["2 (0)", "3 (0)"]),
        ([(math.nan,), (-math.inf,), (0.5, 0.02, 0.104)], ["—", "-∞", "0.50 (0.02) [0.10]"]),
    ],
)  # fmt: skip
def test_digits_follow_the_least_error(figures, texts):
    assert column_text(*figures) == texts


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(-1e5, 1e5), st.floats(1e-5, 999)), min_size=1, max_size=6))
def test_digits_are_steady_and_rounding_is_within_the_error(figures):
    texts = [text.split()[0] for text in column_text(*figures)]
    assert len({len(text.partition(".")[2]) for text in texts}) == 1
    for text, (value, mcse) in zip(texts, figures):
        assert abs(float(text) - value) <= 0.26 * mcse
        assert float(text) or not text.startswith("-")


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(), st.floats(min_value=0) | st.just(math.nan)), min_size=1))
def test_any_figures_have_a_short_text(figures):
    assert all(0 < len(text) <= 31 for text in column_text(*figures))


def test_the_criteria_show_what_differs_and_what_failed():
    findings = [
        Finding("ks", 0.31, column="age", p_value=1e-9, p_adjusted=2e-9),
        Finding("ks", -0.00001, column="sex", p_value=0.03, p_adjusted=0.06),
        Finding("ks", 0.5, column="dose"),
    ]
    results = [
        CriterionRecord("vae", "", "marginals", 100, findings, []),
        CriterionRecord("vae", "", "copies", 100, [], [], failure="no"),
    ]
    assert markdown(criteria_table(results)).splitlines()[2:6] == [
        "| vae | marginals | 100 | ks of age | 0.310 | &lt;0.001 | &lt;0.001 | differs |",
        "| vae | marginals | 100 | ks of sex | 0.000 | 0.030 | 0.060 |  |",
        "| vae | marginals | 100 | ks of dose | 0.500 |  |  |  |",
        "| vae | copies | 100 |  |  |  |  | failed |",
    ]


def labelled_table(labels, caption=""):
    cells = ["-1.50 (0.20)"] * len(labels)
    return Table(("label",), [(x,) for x in labels], [Column(("head",), cells)], [], caption)


def test_users_text_stays_text(tmp_path):
    table = labelled_table(HOSTILE, caption=" ".join(HOSTILE))
    (page,) = page_texts(compile_article([latex(table, "main")], tmp_path, packages="booktabs"))
    for text in [r"\input{secret} \end{tabular}", "b|c & #1", "[3cm] <b>", "*starred", "---"]:
        assert text in page
    assert page.count("−1.50 (0.20)") == len(HOSTILE)

    lines = markdown(table).splitlines()
    assert len(lines) == len(HOSTILE) + 4
    assert all(len(re.findall(r"(?<!\\)\|", line)) == 3 for line in lines[2:])
    assert r"| \[3cm\] &lt;b&gt; |" in lines[6]


def test_greek_and_accents_are_set_and_the_rest_is_announced(tmp_path):
    labels = ["β", "σ² ≤ 2×μ", "β̂₁", "Łódź é", "-0.5", "µg"]
    text = latex(labelled_table(labels), "main")
    assert "U+" not in text
    for wanted in [
        r"$\sigma$\textsuperscript{2} $\leq$",
        r"$\hat{\beta}$",
        r"$-$0.5",
        r"{\L}\'{o}",
    ]:
        assert wanted in text
    foreign = latex(labelled_table(["中", "文"]), "main")
    (page,) = page_texts(compile_article([text, foreign], tmp_path))
    for wanted in ["β", "≤", "×", "[U+4E2D]", "[U+6587]", "pdflatex cannot set"]:
        assert wanted in page


def test_no_character_is_wider_than_it_is_taken_for(tmp_path):
    candidates = map(chr, [*range(0x20, 0x500), *range(0x1D00, 0x2300), 0x2A7D, 0x2AEB, 0x27E8])
    glyphs = [x for x in map(characters.glyph, candidates) if not x.is_code_point]
    assert len(glyphs) > 700
    boxes = [rf"\setbox0\hbox to {x.width}em{{{x.latex}\hfil}}" for x in glyphs]
    compile_article([r"\footnotesize\hfuzz=0.02em " + "%\n".join(boxes)], tmp_path)


def test_decimal_points_are_in_line():
    cells = ["1.70 (0.03)", "-480.12 (231.50)", "1.2e12 (9e11)"]
    text = latex(Table((), [(), (), ()], [Column(("rmse",), cells)], []), "main")
    assert "1.70 (0.03)\\phantom{00} \\\\\n$-$480.12 (231.50) \\\\\n1.2e12 (9e11) \\\\" in text


def random_table(seed):
    """Of any shape, with labels from a letter to a paragraph."""
    rng = random.Random(seed)
    words = ["n", "0.5", "WWW", "doubly_robust", "σ²", "estimator", "M" * 30, "中文", "a-b", "(x)"]

    def label():
        return " ".join(rng.choices(words, k=rng.choice([1, 1, 1, 2, 2, 5, 12, 60])))

    def crossed(depth, most):
        levels = [[label() for _ in range(rng.randint(1, 4))] for _ in range(depth)]
        return list(itertools.islice(itertools.product(*levels), most))

    labels = crossed(rng.choice([0, 1, 2, 3, 8]), 45)
    columns = []
    for heads in crossed(rng.randint(1, 3), 6):
        size, decimals = 10 ** rng.randint(0, 7), rng.choice([0, 2, 3, 8])
        refit_sd = rng.choice([math.nan, size / 9])
        figures = [Figure(rng.gauss(0, size), size / 20, refit_sd) for _ in labels]
        columns.append(Column(heads, [figure_text(x, decimals) for x in figures]))
    heads = tuple(label() for _ in labels[0])
    return Table(heads, labels, columns, [label(), "A note."], rng.choice(["", label()]))


@pytest.mark.parametrize("points", [10, 11, 12])
def test_a_table_of_any_shape_fits_the_page(tmp_path, points):
    seeds = range(10 * points, 10 * points + 10)
    tables = [latex(random_table(seed), f"t{seed}") + r"\clearpage" for seed in seeds]
    compile_article(tables, tmp_path, points, passes=2)


def test_a_long_wide_table_loses_nothing_and_has_its_heads_on_every_page(tmp_path):
    estimators = [f"doubly robust estimator with learner {x}" for x in "ABCDEFGHIJKL"]
    labels = [(str(n), f"0.{i}") for n in range(100, 900, 100) for i in range(10)]
    columns = [
        Column((estimator, "bias"), [f"{j + 10}.{i:03} (0.004)" for i in range(len(labels))])
        for j, estimator in enumerate(estimators)
    ]
    table = Table(("size", "slope"), labels, columns, ["Errors are in brackets."], "Long")
    after = latex(labelled_table(["x"], caption="Next"), "next")
    *pages, last = page_texts(compile_article([latex(table, "t") + r"\clearpage", after], tmp_path))
    printed = re.findall(r"\d+\.\d+ \(0\.004\)", " ".join(pages))
    assert sorted(printed) == sorted(cell for column in columns for cell in column.cells)
    for page in pages:
        assert all(text in page for text in ["Table 1:", "bias", "Errors are in brackets."])
        first_row = re.search(r".*\(0\.004\)", page)[0]
        assert re.match(r"\s*\d00\s+0\.\d\s", first_row)
    assert "Table 2: Next" in last


def test_the_refits_sd_is_shown_and_explained_even_without_the_errors():
    learned = {
        "use": "autoregressive",
        "refits": 2,
        "steps": 2,
        "data": {"generator": "law", "n": 200},
    }
    spec = study(estimators={"ols": "ols"}, criteria=[], tables={"main": {"mcse": False}})
    spec["generators"]["learned"] = learned
    results = run(spec)
    tables = tables_of(results)
    refit_sd = measure(results, "bias", generator="learned").refit_sd
    for table in (tables["main"], tables["summary"]):
        law_row, learned_row = rows_of(table)
        assert "[" not in law_row["bias"]
        shown = re.search(r"\\\[([\d.]+)", learned_row["bias"])[1]
        assert shown == f"{refit_sd:.{len(shown) - 2}f}"
        assert "Square brackets hold the SD over the refits" in table.latex


def test_a_short_table_can_go_in_the_authors_own_float(folder, tmp_path):
    text = tables_of(laid_out(folder)[0])["summary"].latex
    in_float = rf"\begin{{table}}\caption{{Mine}}{text}\end{{table}}"
    (page,) = page_texts(compile_article([in_float], tmp_path, packages="booktabs"))
    assert "Table 1: Mine" in page
