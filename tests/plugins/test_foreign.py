"""A function of another language, given as an object and not by its name."""

import attrs

from simstudy.interfaces import ForeignFunction
from tests.studies import run, study


@attrs.frozen
class AlwaysTwo(ForeignFunction):
    def calls(self, arguments, options):
        return (lambda: 2.0 for _ in arguments)

    def options(self):
        return {}


def test_a_foreign_function_may_be_given_as_use():
    results = run(study(estimators={"two": {"use": AlwaysTwo()}}, replicates=2))
    assert results.estimates.estimate.tolist() == [2, 2]
