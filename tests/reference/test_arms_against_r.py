"""Three arms agree with R: on our own data, through `arms.R`, and on the outside reference's."""

import json
from pathlib import Path

import pytest

from tests.studies import on_table

FOLDER = Path(__file__).parent
R = json.loads((FOLDER / "arms.json").read_text())
ROLES = {"treatment": "region", "control": "north", "outcome": "Y"}
BINARY = {"outcome": "event"}
CASES = {
    "welch": ({"use": "difference_in_means"}, {}),
    "ols": ({"use": "ols"}, {}),
    "ols_cr2": ({"use": "ols"}, {"cluster": "clinic"}),
    "g_computation": ({"use": "g_computation"}, {}),
    "g_computation_pooled": ({"use": "g_computation", "pooled": True}, BINARY),
    "ipw": ({"use": "ipw"}, {}),
    "ipw_att": ({"use": "ipw", "estimand": "att"}, {}),
    "ipw_log_odds_ratio": ({"use": "ipw", "estimand": "log_odds_ratio"}, BINARY),
    "overlap_weights": ({"use": "overlap_weights"}, {}),
    "aipw": ({"use": "aipw", "se": "sandwich"}, {}),
    "aipw_att": ({"use": "aipw", "se": "sandwich", "estimand": "att"}, {}),
    "entropy_balancing": ({"use": "entropy_balancing"}, {}),
}


@pytest.mark.parametrize("label", R)
def test_on_our_own_data(label):
    entry, roles = CASES[label]
    table = {"path": FOLDER / "cohort.csv"}
    covariates = ["age", "severity", "smoker", "visits"]
    rows = on_table(table, {label: entry}, covariates=covariates, **ROLES | roles)
    assert [name.partition("[")[2] for name in rows.estimand] == ["east]", "south]"]
    for (_, row), expected in zip(rows.iterrows(), R[label].values()):
        assert row[list(expected)].to_dict() == pytest.approx(expected, rel=0, abs=1e-7)


@pytest.mark.parametrize("outcome", ["Y", "B"])
def test_on_the_outside_reference(reference_values, outcome):
    values = json.loads((reference_values / "r" / "values.json").read_text())["values"]
    rows = on_table(
        {"path": reference_values / "r" / "arms.csv"},
        {"ipw": "ipw", "aipw": "aipw", "sandwich": {"use": "aipw", "se": "sandwich"}},
        treatment="A",
        outcome=outcome,
        categorical=["A"],
        covariates=["X1", "X2", "X3"],
    ).set_index("estimand", append=True)
    for arm in (1, 2):
        ipw, aipw = (values[f"{name}3_{outcome}_{arm}_vs_0"] for name in ("ipw", "aipw"))
        expected = {
            "ipw": [ipw["estimate"], ipw["se"]],
            "aipw": [aipw["estimate"], aipw["se"]],
            "sandwich": [aipw["estimate"], aipw["sandwich_se"]],
        }
        for label, numbers in expected.items():
            row = rows.loc[label, f"ate[{arm}]"]
            assert [row.estimate, row.se] == pytest.approx(numbers, rel=1e-7)
