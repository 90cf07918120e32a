"""`simstudy plugins`, and the explanations in the JSON Schema."""

from typing import Annotated, ClassVar, Literal

import attrs
import jsonschema
import pytest

from simstudy import Component, InputError
from simstudy.commands.catalogue import explanation, listing
from simstudy.commands.json_schema import study_schema
from simstudy.interfaces import Between, Estimand, Estimator, Learner, OptionGroup, Share
from simstudy.plugins.registry import Registry
from tests.studies import cli, study

BOOSTING = Registry().find("learner", "boosting").load()


@attrs.frozen
class Trimming(OptionGroup):
    """How to trim.

    Attributes:
        trim: The proportion that is cut from
            each tail.
    """

    trim: Share = 0.1


@attrs.frozen
class Window:
    """Where to look.

    Attributes:
        width: How far it reaches.
    """

    width: float


@attrs.frozen
class Base(Estimator):
    """A base class.

    Attributes:
        steps: What the base says of steps.
        side: Which tail matters.
    """

    steps: Annotated[int, Between(1, 9)] = 3
    side: Literal["low", "high"] = "low"


@attrs.frozen
class Classic(Estimator):
    """As first published.

    Attributes:
        rounds: How often it goes round.
    """

    rounds: int = 2


@attrs.frozen
class Tidy(Base):
    """A tidy mean.

    It has a second paragraph.

    Attributes:
        steps: What the subclass says of steps.
    """

    presets: ClassVar = {"classic": Classic}

    trimming: Trimming = Trimming()
    window: Window | None = None
    model: Learner = BOOSTING(trees=7)
    weights: list[float] = attrs.field(factory=lambda: [0.5, 2])


def shifted(data, *, by: float, twice=False):
    """A shifted mean.

    Parameters
    ----------
    data : Dataset
        One replicate.
    by : float
        What is added.
    twice : bool
        Whether to add it again.
    """


@pytest.fixture
def registry():
    registry = Registry()
    registry.add_own(
        [
            Component("estimator", "tidy", Tidy),
            Component("estimator", "shifted", shifted),
            Component("estimand", "gain", Estimand("gain", "log", 1.0)),
        ]
    )
    return registry


def explained(registry, name):
    return " ".join(explanation(registry, name).split())


@pytest.mark.parametrize(
    "expected",
    [
        "A tidy mean. It has a second paragraph. Options steps",
        "steps: a whole number (at least 1 and at most 9); default: 3 What the subclass says",
        "side: low | high; default: low Which tail matters.",
        "trim: a number (above 0 and below 1); default: 0.1 The proportion that is cut from each",
        "model: a learner; default: {use: boosting, trees: 7}",
        "weights: [a number, ...]; default: [0.5, 2]",
        "window: a mapping; optional width: a number; required How far it reaches.",
        "preset: default | classic; default: default",
        "As first published. Options with preset: classic rounds: a whole number; default: 2 How",
        "Options of every estimator estimand:",
    ],
)
def test_a_class_is_explained_through_its_bases_groups_and_presets(registry, expected):
    assert expected in explained(registry, "tidy")


def test_a_function_is_explained_in_numpys_style(registry):
    text = explained(registry, "shifted")
    assert "A shifted mean. Options by: a number; required What is added." in text
    assert "twice: true or false; default: false Whether to add it again." in text
    assert "One replicate" not in text


def test_an_estimand_has_its_scale_and_null_value(registry):
    assert "  gain: On the log scale, with a null value of 1." in listing(registry).splitlines()
    assert "log scale" in explained(registry, "gain")


def test_a_broken_plugin_is_named_and_the_rest_are_listed(registry):
    registry.add_own([Component("metric", "shaky", "no_such_module:shaky")])
    text = listing(registry)
    assert '"shaky"' in text.splitlines()[-1]
    assert "  tidy: A tidy mean." in text
    with pytest.raises(InputError, match="no_such_module"):
        explanation(registry, "shaky")


def test_every_installed_name_can_be_explained():
    registry = Registry()
    for kind, name in registry.entries:
        text = explanation(registry, name)
        assert f"{kind} {name}" in text
        assert " at 0x" not in text


def test_the_command_explains_each_kind_of_a_name_and_suggests_a_name():
    lines = cli("plugins", "mean").stdout.splitlines()
    assert {"estimator mean", "learner mean"} <= set(lines)
    refused = cli("plugins", "aipv")
    assert refused.returncode == 2
    assert 'did you mean "aipw"' in refused.stderr


def test_the_schema_has_explanations_and_knows_each_presets_options(registry):
    schema = study_schema(registry)
    assert "'description': 'How often it goes round.'" in str(schema)
    assert "confidence level" in schema["properties"]["level"]["description"]

    def is_valid(**options):
        spec = study(estimators={"mine": {"use": "tidy", **options}})
        return jsonschema.Draft7Validator(schema).is_valid(spec)

    assert is_valid(trim=0.2, resamples=10)
    assert is_valid(preset="default", trim=0.2)
    assert is_valid(preset="classic", rounds=3, resamples=10)
    assert is_valid(preset="$form", rounds=3)
    assert not is_valid(rounds=3)
    assert not is_valid(preset="classic", trim=0.2)
    assert not is_valid(preset="modern")
