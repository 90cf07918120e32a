"""`report.html` in Chromium: on a desktop, on a phone, without its script, and on paper."""

import shutil
import subprocess

import pytest

from simstudy.report.page import page_html
from tests.studies import law, run, study

SCRIPT = "</script><script>window.hacked=1</script>"
IMAGE = "\"><img src=x onerror='window.hacked=1'>"
ESTIMATORS = {SCRIPT: "aipw", IMAGE: "ipw", r"$\bad{$ 50% a_b|c": "difference_in_means"}
PERFORMANCE = "#table-summary"
DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 844}


def failing(data):
    raise ValueError(IMAGE)


def hostile_metric(rows):
    """`</code></script><img src=x onerror='window.hacked=1'>`."""
    return rows.estimate.mean()


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A report in which every text that a user can write is markup."""
    spec = study(
        estimators=ESTIMATORS | {"failing": failing},
        replicates=30,
        title=SCRIPT,
        aims=IMAGE,
        factors={"level": {SCRIPT: {"unread": IMAGE}, IMAGE: {"unread": SCRIPT}}},
        metrics={"bias": "bias", "rmse": "rmse", "<b>mean": hostile_metric},
        criteria=["copies"],
    )
    table = {"generator": "law", "n": 200}
    spec["generators"]["@boot"] = {"use": "bootstrap", "data": table, "holdout": 0.5}
    return run(spec, tmp_path_factory.mktemp("hostile"), report=True).folder / "report.html"


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A page without figures, whose table has 18 rows and every default metric."""
    variables = {"W": "normal(0, 1)", "A": "bernoulli(expit(W))", "Y": "normal(effect * A + W, 1)"}
    estimators = {"naive": "difference_in_means", "ols": "ols", "ipw": "ipw"}
    spec = study(law(variables), estimators, [200, 50, 1000], 30, factors={"effect": [0, -0.5]})
    results = run(spec | {"reference": "ols"}, tmp_path_factory.mktemp("wide"))
    path = results.folder / "page.html"
    path.write_text(page_html(results._report_data, [], []), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("Chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def visit(browser):
    """Opens a page, which must log nothing and request nothing, whatever is then done to it."""
    pages, messages, requests, addresses = [], [], [], []

    def open_page(path, viewport=DESKTOP, scripts=True):
        page = browser.new_page(viewport=viewport, java_script_enabled=scripts)
        page.on("console", lambda message: messages.append(message.text))
        page.on("pageerror", lambda error: messages.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        pages.append(page)
        addresses.append(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not messages
    assert [url for url in requests if not url.startswith("data:")] == addresses


def headings(page):
    return page.locator(f"{PERFORMANCE} thead th").all_text_contents()


def column(page, name):
    """The texts of a column of the performance table, in the rows that are shown."""
    position = headings(page).index(name) + 1
    cells = page.locator(f"{PERFORMANCE} tbody tr:visible > :nth-child({position})")
    return [text.strip() for text in cells.all_text_contents()]


def choose(page, name, level):
    page.locator(PERFORMANCE).get_by_role("combobox", name=name, exact=True).select_option(
        label=level
    )


def sort_button(page, name):
    return page.locator(f"{PERFORMANCE} thead button").nth(headings(page).index(name))


def test_users_text_stays_text(visit, hostile):
    page = visit(hostile)
    assert page.title() == page.inner_text("h1") == SCRIPT
    assert set(ESTIMATORS) < set(column(page, "estimator"))
    assert "<b>mean" in headings(page)
    assert "</code></script><img src=x" in page.inner_text(f"{PERFORMANCE} .glossary")
    assert IMAGE in page.inner_text(".alerts")

    choose(page, "level", IMAGE)
    choose(page, "estimator", SCRIPT)
    page.locator(PERFORMANCE).get_by_role("searchbox").fill("<img")
    assert column(page, "generator") == ["law", "@boot"]
    assert f"level = {IMAGE}, estimator = {SCRIPT}" in page.inner_text(f"{PERFORMANCE} .count")
    assert SCRIPT in page.inner_text("#chart .panel")

    assert page.evaluate("[window.hacked, document.scripts.length]") == [None, 1]
    assert "hacked" not in page.evaluate("document.scripts[0].text")
    assert page.locator("b, img:not(figure img)").count() == 0
    assert page.evaluate("[...document.images].every(x => x.naturalWidth > 0)")


def test_the_contents_list_every_section(visit, hostile):
    page = visit(hostile)
    sections = page.locator("h2").all_inner_texts()
    assert page.locator("nav a").all_inner_texts() == ["The answer", *sections]
    assert {"Aims", "Data-generating mechanisms", "Estimands", "Methods"} < set(sections)
    assert "Does the generator copy its training rows?" in page.inner_text("#criteria")


def test_filters_combine_and_count(visit, wide):
    page = visit(wide)
    count = page.locator(f"{PERFORMANCE} [role=status]")
    assert count.inner_text() == "Showing 18 of 18 rows."
    choose(page, "n", "50")
    choose(page, "effect", "0")
    assert column(page, "estimator") == ["naive", "ols", "ipw"]
    assert count.inner_text() == "Showing 3 of 18 rows, where effect = 0, n = 50."
    search = page.locator(PERFORMANCE).get_by_role("searchbox")
    search.fill("OLS")
    search.press("Enter")
    assert column(page, "estimator") == ["ols"]

    page.locator(PERFORMANCE).get_by_role("button", name="Clear").click()
    count.filter(has_text="18 of 18").wait_for()
    worse = column(page, "standing").count("worse")
    choose(page, "standing", "worse")
    assert column(page, "standing") == ["worse"] * worse != []


@pytest.mark.parametrize("name", ["n", "effect", "bias", "relative_bias"])
def test_the_keyboard_sorts_by_number_with_empty_cells_last(visit, wide, name):
    page = visit(wide)
    original = column(page, name)
    numbers = sorted(float(text.split()[0]) for text in original if text)
    for expected in (numbers, numbers[::-1]):
        sort_button(page, name).press("Enter")
        texts = column(page, name)
        assert [float(text.split()[0]) for text in texts[: len(numbers)]] == expected
    sort_button(page, name).press("Enter")
    assert column(page, name) == original


def test_the_chart_draws_the_chosen_scenario(visit, wide):
    page = visit(wide)
    page.locator("#chart select").select_option(label="effect=-0.5, n=1000")
    choose(page, "n", "1000")
    choose(page, "effect", "-0.5")
    biases = [float(text.split()[0]) for text in column(page, "bias")]
    panel = page.locator("#chart .panel").first
    dots = [float(dot.get_attribute("cx")[:-1]) for dot in panel.locator("circle").all()]
    zero = float(panel.locator(".ideal").first.get_attribute("x1")[:-1])
    scale = (dots[0] - zero) / biases[0]
    assert scale > 0
    assert dots == pytest.approx([zero + scale * bias for bias in biases])


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE])
@pytest.mark.parametrize("scripts", [True, False])
def test_headings_and_labels_stay_in_view(visit, wide, viewport, scripts):
    page = visit(wide, viewport | {"height": 500}, scripts)
    last_row = page.locator(f"{PERFORMANCE} tbody tr").last
    last_row.locator("td").last.scroll_into_view_if_needed()
    frame = page.locator(f"{PERFORMANCE} .scroll").bounding_box()
    heading = page.locator(f"{PERFORMANCE} thead th").last.bounding_box()
    assert heading["y"] == pytest.approx(frame["y"], abs=2)
    edge = frame["x"]
    for label in last_row.locator("th:visible").all():
        box = label.bounding_box()
        assert box["x"] == pytest.approx(edge, abs=2)
        edge = box["x"] + box["width"]
    assert frame["x"] < edge <= heading["x"] < frame["x"] + frame["width"]


def test_the_page_is_whole_without_its_script(visit, wide):
    page = visit(wide, scripts=False)
    assert page.locator("button, select, input").count() == 0
    assert page.locator(f"{PERFORMANCE} tbody tr:visible").count() == 18
    assert page.locator(f"{PERFORMANCE} .glossary dd").first.is_visible()


def test_a_phone_never_scrolls_sideways(visit, hostile, wide):
    for path in (hostile, wide):
        page = visit(path, PHONE)
        page.evaluate("document.querySelectorAll('details').forEach(x => { x.open = true })")
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_the_first_screen_has_the_answer(visit, hostile):
    page = visit(hostile)
    for part in ("h1", ".design", ".alerts", ".claims li", ".answer img"):
        box = page.locator(part).first.bounding_box()
        assert box["y"] + box["height"] <= DESKTOP["height"], part


def test_a_phone_gets_figures_at_nearly_full_size(visit, hostile):
    page = visit(hostile, PHONE)
    scales = page.evaluate("[...document.images].map(x => x.width / x.naturalWidth)")
    assert min(scales) > 0.85  # The wide ones would shrink to 0.4.


def printed(page, paper):
    """The text of the page as a PDF, without white space, since a cell may wrap."""
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on the PATH")
    command = ["pdftotext", "-raw", "-", "-"]
    text = subprocess.run(command, input=page.pdf(format=paper), capture_output=True, check=True)
    return "".join(text.stdout.decode().split())


@pytest.mark.parametrize(("paper", "scripts"), [("A4", True), ("Letter", False)])
def test_print_keeps_every_cell_and_what_is_folded_away(visit, wide, paper, scripts):
    page = visit(wide, scripts=scripts)
    assert len(headings(page)) > 20
    text = printed(page, paper)
    cells = page.locator(f"{PERFORMANCE} td, #table-convergence td").all_text_contents()
    assert [cell for cell in cells if "".join(cell.split()) not in text] == []
    assert [heading for heading in headings(page) if heading not in text] == []
    assert page.locator(f"{PERFORMANCE} table").count() == 1


def test_print_keeps_to_the_filter_and_states_it(visit, wide):
    page = visit(wide)
    every_size = column(page, "effective_size_control")
    choose(page, "n", "200")
    shown = column(page, "effective_size_control")
    text = printed(page, "A4")
    assert "Showing6of18rows,wheren=200." in text
    assert [size.replace(" ", "") in text for size in every_size if size] == [
        size in shown for size in every_size if size
    ]
