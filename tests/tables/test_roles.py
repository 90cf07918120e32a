"""Arms, times to events and row filters, in tables and in a function's data sets."""

import numpy as np
import pytest

import simstudy
from simstudy import Dataset, InputError
from simstudy.data.dataset import stack
from simstudy.expressions import Expression
from simstudy.streams import Streams
from simstudy.tables import Roles, Table, TimeToEvent

TRIAL = """arm,dose,age,site,days,status
placebo,0,17,north,10,alive
high,20,40,south,0,dead
low,10,,east,7.5,dead
placebo,0,63,south,3,dead
low,10,35,north,12,alive
high,20,16,east,4,alive
"""
SURVIVAL = TimeToEvent("days", "status")


@pytest.fixture
def table(tmp_path):
    (tmp_path / "trial.csv").write_text(TRIAL)
    return Table.read(tmp_path / "trial.csv")


def load(table, keep=None, **roles):
    (batch,), _ = Roles(keep=keep and Expression(keep), **roles).load([table])
    return batch


def test_the_control_comes_first(table):
    batch = load(table, treatment="arm", control="placebo")
    assert batch.schema.arms == ("placebo", "high", "low")
    assert batch.treatment.tolist() == [[0, 1, 2, 0, 2, 1]]


def test_numbers_are_arms_only_as_categories(table):
    assert load(table, treatment="dose").schema.arms == ()
    lowest = load(table, treatment="dose", categorical=("dose",))
    assert lowest.treatment.tolist() == [[0, 2, 1, 0, 1, 2]]
    named = load(table, treatment="dose", categorical=("dose",), control=10)
    assert list(map(str, named.schema.arms)) == ["10", "0", "20"]


def test_kept_rows_are_a_table_of_their_own(table):
    batch = load(table, treatment="arm", keep='arm != "low" and age >= 17', ignore=("dose",))
    assert batch.treatment.tolist() == [[0, 1, 0]]
    assert batch.schema.columns["site"].labels == ("north", "south")
    assert batch.schema.covariates == ("age", "site", "days", "status")
    assert not batch.schema.columns["age"].incomplete


def test_a_row_not_known_to_meet_the_condition_is_left_out(table):
    assert load(table, keep="age < 40")["age"].tolist() == [[17, 35, 16]]


@pytest.mark.parametrize(
    ("event", "seen"), [(None, [0, 1, 1, 1, 0, 0]), ("alive", [1, 0, 0, 0, 1, 1])]
)
def test_a_time_has_a_binary_event(table, event, seen):
    batch = load(table, outcome=SURVIVAL, event=event)
    assert batch.role("event").tolist() == [seen]
    assert batch.schema.columns["status"].kind == "binary"
    assert batch.outcome.tolist() == [[10, 0, 7.5, 3, 12, 4]]
    assert "status" not in batch.schema.covariates


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"treatment": "arm"}, 'say which is the "control:"'),
        ({"treatment": "arm", "control": "placbo"}, "placebo"),
        ({"treatment": "arm", "control": "low", "treated": "high"}, "chooses two"),
        ({"treatment": "dose", "control": 0}, 'under "categorical:"'),
        ({"control": "low"}, 'needs "treatment:"'),
        ({"outcome": TimeToEvent("days", "dose")}, "must have two values"),
        ({"outcome": TimeToEvent("site", "status")}, "must be numbers"),
        ({"outcome": "days", "ignore": ("days",)}, "cannot be ignored"),
        ({"keep": "age"}, "true or false"),
        ({"keep": "age > 99"}, "no row"),
        ({"keep": "agee > 9"}, '"age"'),
    ],
)
def test_refusals(table, roles, message):
    with pytest.raises(InputError, match=message):
        load(table, **roles)


def test_a_negative_time_is_refused_with_its_line_unless_it_is_left_out(tmp_path):
    (tmp_path / "t.csv").write_text(TRIAL.replace("7.5", "-1"))
    table = Table.read(tmp_path / "t.csv")
    with pytest.raises(InputError, match=r"t\.csv:4.*negative"):
        load(table, outcome=SURVIVAL)
    assert load(table, outcome=SURVIVAL, keep="days >= 0").n == 5


def test_a_plasmode_refuses_a_censored_time(tmp_path):
    (tmp_path / "t.csv").write_text(TRIAL + TRIAL.split("\n", 1)[1] * 9)
    generator = {
        "use": "plasmode",
        "data": str(tmp_path / "t.csv"),
        "treatment": "arm",
        "keep": 'arm != "low"',
        "outcome": {"time": "days", "event": "status"},
        "covariates": ["site"],
    }
    with pytest.raises(InputError, match="censored time; use bootstrap"):
        simstudy.sample({"generators": {"g": generator}}, 10)


def test_a_data_set_has_arms_and_an_event():
    columns = {"A": ["b", "c", "a"], "T": [1.0, 2.0, 3.0], "D": [True, False, True]}
    data = Dataset(columns, treatment="A", control="b", outcome="T", event="D")
    assert data.treatment.tolist() == [0, 2, 1]
    assert data.event.tolist() == [1, 0, 1]
    assert data.roles["covariates"] == ()


def test_a_replicate_that_lacks_arms_keeps_the_codes():
    datasets = [Dataset({"A": x}, treatment="A", control=2) for x in ([2, 0, 1], [1, 1, 0])]
    (batch,) = stack(datasets, Streams().over([1, 2]), arms=(2, 0, 1))
    assert batch.treatment.tolist() == [[0, 1, 2], [2, 2, 1]]


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({"treatment": "A"}, 'which is the "control"'),
        ({"outcome": "T", "event": "X"}, "as 1 where it was seen"),
        ({"outcome": "X", "event": "D"}, "not negative"),
        ({"event": "D"}, "needs an outcome"),
    ],
)
def test_a_data_set_refuses(roles, message):
    columns = {"A": ["b", "c", "a"], "T": np.arange(3.0), "D": [1, 0, 1], "X": [-1, 2, 2]}
    with pytest.raises(InputError, match=message):
        len(Dataset(columns, **roles))


def test_several_tables_keep_their_own_rows_and_serve_again_for_other_columns(tmp_path):
    texts = ["x,z,Y\n1.5,a,7\n,b,8\n2.5,a,9\n", "x,z,Y\n,b,1\n3.5,b,2\n", "x,z,Y\n4.5,a,3\n,a,4\n"]
    tables = []
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.csv").write_text(text)
        tables.append(Table.read(tmp_path / f"{number}.csv"))

    complete, _ = Roles(outcome="Y", covariates=("x",), missing="drop").load(tables)
    assert [batch["Y"][0].tolist() for batch in complete] == [[7, 9], [2], [3]]
    by_label, _ = Roles(outcome="Y", covariates=("z",)).load(tables)
    assert [batch["z"][0].tolist() for batch in by_label] == [[0, 1, 0], [1, 1], [0, 0]]
