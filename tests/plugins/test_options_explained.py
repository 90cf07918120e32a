"""Every option of a built-in has an explanation for `simstudy plugins NAME` to print."""

import pytest

from simstudy.commands.installed import load_plugin
from simstudy.plugins.options import ANY_KEYWORD
from simstudy.plugins.registry import Registry

REGISTRY = Registry()
BUILT_INS = [
    (kind, name)
    for (kind, name), entry in REGISTRY.entries.items()
    if entry.origin == "simstudy" and kind != "estimand"
]


@pytest.mark.parametrize(("kind", "name"), BUILT_INS)
def test_every_option_of_a_built_in_is_explained(kind, name):
    plugin = load_plugin(REGISTRY, kind, name)
    for form in [plugin, *plugin.presets.values()]:
        options = {**form.common_options, **form.options}
        unexplained = {key for key, option in options.items() if not option.explanation}
        assert form.target.__doc__
        assert unexplained <= {ANY_KEYWORD}
