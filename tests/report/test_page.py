"""What `report.html` says, read without a browser."""

import html
import json
import re
from urllib.parse import unquote

import pytest

import simstudy
from simstudy.plugins.docstrings import definition
from simstudy.plugins.lifting import FunctionMetric
from simstudy.plugins.registry import Registry
from simstudy.report.figures import RenderedFigure
from simstudy.report.page import design, page_html, tables
from simstudy.report.text_tables import summary_table
from tests.studies import law, run, study

TRIAL = law({"W": "normal(0, 1)", "A": "bernoulli(expit(W))", "Y": "normal(effect * A + W, 1)"})


def text_of(results):
    """The page's words, without its figures."""
    markup = page_html(results._report_data, [], [])
    markup = re.sub(r"<(style|script)>.*?</\1>", "", markup, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def records(table):
    return [dict(zip((column.name for column in table.columns), row)) for row in table.body]


def worst_error(rows):
    """The largest distance from the truth. Ideally 0.

    Note:
        It grows with the replicates.
    """
    return abs(rows.error).max()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    spec = study(
        TRIAL,
        {"naive": "difference_in_means", "ols": "ols", "ipw": "ipw"},
        n=[50, 200],
        replicates=100,
        factors={"effect": [0, 0.5]},
        metrics={
            "off": "bias",
            "rmse": "rmse",
            "rejection_rate": "rejection_rate",
            "worst": worst_error,
            "near": "mean(abs(error) < 0.1)",
        },
    )
    return run(spec, tmp_path_factory.mktemp("results"), report=True)


def test_the_performance_table_has_every_figure_of_the_summary_and_the_ranking(results):
    rows = records(tables.performance(results._report_data))
    shown = {(int(x["n"]), float(x["effect"]), x["estimator"]): x for x in rows}
    assert len(shown) == len(rows) == 12
    for row in results.summary.dropna(subset="value").itertuples():
        value = float(shown[row.n, row.effect, row.estimator][row.metric].split()[0])
        assert value == pytest.approx(row.value, abs=row.mcse / 10)
    for row in results._report_data.rows("ranking"):
        assert shown[row["n"], row["effect"], row["estimator"]]["standing"] == row["standing"]
    assert shown[200, 0, "naive"]["standing"] == "worse"


def test_type_one_error_and_power_are_apart(results):
    data = results._report_data
    rates = results.summary.query("metric == 'rejection_rate'").set_index(["n", "effect"])
    for table, effect in [(tables.type_one_error(data), 0), (tables.power(data), 0.5)]:
        assert [(x["n"], float(x["effect"])) for x in records(table)] == [
            ("50", effect),
            ("200", effect),
        ]
        expected = rates.query("estimator == 'ols'").value[200, effect]
        assert float(records(table)[1]["ols"].split()[0]) == pytest.approx(expected)


def test_measures_are_defined_even_when_the_report_is_rebuilt_without_their_code(results):
    text = text_of(simstudy.Results.load(results.folder))
    assert "off How far the estimates lie above the truth, on average. Ideally 0." in text
    assert "worst The largest distance from the truth. Ideally 0." in text
    assert "It grows with" not in text
    assert "near mean(abs(error) < 0.1)" in text


@pytest.mark.parametrize("kind", ["metric", "score", "criterion"])
def test_every_built_in_says_what_a_good_value_is(kind):
    registry = Registry()
    for name in registry.names(kind):
        entry = registry.find(kind, name)
        if entry.origin == "simstudy":
            target = entry.load()
            plugin = target() if isinstance(target, type) else FunctionMetric(target, {})
            assert re.search("[Ii]deally|better|Near 0", definition(plugin)), name


def test_every_link_leads_to_a_file_or_a_section(results):
    markup = (results.folder / "report.html").read_text()
    links = set(map(unquote, re.findall(r'<a href="([^"]*)"', markup)))
    sections = {link for link in links if link.startswith("#")}
    assert all(f'id="{section[1:]}"' in markup for section in sections)
    beside = [
        *results.folder.glob("*.csv"),
        *results.folder.glob("figures/*"),
        *results.folder.glob("tables/*"),
    ]
    assert links - sections == {path.relative_to(results.folder).as_posix() for path in beside}


def test_a_figure_has_its_selection_and_its_measures_defined(results):
    figure = RenderedFigure("a", "A", "answer", "Read it.", "2 of 9.", ("off",), b"", b"", None)
    markup = page_html(results._report_data, [figure], [])
    (caption,) = re.findall("<figcaption>.*?</figcaption>", markup, flags=re.DOTALL)
    assert "2 of 9." in caption
    assert "lie above the truth" in caption


def test_a_table_that_is_cut_says_so(results, monkeypatch):
    assert "has them all" not in text_of(results)
    notice = "These are the first 5 rows of 12; summary.csv has them all."
    assert notice in summary_table(results._report_data, "summary", 5).caption
    monkeypatch.setattr(tables, "MOST_ROWS", 5)
    monkeypatch.setattr(tables, "_MOST_PAIRS", 7)
    monkeypatch.setattr(design, "_MOST_LEVELS", 1)
    text = text_of(results)
    assert notice in text
    assert "the first 7 rows of 12; comparisons.csv" in text
    assert "the first 5 rows of 6; convergence.csv" in text
    assert "The first 1 of 2 levels" in text
    # The rows that are left all have one effect, which must still be named.
    assert {row["effect"] for row in records(tables.performance(results._report_data))} == {"0"}


def test_twelve_estimators_in_200_scenarios_are_all_shown():
    estimators = {f"mean_{number}": "difference_in_means" for number in range(12)}
    factors = {"effect": list(range(200))}
    spec = study(TRIAL, estimators, n=30, replicates=2, factors=factors, metrics=["bias"])
    table = tables.performance(run(spec)._report_data)
    assert (len(table.body), table.selection) == (2400, "")


@pytest.fixture(scope="module")
def levels(tmp_path_factory):
    variables = {
        "W": "normal(0, 1)",
        "V": "normal(0, 1)",
        "A": "bernoulli(expit(slope * W))",
        "Y": "normal(A + W, 1)",
    }
    factors = {
        "models": {"right": {"seen": ["W", "V"]}, "wrong": {"seen": ["V"]}},
        "confounding": {"weak": {"slope": 0.1}, "strong": {"slope": 2}},
        "trim": [0.01, 0.1],
    }
    estimators = {
        "ols": {"use": "ols", "covariates": "$seen"},
        "ipw": {"use": "ipw", "clip": "$trim"},
        "naive": "difference_in_means",
    }
    spec = study(law(variables), estimators, replicates=3, factors=factors)
    return run(spec, tmp_path_factory.mktemp("levels"))


def test_each_level_is_shown_with_its_options(levels):
    data = levels._report_data
    ols, ipw, naive = design.estimators(data)
    assert ols.by_level.body == [["right", "covariates: W, V"], ["wrong", "covariates: V"]]
    assert not any("covariates" in fact for fact in ols.facts)
    assert ipw.by_level.body == [["0.01", "clip: 0.01"], ["0.1", "clip: 0.1"]]
    assert naive.by_level is None
    (generator,) = design.generators(data)
    assert generator.by_level.body == [["weak", "slope: 0.1"], ["strong", "slope: 2"]]
    models = {factor.name: factor for factor in design.factors(data)}["models"]
    assert models.levels == {"right": "seen: W, V", "wrong": "seen: V"}


def test_results_without_definitions_or_variants_still_have_a_page(levels):
    path = levels.folder / "manifest.json"
    fields = json.loads(path.read_text())
    del fields["definitions"], fields["variants"]
    path.write_text(json.dumps(fields))
    text = text_of(simstudy.rebuild(levels.folder, report=False))
    assert "run the study again" in text
    assert "wrongcovariates: V" in text
