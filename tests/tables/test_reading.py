"""Tables as people save them."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simstudy
from simstudy.tables import Table
from simstudy.tables.roles import Roles
from simstudy.tables.spreadsheet import guard, unguard

HEADER = "site,body weight,A,Y"
ROWS = ["Zürich,1234.5,Yes,0.25", "Köln,70,No,-1.5", "Zürich,,No,3", "São Paulo,81.25,Yes,1e-3"]
CLEAN = "\n".join([HEADER, *ROWS, ""])
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": EUROPEAN,
    "european thousands": "sep=;\n" + EUROPEAN.replace("1234", "1.234"),
    "thousands": CLEAN.replace("1234.5", '"1,234.50"'),
    "title": "Trial export, 2024\n\n" + CLEAN,
    "padded title": "Trial export,,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("Köln", "\n,,,\nKöln") + ",,,\n\n",
    "units": CLEAN.replace("Y\n", "Y\n,kg,,mm\n"),
    "footer": CLEAN + "\nSource: the registry\n",
    "padded footer": CLEAN + ",,,\nSource: the registry,,,\nAll rights reserved,,,\n",
    "comments": "# Exported: 2024\n" + CLEAN.replace("Köln", "# the second site\nKöln"),
    "grouped by spaces": EUROPEAN.replace("1234", "1\u202f234"),
    "grouped by apostrophes": CLEAN.replace("1234", "1'234"),
    "currency": CLEAN.replace(",1234", ",$1234").replace(",70", ",$70").replace(",81", ",$81"),
    "double spaced": CLEAN.replace("\n", "\r\r\n"),
    "write.csv": "\n".join(
        [f'"",{HEADER}', *(f'"{i}",{row}' for i, row in enumerate(ROWS))]
    ).replace(",,", ",NA,"),
    "write.table": "\n".join([HEADER, *(f'"{i}",{row}' for i, row in enumerate(ROWS))]),
    "spaces": CLEAN.replace(",", " , ").replace("São P", "São\u00a0P"),
    "case": CLEAN.replace("A,Y", "a,y").replace("No,3", "No,+3").replace("81.25,Yes", "81.25,Yes "),
    "decomposed": CLEAN.replace("ü", "u\u0308", 1).replace("-1.5", "\u22121.5"),
}


def read(tmp_path, content, name="t.csv", **options):
    if content is not None:
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    sheet, decimal = options.pop("sheet", None), options.pop("decimal", None)
    roles = Roles(**{"treatment": "A", "outcome": "Y"} | options)
    return roles.load([Table.read(tmp_path / name, sheet=sheet, decimal=decimal)])[0][0].frame()


EXPECTED = pd.DataFrame(
    {
        "site": ["Zürich", "Köln", "Zürich", "São Paulo"],
        "body weight": [1234.5, 70, np.nan, 81.25],
        "A": ["Yes", "No", "No", "Yes"],
        "Y": [0.25, -1.5, 3, 0.001],
    }
)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_clean_file(tmp_path, form):
    pd.testing.assert_frame_equal(read(tmp_path, FORMS[form]), EXPECTED)


def test_a_name_may_begin_like_a_comment(tmp_path):
    assert read(tmp_path, "# of visits,A,Y\n3,0,1.5\n5,1,2.5\n")["# of visits"].tolist() == [3, 5]


def test_utf_8_is_never_taken_for_windows_text(tmp_path):
    assert read(tmp_path, "G,A,Y\n" + "赌拔标悲,1,2\nmi,0,3\n" * 9).G[0] == "赌拔标悲"


def test_a_workbook_with_a_title_and_other_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("data")
    for row in [
        [None, "Export", datetime.date(2024, 1, 1)],
        [],
        *(
            [None, *x]
            for x in [
                EXPECTED.columns,
                *EXPECTED.astype(object).where(EXPECTED.notna(), None).to_numpy(),
            ]
        ),
    ]:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    pd.testing.assert_frame_equal(read(tmp_path, None, "t.xlsx"), EXPECTED)
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(simstudy.InputError, match="several tables"):
        read(tmp_path, None, "t.xlsx")
    assert len(read(tmp_path, None, "t.xlsx", sheet="data")) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("70", "<5"), r't\.csv:3: "<5" in column "body weight" is not written'),
        (CLEAN.replace("70,", "70,5,"), r"t\.csv:3: this row has 5 cells"),
        (CLEAN.replace("Köln,70,No,-1.5", "Köln,70"), r"t\.csv:3: this row has 2 cells"),
        (CLEAN.replace("site", "Y"), 'two columns are called "Y"'),
        ("A;Y\n0;1,234\n1;2,500\n", r't\.csv:2: "1,234" .* could be 1234 or 1.234'),
        (
            "A,Y,W\n" + "".join(f"{i % 2},1.5,{i} kg\n" for i in range(20)),
            r't\.csv:2: "0 kg" in column "W"',
        ),
        ("1,2\n0,3\n", "needs a row of column names"),
        ("", "needs a header"),
        (b"A,Y\n" + b"1,2\n" * 200 + b"0,1\x003\n", r"t\.csv:202: .* is not written"),
        (CLEAN + "Total,1385.75,,1.751\n", r"t\.csv:6: .* sums or means"),
        ('A,Y,W\n0,1,a\n1,2,"b\n0,3,c\n1,4,d\n', r"t\.csv:3: a quotation mark is never closed"),
        ("A,Y\n0,1.5,7\n0,2.5,8\n1,3.5,9\n", r"t\.csv:1: the header names 2 columns"),
        (b"PK\x03\x04\x00\x00\x00\x01" * 20, "not text"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_placed(tmp_path, content, message):
    with pytest.raises(simstudy.InputError, match=message):
        read(tmp_path, content)


def test_the_decimal_mark_can_be_stated_and_no_other_column_sets_it(tmp_path):
    assert read(tmp_path, "A;Y\n0;1,234\n1;2,500\n", decimal=",").Y.tolist() == [1.234, 2.5]
    assert read(tmp_path, "A;Y\n0;250\n1;1.000\n", decimal=",").Y.tolist() == [250, 1000]
    listing = 'A,Y,W\n0,1.234,"1,2"\n1,2.500,"3,4"\n'
    assert read(tmp_path, listing, covariates=()).Y.tolist() == [1.234, 2.5]
    for delimiter in ";\t":
        with pytest.raises(simstudy.InputError, match=r"could be 1\.234 or 1234"):
            read(tmp_path, "A;Y;W\n0;1.234;0,5\n1;2.500;1\n".replace(";", delimiter))


def test_identifiers_are_not_covariates_and_the_run_says_so(tmp_path, capsys):
    rng = np.random.default_rng(0)
    columns = {
        "patient_id": rng.permutation(900)[:30],
        "record": range(30),
        "name": [f"p{i}x" for i in range(30)],
    }
    frame = pd.DataFrame(
        columns
        | {"age": rng.integers(20, 80, 30), "A": np.arange(30) % 2, "Y": rng.normal(size=30)}
    )
    simstudy.check(
        {
            "generators": {
                "g": {"use": "bootstrap", "data": frame, "treatment": "A", "outcome": "Y"}
            }
        },
        workers=0,
    )
    assert (
        "covariates: age; 30 rows; left out as identifiers or empty: patient_id, record, name"
        in capsys.readouterr().out
    )


def test_a_study_gives_the_options_of_its_file_and_the_run_says_how_it_was_read(tmp_path, capsys):
    rows = "".join(f"{i % 2},{i * i % 7}.5,{-99 if i == 3 else i % 5}\n" for i in range(20))
    (tmp_path / "t.csv").write_bytes(("Αθήνα\nA,Y,W\n" + rows).encode("cp1253"))
    data = {"path": str(tmp_path / "t.csv"), "encoding": "cp1253", "na": [-99]}
    table = {"use": "bootstrap", "data": data, "outcome": "Y", "missing": "drop"}
    study = {"generators": {"g": table}, "estimators": ["mean"], "replicates": 2}
    simstudy.run(study, out=tmp_path / "out", workers=0, report=False, quiet=False)
    printed = "19 rows; t.csv is in cp1253; skipped in t.csv (title): line 1; dropped 1"
    assert printed in capsys.readouterr().out


@given(
    st.lists(st.floats(-1e12, 1e12), min_size=2, max_size=8),
    st.sampled_from([",.", ";,", "\t.", "\t,"]),
)
def test_numbers_survive_any_dialect(tmp_path_factory, values, dialect):
    folder, frame = tmp_path_factory.mktemp("t"), pd.DataFrame({"A": 0.5, "Y": values})
    assert (
        read(folder, frame.to_csv(sep=dialect[0], decimal=dialect[1], index=False)).Y.tolist()
        == values
    )


@given(st.text("'=+-@a1 ", max_size=5))
def test_a_guarded_text_is_no_formula_and_comes_back(text):
    assert unguard(guard(text)) == text
    assert not (guard(text).startswith(("=", "@")) and len(text) > 1)
