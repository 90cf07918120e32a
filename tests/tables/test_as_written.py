"""A table is read as it is written, or the user is asked."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simstudy import InputError
from simstudy.data.schema import find_label, positive_label
from simstudy.tables import Roles, Table, require_complete


@pytest.fixture
def load(tmp_path):
    """From a file's text to its data frame and the notes, with `file` as the file's options."""

    def load(content, file=None, cluster=None, **roles):
        path = tmp_path / "t.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        (batch,), notes = Roles(**roles).load([Table.read(path, **(file or {}))], cluster)
        return batch.frame(), "; ".join(notes)

    return load


def with_column(cells):
    """A table whose column x holds `cells`."""
    return "x,y\n" + "".join(f"{cell},{i % 3}.5\n" for i, cell in enumerate(cells))


def test_labels_that_differ_in_case_stay_apart(load):
    frame, notes = load(with_column(["AABB", "AaBb", "Aabb", "aabb"]))
    assert frame.x.tolist() == ["AABB", "AaBb", "Aabb", "aabb"]
    assert "differ only in case" in notes


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["1.1", "1.10", "01234"], ["1.1", "1.10", "01234"]),
        (["250", "250.0"], ["250", "250.0"]),
        (["EU", "NA", "None"], ["EU", "NA", "None"]),
        (["<5", "7", "8"], ["<5", "7", "8"]),
        (["9007199254740993", "9007199254740992"], ["9007199254740993", "9007199254740992"]),
        (["10", "9", "2"], [10, 9, 2]),
    ],
)
def test_categorical_keeps_text_as_it_is(load, cells, labels):
    assert load(with_column(cells), categorical=("x",))[0].x.tolist() == labels


def test_na_is_missing_among_codes_and_wherever_the_study_says(load):
    assert load(with_column([1, "NA", 2]), categorical=("x",))[0].x.isna().tolist() == [0, 1, 0]
    words = with_column(["EU", "NA", "US"])
    assert "add na: [NA]" in load(words, categorical=("x",))[1]
    assert load(words, {"na": ("NA",)}, categorical=("x",))[0].x.isna().tolist() == [0, 1, 0]


def test_clusters_are_not_merged_as_numbers(load):
    assert load(with_column(["1.1", "1.10", "1.1"]), cluster="x")[0].x.nunique() == 2


def test_a_label_finds_its_own_spelling_first():
    assert find_label(["1.1", "1.10"], "1.10") == 1
    assert find_label(["1.0", "2.0"], 2) == 1
    with pytest.raises(InputError):
        find_label(["1.10", "1.100"], 1.1)


@pytest.mark.parametrize(
    "values", [range(20_000, 50_000, 1000), range(1990, 2020), [3**k for k in range(20)]]
)
def test_a_sorted_column_is_a_covariate(load, values):
    assert load(with_column(values))[0].x.tolist() == list(values)


def test_row_numbers_are_left_out_in_any_order(load):
    frame, notes = load(with_column(np.random.default_rng(0).permutation(30) + 1))
    assert list(frame) == ["y"]
    assert "identifiers or empty: x" in notes


def test_a_column_with_no_name_is_listed(load):
    assert "column 2 of t.csv has no name" in load("x,,y,\n1,7,2,\n3,8,4,\n")[1]
    assert "column 4" not in load("x,,y,\n1,7,2,\n3,8,4,\n")[1]


def test_a_column_that_is_not_used_never_stops_the_study(load):
    ids = [*range(100, 129), "129b"]
    assert list(load(with_column(ids).replace("x,", "patient_id,"))[0]) == ["y"]
    codes = [f"{100 + i}{letter}" for i, letter in enumerate("ABCDEF" * 5)]
    assert list(load(with_column(codes))[0]) == ["y"]
    messy = "y,x,x,when\n1.5,<5,inf,31/01/2024\n2.5,7,#REF!,01/02/2024\n"
    assert load(messy, outcome="y", covariates=())[0].y.tolist() == [1.5, 2.5]


@pytest.mark.parametrize(
    ("content", "y"),
    [
        ("y\n1 200\n950\n978\n", [1200, 950, 978]),
        ("y\n\u22123\n950\n978\n", [-3, 950, 978]),
        ("y,z\nNA,NA\n2,3\n4,5\n", [np.nan, 2, 4]),
        ("y,z\n-,-\n2,3\n4,5\n", [np.nan, 2, 4]),
        ("sex,y\nm,\nf,3\nm,5\n", [np.nan, 3, 5]),
        ("surgery,y\nPartial hip,4\nResurfacing,6\nPartial hip,5\nTotal hip,5\n", [4, 6, 5, 5]),
        ("surgery,y\nPartial,4\nPartial,6\nPartial,2\nTotal,7\n", [4, 6, 2, 7]),
        ("site,y\nNew York,4\nSan Jose,6\nNew York,\n", [4, 6, np.nan]),
        ("a,y\n0,1\n1,3\n1,2\n1,2\n", [1, 3, 2, 2]),
        ("site,y\nx,4\nz,6\n,1 200\n", [4, 6, 1200]),
    ],
)
def test_rows_of_data_are_not_trimmed(load, content, y):
    frame, notes = load(content)
    np.testing.assert_array_equal(frame.y, y)
    assert "skipped" not in notes


@pytest.mark.parametrize(
    "footer", ["Total,2,16.5", ",2,16.5", "Mean,0.5,4.1", ",0.5,4.125", "x,2,16.5\nSD,0.58,1.7"]
)
def test_sums_and_means_are_named_in_a_refusal(load, footer):
    with pytest.raises(InputError, match=r"t\.csv:6: this row holds the sums or means"):
        load(f"site,a,y\nn,0,2.5\ns,1,3.5\nn,0,4.0\ns,1,6.5\n{footer}\n", treatment="a")


def test_the_encoding_and_every_skipped_line_are_listed(load):
    content = "Export\n\nx,y,z\nkg,mmol/L,\n1,2,é\n\n,,\n3,4,b\n# checked\n5,6,c\nSource: us,,\n"
    frame, notes = load(content)
    assert frame.x.tolist() == [1, 3, 5]
    assert notes.split("; ") == [
        "t.csv is in utf-8",
        "skipped in t.csv (title): lines 1-2",
        "skipped in t.csv (empty): lines 6-7",
        "skipped in t.csv (notes): lines 9, 11",
        "skipped in t.csv (units): line 4",
    ]


@pytest.mark.parametrize(
    ("cells", "line"),
    [
        (["0.6", "<0.5", "<0.5", "<0.5", "0.8"], 3),
        (["25", "22%", "19%", "31"], 3),
        (["25%", "22%", "19", "31%"], 4),
        (["unknown", "1", "2", "3"], 2),
        (["1", "2", "None"], 4),
        (["60", "5'11", "70"], 3),
        (["60", "1 2", "70"], 3),
        (["60", "(12)", "70"], 3),
        (["1", "#DIV/0!", "#DIV/0!"], 3),
        (["north", "#N/A", "south"], 3),
        (["31/01/2024", "01/02/2024"], 2),
        (["2024-01-31", "2024-02-30", "2024-03-01"], 3),
        (["2024-01-31", "soon", "2024-03-01"], 3),
    ],
)
def test_a_stray_cell_is_placed(load, cells, line):
    with pytest.raises(InputError, match=rf't\.csv:{line}: ".*" in column "x"'):
        load(with_column(cells))


def test_a_label_that_begins_like_a_month_is_no_date(load):
    assert load(with_column(["Marker 12", "Decile 10"]))[0].x.tolist() == ["Marker 12", "Decile 10"]


def test_per_cent_is_divided_and_dates_become_days(load):
    assert load(with_column(["25%", "7.5 %"]))[0].x.tolist() == [0.25, 0.075]
    assert load(with_column(["%25", "%50"]))[0].x.tolist() == [0.25, 0.5]
    dates = ["1970-01-03", "2000-01-01 12:00", "", "1970-01-02T06:00:00+06:00"]
    np.testing.assert_array_equal(load(with_column(dates))[0].x, [2, 10957.5, np.nan, 1])


def test_a_likely_missing_code_is_named_and_can_be_declared(load):
    content = with_column([22.5, "-99.0", 31, "-9.9e1", 27])
    assert '"x" holds -99: if that means missing, add na: [-99]' in load(content)[1]
    frame, notes = load(content, {"na": (-99,)}, missing="drop")
    assert frame.x.tolist() == [22.5, 31, 27]
    assert "-99" not in notes
    assert "holds" not in load(with_column([45, 99, 71, 88, 23]))[1]
    words = load(with_column([1, "refused", 2]), {"na": ("refused",)})[0]
    assert words.x.isna().tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("labels", "one"),
    [
        (("No", "Yes"), 1),
        (("T", "F"), 0),
        (("Drug", "Placebo"), 0),
        (("smoker", "non-smoker"), 0),
        ((1, 2), 1),
        (("F", "M"), None),
        (("Active", "New"), None),
        (("Control", "Placebo"), None),
        (("Not improved", "Worse"), None),
        (("1.1", "1.10"), None),
    ],
)
def test_the_treated_arm_is_never_chosen_from_one_word(labels, one):
    assert positive_label(labels) == one


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        ("cp1252", ["Zürich", "São Paulo"]),
        ("utf-16", ["Łódź", "北京"]),
        ("cp1251", ["Москва", "Омск"]),
        ("gbk", ["北京", "上海"]),
    ],
)
def test_the_encoding_is_detected(load, encoding, cities):
    assert load(with_column(cities * 8).encode(encoding))[0].x.tolist() == cities * 8


def test_the_encoding_can_be_stated(load):
    content = with_column(["Αθήνα", "Πάτρα"]).encode("cp1253")
    frame, notes = load(content, {"encoding": "cp1253"})
    assert frame.x.tolist() == ["Αθήνα", "Πάτρα"]
    assert "t.csv is in cp1253" in notes
    for wrong in ("utf-8", "greekish"):
        with pytest.raises(InputError, match="cannot read this as text"):
            load(content, {"encoding": wrong})


def test_each_option_changes_the_digest(tmp_path):
    (tmp_path / "t.csv").write_text("y\n1\n")
    options = [{}, {"na": (1,)}, {"na": (2,)}, {"encoding": "cp1250"}, {"decimal": ","}]
    assert len({Table.read(tmp_path / "t.csv", **x).digest for x in options}) == len(options)


def test_a_missing_label_is_placed(tmp_path):
    (tmp_path / "t.csv").write_text(with_column(["a", "b", "NA"]))
    table = Table.read(tmp_path / "t.csv")
    with pytest.raises(InputError, match=r't\.csv:4: "x" is missing here'):
        require_complete(table, Roles().load([table])[0][0], ["x"])


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(-(10**9), 10**9), min_size=2, max_size=6), st.sampled_from(" ',"))
def test_grouped_digits_survive(tmp_path_factory, cents, separator):
    path = tmp_path_factory.mktemp("t") / "t.csv"
    cells = [f"{cent / 100:,.2f}".replace(",", separator) for cent in cents]
    path.write_text("i\tx\n" + "".join(f"1\t{cell}\n" for cell in cells))
    assert Table.read(path).numbers("x").tolist() == [cent / 100 for cent in cents]
