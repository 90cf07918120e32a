"""The report's figures: they show the tables' numbers, legibly, and say what they leave out."""

import itertools
import math
import re
import shlex
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.collections import QuadMesh
from matplotlib.text import Text

import simstudy
from simstudy.report.figures import rendered_figures
from simstudy.report.figures.canvas import PAGE, PHONE
from simstudy.report.figures.catalogue import figure_makers
from simstudy.report.figures.labels import text_width, wrapped
from simstudy.report.figures.selection import selected
from simstudy.report.figures.styles import series_style, styled
from tests.studies import cli, law, run, study

HOSTILE = ["<script>window.hacked=1</script>", "=1+1", r"$\bad{$ 50% a_b|c", "_θ"]
LONG = "augmented_inverse_probability_weighting_with_a_super_learner"
METHODS = [LONG, "wild", *(f"method_{number}" for number in range(10))]
LEVELS = {
    "outcome_model": ["right", "wrong in the interaction and in the link"],
    "effect": [0, 0.3],
    "spread": [1, 1.5, 2],
    "n": [50, 100, 200, 400],
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    def failing(data):
        raise ValueError("always")

    methods = ["aipw", "ipw", "difference_in_means", "ols"]
    estimators = dict(zip(HOSTILE, methods)) | {"failing": failing}
    spec = study(estimators=estimators, n=[100, 300], replicates=100, criteria=["marginals"])
    spec["generators"]["@boot"] = {
        "use": "bootstrap",
        "data": {"generator": "law", "n": 400},
        "holdout": 0.5,
    }
    spec["metrics"] = ["bias", "coverage"]
    return run(spec, tmp_path_factory.mktemp("results"))


@pytest.fixture(scope="module")
def grid():
    """Twelve estimators in 48 scenarios, of which one estimator is far out in one."""
    rows = pd.DataFrame(
        itertools.product(*LEVELS.values(), METHODS, range(40)),
        columns=[*LEVELS, "method", "replicate"],
    )
    rows["se"] = rows.spread * (1 + rows.method.map(METHODS.index) / 10) / np.sqrt(rows.n)
    rows["estimate"] = np.random.default_rng(1).normal(rows.effect, rows.se)
    rows.loc[rows.outcome_model != "right", "estimate"] += 0.2
    is_wild = "method == 'wild' and outcome_model == 'right' and effect == 0 and spread == 1"
    rows.loc[rows.eval(f"{is_wild} and n == 400"), "estimate"] += 500
    rows["truth"] = rows.effect
    return simstudy.summarize(
        rows,
        estimate="estimate",
        se="se",
        truth="truth",
        method="method",
        replicate="replicate",
        by=list(LEVELS),
    )


@pytest.fixture(scope="module")
def tests(tmp_path_factory):
    trial = law({"A": "randomize(1/2)", "Y": "normal(effect * A, 1)"})
    estimators = {"student": {"use": "difference_in_means", "se": "pooled"}, "welch": "ols"}
    spec = study(trial, estimators, [20, 80], 400, factors={"effect": [0, 0.5]})
    return run(spec | {"metrics": ["rejection_rate"]}, tmp_path_factory.mktemp("tests"))


def values(results, metric, condition="n > 0"):
    return results.summary.query(f"metric == '{metric}' and {condition}").value.dropna().to_numpy()


def dots(axes):
    """The x, the row and the marker of every dot."""
    return [
        (x, round(y), line.get_marker())
        for line in axes.lines
        if line.get_linestyle() == "None"
        for x, y in line.get_xydata()
    ]


def vertical_lines(axes):
    return [x.get_xdata()[0] for x in axes.lines if x.get_transform() != axes.transData]


def test_the_answer_has_every_row_of_the_ranking(grid):
    accuracy, coverage = grid.plot("answer").axes
    labels = [label.get_text().replace("\n", "") for label in accuracy.get_yticklabels()]
    standing_of = {"o": "best", "D": "unclear", "x": "worse"}
    drawn = [(labels[row], standing_of[marker], x) for x, row, marker in dots(accuracy)]
    ranking = grid._report_data.rows("ranking")
    assert len(ranking) == 12 * 48
    assert sorted(drawn) == sorted(
        (x["estimator"], x["standing"], min(x["rmse_ratio"], 1000)) for x in ranking
    )
    assert accuracy.get_xscale() == "log"
    low, high = accuracy.get_xlim()
    assert all(low < x < high for _, _, x in drawn)
    assert sorted(x for x, _, _ in dots(coverage)) == sorted(values(grid, "coverage"))
    assert vertical_lines(coverage) == [0.95]


def test_the_answer_in_one_scenario_is_the_rmse_itself(results):
    accuracy, _ = results.plot("answer", generator="law", n=100).axes
    errors = results.estimates.query("generator == 'law' and n == 100 and status == 'ok'")
    rmses = np.sqrt(errors.eval("(estimate - truth) ** 2").groupby(errors.estimator).mean())
    assert sorted(x for x, _, _ in dots(accuracy)) == pytest.approx(sorted(rmses))


def test_type_i_error_and_power_stand_apart(tests):
    size, power = tests.plot("answer").axes
    assert [size.get_title(), power.get_title()] == ["Type I error", "Power"]
    for axes, effect, reference in ((size, 0, 0.05), (power, 0.5, 0.8)):
        rates = values(tests, "rejection_rate", f"effect == {effect}")
        assert sorted(x for x, _, _ in dots(axes)) == sorted(rates)
        assert vertical_lines(axes) == [reference]
    (band,) = size.patches
    assert band.get_width() == pytest.approx(2 * 1.96 * math.sqrt(0.05 * 0.95 / 400))

    titles = [axes.get_title() for axes in tests.plot("rejection_rate").axes]
    assert titles == ["Type I error, effect=0", "Power, effect=0.5"]
    tables = tests.plot("rejection_rate_grid").axes
    assert [axes.texts[0].get_text() for axes in tables] == ["Type I error (%)", "Power (%)"]
    with pytest.raises(simstudy.InputError, match='nothing to show for "power" where effect=0'):
        tests.plot("power", effect=0)


def test_a_heat_map_is_white_at_the_ideal_and_a_wild_cell_leaves_the_rest_their_colours(grid):
    (axes,) = grid.plot("bias_grid", n=400).axes
    colours = np.hstack([x.get_array() for x in axes.collections if isinstance(x, QuadMesh)])
    bias = values(grid, "bias", "n == 400").reshape(12, 12)  # (scenarios, estimators)
    redness = colours[..., 0] - colours[..., 2]
    assert bias.max() > 499
    assert (abs(redness[abs(bias) < 0.005]) < 0.05).all()
    assert (redness[bias > 0.15] > 0.3).all() and (redness[bias < -0.04] < -0.05).all()

    texts = [text.get_text().replace("\N{MINUS SIGN}", "-") for text in axes.texts]
    written = [float(text) for text in texts if re.fullmatch(r"-?\d+\.\d\d", text)]
    assert written == pytest.approx(bias.T.ravel(), abs=0.005)
    assert LONG in [text.replace("\n", "") for text in texts]


def test_a_nested_loop_plot_has_every_scenario_over_its_levels(grid):
    *panels, staircases = grid.plot("empirical_se_nested_loop").axes
    factors = [text.get_text().split(":")[0] for text in staircases.texts]
    factors = [name for name in factors if name in LEVELS]
    assert factors[:2] == ["n", "spread"]  # They matter most.
    levels = {}
    for factor, line in zip(factors, staircases.lines, strict=True):
        _, codes = np.unique(-line.get_ydata()[::2], return_inverse=True)
        levels[factor] = np.array(LEVELS[factor])[codes]
    summary = grid.summary.query("metric == 'empirical_se'")
    steps = [x for axes in panels for x in axes.lines if len(x.get_xdata()) == 2 * 48]
    for method, line in zip(METHODS, steps, strict=True):
        expected = pd.DataFrame(levels).merge(summary[summary.estimator == method]).value
        assert line.get_ydata()[::2].tolist() == expected.tolist()
    assert len({axes.get_ylim() for axes in panels}) == 1


def test_twelve_series_differ_in_colour_and_in_shape():
    styles = [series_style(position) for position in range(36)]
    assert len({x["color"] for x in styles[:12]}) == len({x["marker"] for x in styles[:12]}) == 12
    assert len({(x["color"], x["marker"]) for x in styles}) == 36


def drawn_texts(figure, monkeypatch):
    """Each text that is drawn, with its box in pixels."""
    texts, draw = [], Text.draw

    def recording(text, renderer):
        if text.get_visible() and text.get_text().strip():
            texts.append((text.get_text(), text.get_fontsize(), text.get_window_extent(renderer)))
        draw(text, renderer)

    figure.freeze_layout()
    with monkeypatch.context() as patch, styled():
        patch.setattr(Text, "draw", recording)
        figure.draw_without_rendering()
    return texts


def assert_legible(figure, monkeypatch):
    texts = drawn_texts(figure, monkeypatch)
    assert min(size for _, size, _ in texts) * 96 / 72 >= 10
    left, bottom, right, top = np.array([box.padded(-0.7).extents for _, _, box in texts]).T
    is_out = (left < 0) | (bottom < 0) | (right > figure.bbox.x1) | (top > figure.bbox.y1)
    assert not [texts[position][0] for position in np.flatnonzero(is_out)]
    meets = (left[:, None] < right) & (bottom[:, None] < top)
    assert not [(texts[i][0], texts[j][0]) for i, j in np.argwhere(np.triu(meets & meets.T, 1))]


@pytest.mark.parametrize("sheet", [PAGE, PHONE], ids=["page", "phone"])
@pytest.mark.parametrize(
    "name", ["answer", "lollipop", "bias_nested_loop", "bias_grid", "distribution", "scatter"]
)
def test_no_label_is_cut_or_covered(grid, name, sheet, monkeypatch):
    figure = figure_makers(grid._report_data, ["bias"])[name].draw(sheet).figure
    assert figure.get_figwidth() <= sheet.width + 1e-9
    assert_legible(figure, monkeypatch)


@pytest.mark.parametrize("name", ["bias", "bias_grid", "zip", "criteria_boot_marginals"])
def test_a_figure_that_is_asked_for_is_legible(results, name, monkeypatch):
    assert_legible(results.plot(name), monkeypatch)


@given(st.text("ab_ W$θ", max_size=60), st.floats(0.2, 3))
@settings(max_examples=50, derandomize=True, deadline=None)
def test_wrapping_keeps_a_label_whole(label, width):
    text = wrapped(label, width).replace(r"\$", "$")
    assert "".join(text.split()) == "".join(label.split())
    assert text_width(text) <= width


def test_labels_stay_text_in_every_layout(results):
    figures = {figure.name: figure for figure in rendered_figures(results._report_data)}
    assert next(iter(figures)) == "answer" and len(figures) > 8
    for figure in figures.values():
        assert figure.pdf.startswith(b"%PDF") and b"/Type3" not in figure.pdf
        narrow = ElementTree.fromstring(figure.narrow_svg or figure.svg)
        assert float(narrow.get("viewBox").split()[2]) * 96 / 72 <= 360
    for name in ("answer", "lollipop", "bias_by_n", "distribution"):
        for svg in filter(None, (figures[name].svg, figures[name].narrow_svg)):
            text = "".join("".join(ElementTree.fromstring(svg).itertext()).split())
            assert all(label.replace(" ", "") in text for label in HOSTILE)


@pytest.mark.parametrize("most", [1, 2, 5, 12, 30, 47, 48])
def test_a_selection_is_the_slice_that_it_names(grid, most):
    cases = grid._report_data.cases
    shown, selection = selected(cases, most)
    assert 0 < len(shown) <= most
    if most == len(cases):
        assert not selection.with_command("zip")
        return
    pattern = r"It shows (\d+) of 48 scenarios: (.*)\."
    count, conditions = re.fullmatch(pattern, *selection.sentences).groups()
    kept = dict(condition.split("=") for condition in conditions.split(", "))
    named = [
        case
        for case in cases
        if all(
            (x if isinstance(x := case.labels[name], str) else f"{x:g}") in levels.split(" or ")
            for name, levels in kept.items()
        )
    ]
    assert shown == named and int(count) == len(shown)


def test_a_figure_says_what_it_leaves_out_and_its_command_draws_more(grid, tmp_path):
    drawing = figure_makers(grid._report_data, [])["distribution"].draw(PAGE)
    sentence, command = drawing.selection.with_command("distribution").split("simstudy plot DIR")
    assert sentence.startswith("It shows 3 of 48 scenarios: n=400")
    done = cli("plot", grid.folder, *shlex.split(command), "-o", tmp_path / "more.svg")
    assert done.returncode == 0, done.stderr
    assert "Only n=50. It shows 3 of 12 scenarios" in (tmp_path / "more.svg").read_text()

    assert "It shows 1 of 48 scenarios" in grid.plot("zip").get_supxlabel()
    assert not grid.plot("bias_nested_loop").get_supxlabel()


def test_values_far_out_are_cut_with_notice(tmp_path):
    def wild(data):
        return {"mean": float(data.outcome[0] ** -3)}

    noise = law({"Y": "normal(0, 1)"})
    results = run(study(noise, {"mean": "mean", "wild": wild}, 10, 200), tmp_path)
    assert "goes on beyond it" in results.plot("distribution").get_supxlabel()
    figure = results.plot("scatter")
    left_out = int(re.search(r"outside their panels: (\d+)", figure.get_supxlabel())[1])
    assert len(dots(figure.axes[0])) + left_out == 200


@pytest.mark.parametrize(("suffix", "type_3"), [("pdf", b"/Type3"), ("ps", b"/FontType 3 ")])
def test_a_saved_figure_has_no_type_3_font(tests, tmp_path, suffix, type_3):
    before = dict(matplotlib.rcParams)
    tests.plot("power").savefig(tmp_path / f"power.{suffix}")
    content = (tmp_path / f"power.{suffix}").read_bytes()
    assert b"DejaVuSans" in content and type_3 not in content
    assert dict(matplotlib.rcParams) == before


def test_results_display_plot_and_load(results):
    loaded = simstudy.Results.load(results.folder)
    assert loaded.summary.equals(results.summary)
    assert "&lt;script&gt;" in loaded._repr_html_()
    (axis,) = loaded.plot("bias", generator="law").axes
    plotted = values(results, "bias", f"generator == 'law' and estimator == '{HOSTILE[0]}'")
    assert axis.lines[0].get_ydata().tolist() == plotted.tolist()
    assert "<svg" in loaded.plot("zip", where={"n": "100"})._repr_svg_()


@pytest.mark.parametrize(
    ("name", "where", "message"),
    [
        ("covrage", {}, 'did you mean "coverage"'),
        ("zip", {"m": 100}, 'there is no factor "m"'),
        ("zip", {"n": 7}, 'no level of n is called "7"'),
        ("overlap", {"n": 100}, "is not drawn by scenario"),
        ("calibration", {}, "nothing to show"),
    ],
)
def test_a_figure_that_cannot_be_drawn_is_refused(results, name, where, message):
    with pytest.raises(simstudy.InputError, match=message):
        results.plot(name, **where)


def test_a_wild_estimator_leaves_the_others_legible(tmp_path, monkeypatch):
    def wild(data):
        return {"mean": float(data.outcome[0]) * 1e12}

    def shifted(data):
        return {"mean": float(data.outcome.mean()) + 0.5}

    estimators = {"mean": "mean", "shifted": shifted, "wild": wild}
    results = run(study(law({"Y": "normal(0, 1)"}), estimators, [20, 80], 100), tmp_path)
    answer = results.plot("answer")
    assert answer.get_supxlabel() == "Marks beyond the scale are drawn at its end: 2."
    assert len(dots(answer.axes[0])) == 6 and answer.axes[0].get_xlim()[1] < 2000
    loops = results.plot("bias_nested_loop")
    assert loops.axes[0].get_yscale() == "symlog"
    heat_map = results.plot("bias_grid")
    assert any(re.fullmatch(r"0\.[45]\d+", x.get_text()) for x in heat_map.axes[0].texts)
    for figure in (answer, loops, heat_map):
        assert_legible(figure, monkeypatch)
