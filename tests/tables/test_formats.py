"""Files whose cells have types, which are kept."""

import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import rdata

from simstudy import InputError
from simstudy.tables import Roles, Table
from simstudy.tables.export import write_table

FRAME = pd.DataFrame({"site": ["Köln", "NA", "Köln"], "a": [0, 1, 1], "y": [1.234, np.nan, 2.5]})
WRITERS = {
    "t.parquet": lambda frame, path: frame.to_parquet(path),
    "t.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "t.dta": pyreadstat.write_dta,
    "t.sav": pyreadstat.write_sav,
    "t.zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "t.xpt": pyreadstat.write_xport,
    "t.rds": lambda frame, path: rdata.write_rds(path, frame.astype({"site": object})),
    "t.RData": lambda frame, path: rdata.write_rda(path, {"d": frame.astype({"site": object})}),
}


def load(table, **roles):
    (batch,), notes = Roles(**roles).load([table])
    return batch, "; ".join(notes)


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_frame_that_was_saved(tmp_path, name):
    WRITERS[name](FRAME, tmp_path / name)
    frame = load(Table.read(tmp_path / name, decimal=","))[0].frame()
    pd.testing.assert_frame_equal(frame, FRAME)


@pytest.mark.parametrize("name", [*WRITERS, "t.csv.gz", "t.sas7bdat"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x01\x02 not a table" * 50)
    with pytest.raises(InputError, match=f"{name}: cannot read the table"):
        load(Table.read(tmp_path / name))


def test_csv_is_never_written_under_another_formats_suffix(tmp_path):
    with pytest.raises(InputError, match=r"give a \.csv or \.parquet file"):
        write_table(tmp_path / "t.rds", pa.table({"y": [1.5]}))


def test_a_gzipped_file(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a;y\n0;1,5\n1;2,5\n"))
    assert Table.read(tmp_path / "t.csv.gz").numbers("y").tolist() == [1.5, 2.5]


def test_stored_text_is_not_parsed_again():
    frame = pd.DataFrame({"zip": ["01234", "1234", "1.10"] * 5, "w": [f"{i}.5" for i in range(15)]})
    table = Table.of_frame(frame)
    assert table.column("zip")[0].labels == ("1.10", "01234", "1234")
    with pytest.raises(InputError, match=r'row 1: "0\.5" in column "w" is text'):
        table.column("w")


def test_long_stored_identifiers_stay_apart():
    table = Table.of_frame(pd.DataFrame({"household": [2**60 + 1, 2**60 + 2]}))
    assert table.column("household", categorical=True)[1].tolist() == [0, 1]


def test_a_named_index_is_a_column_and_odd_columns_stop_nothing(tmp_path):
    frame = FRAME.assign(income=[7, 9, 8], visits=[[1], [2, 3], []]).set_index("income")
    frame.to_parquet(tmp_path / "t.parquet")
    for table in (Table.read(tmp_path / "t.parquet"), Table.of_frame(frame)):
        assert load(table, covariates=("income",))[0].frame().income.tolist() == [7, 9, 8]
    assert Table.of_frame(frame).digest != Table.of_frame(frame.rename(index={7: 6})).digest


def test_stored_dates_and_durations_become_days(tmp_path):
    dates = [datetime.date(1970, 1, 3), None, datetime.date(2000, 1, 1)]
    frame = pd.DataFrame({"day": dates, "instant": pd.to_datetime(dates)})
    frame["stay"] = frame.instant - pd.Timestamp(0)
    sheet = workbook(tmp_path / "t.xlsx", [["i", "day"], *([1, date] for date in dates)])
    columns = [Table.of_frame(frame).numbers(name) for name in frame]
    for days in [*columns, Table.read(sheet).numbers("day")]:
        np.testing.assert_array_equal(days, [2, np.nan, 10957])


@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", "1,5", "2.5"])
def test_an_error_or_text_among_a_sheets_numbers_is_a_stray_cell(tmp_path, cell):
    path = workbook(tmp_path / "t.xlsx", [["a", "y"], [0, 1.5], [1, cell], [1, 3.5]])
    with pytest.raises(InputError, match=rf't\.xlsx:3: "{cell}" in column "y"'):
        load(Table.read(path))
    assert np.isnan(Table.read(path, na=(cell,)).numbers("y")).tolist() == [0, 1, 0]


def test_a_factor_keeps_its_order_of_levels():
    dose = pd.Categorical(["low", "high", "mid", "?"], ["low", "mid", "none", "high", "?"])
    column, codes = Table.of_frame(pd.DataFrame({"dose": dose}), na=("?",)).column("dose")
    assert column.labels == ("low", "mid", "high")
    np.testing.assert_array_equal(codes, [0, 2, 1, np.nan])


@pytest.fixture(params=["dta", "sav"])
def labelled(request, tmp_path):
    frame = pd.DataFrame(
        {
            "arm": [0, 1, 1, 0],
            "smoker": [1, 2, 1, 1],
            "income": [120, 9997, 340, 200],
            "job": [1, 2, 3, 3],
        }
    )
    labels = {
        "arm": {0: "Active", 1: "Control"},
        "smoker": {1: "Yes", 2: "No"},
        "income": {9997: "Refused"},
        "job": {1: "Other", 2: "Farmer", 3: "Other"},
    }
    path = tmp_path / f"t.{request.param}"
    getattr(pyreadstat, f"write_{request.param}")(frame, path, variable_value_labels=labels)
    return path


def test_a_stored_0_and_1_beat_their_labels(labelled):
    batch = load(Table.read(labelled), treatment="arm", outcome="smoker")[0]
    assert batch["arm"].tolist() == [[0, 1, 1, 0]]
    assert batch["smoker"].tolist() == [[1, 0, 1, 1]]
    batch = load(Table.read(labelled), treatment="arm", treated="Active")[0]
    assert batch["arm"].tolist() == [[1, 0, 0, 1]]


def test_a_number_with_a_labelled_code_stays_a_number(labelled):
    batch, notes = load(Table.read(labelled))
    assert batch.frame().income.tolist() == [120, 9997, 340, 200]
    assert "add na: [9997]" in notes
    assert np.isnan(Table.read(labelled, na=(9997,)).numbers("income")[1])


def test_codes_that_share_a_label_stay_apart(labelled):
    assert Table.read(labelled).column("job")[0].labels == ("Other (1)", "Farmer", "Other (3)")


def test_tables_in_different_formats_share_their_categories(tmp_path):
    (tmp_path / "t.csv").write_text("g,y\n2,0.5\n3,1.5\n")
    stored = Table.of_frame(pd.DataFrame({"g": pd.Categorical(["1", "2"]), "y": [1.0, 2.0]}))
    first, second = Roles().load([stored, Table.read(tmp_path / "t.csv")])[0]
    assert (first["g"].tolist(), second["g"].tolist()) == ([[0, 1]], [[1, 2]])
