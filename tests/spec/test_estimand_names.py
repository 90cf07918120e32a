"""Names that give an estimand an arm or a time."""

import pytest

from simstudy.errors import InputError
from simstudy.plan.estimand_names import described_estimand
from simstudy.plan.estimands import known_estimands
from simstudy.plugins.registry import Registry

KNOWN = known_estimands(Registry())


def test_an_arm_and_a_time_are_read_from_the_name():
    ratio = described_estimand("risk_ratio[10 [mg]]", KNOWN)
    assert (ratio.name, ratio.arm, ratio.null_value) == ("risk_ratio[10 [mg]]", "10 [mg]", 1)
    both = described_estimand("rmst_difference(2.5)[high]", KNOWN)
    assert (both.time, both.arm) == (2.5, "high")


@pytest.mark.parametrize("name", ["beta[1]", "ate(3)", "survival_difference(soon)"])
def test_other_names_have_no_known_meaning(name):
    assert described_estimand(name, KNOWN) is None


def test_a_time_must_be_positive():
    with pytest.raises(InputError, match="above 0"):
        described_estimand("survival_difference(0)", KNOWN)
