"""The report's figures."""

from xml.etree import ElementTree

import pytest

import simstudy
from simstudy.report.figures import rendered_figures
from tests.studies import run, study

HOSTILE = ["<script>window.hacked=1</script>", "=1+1", r"$\bad{$ 50% a_b|c"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    def failing(data):
        raise ValueError("<img src=x onerror='window.hacked=1'>")

    estimators = dict(zip(HOSTILE, ["aipw", "ipw", "difference_in_means"])) | {"failing": failing}
    spec = study(
        estimators=estimators,
        n=[100, 300],
        replicates=200,
        title=HOSTILE[0],
        aims=HOSTILE[0],
        criteria=["marginals", "copies"],
    )
    spec["generators"]["@boot"] = {
        "use": "bootstrap",
        "data": {"generator": "law", "n": 400},
        "holdout": 0.5,
    }
    return run(spec, tmp_path_factory.mktemp("results"))


def test_labels_stay_text(results):
    figures = rendered_figures(results._report_data)
    assert len(figures) > 8
    texts = {x.strip() for figure in figures for x in ElementTree.fromstring(figure.svg).itertext()}
    assert set(HOSTILE[1:]) <= texts


@pytest.mark.parametrize("name", ["bias", "bias_grid", "lollipop", "zip", "scatter"])
def test_long_labels_stay_inside_a_figure(results, name):
    figure = results.plot(name)
    figure.draw_without_rendering()
    width, height = figure.get_size_inches()
    drawn = figure.get_tightbbox()
    assert 0 <= drawn.x0 < drawn.x1 <= width
    assert 0 <= drawn.y0 < drawn.y1 <= height


def test_results_display_plot_and_load(results):
    loaded = simstudy.Results.load(results.folder)
    assert loaded.summary.equals(results.summary)
    assert "&lt;script&gt;" in loaded._repr_html_()
    (axis,) = loaded.plot("bias", generator="law").axes
    plotted = (
        results.summary.query("generator == 'law' and metric == 'bias'")
        .groupby("estimator")
        .value.agg(list)
    )
    assert axis.lines[0].get_ydata().tolist() == plotted[HOSTILE[0]]
    assert "<svg" in loaded.plot("zip", n=100)._repr_svg_()
    with pytest.raises(simstudy.InputError, match='did you mean "coverage"'):
        loaded.plot("covrage")
