"""`help()` has something to say of every public name."""

import functools
import importlib
import inspect

import pytest

MODULES = [
    "simstudy",
    "simstudy.interfaces",
    "simstudy.expressions",
    "simstudy.tables",
    "simstudy_plugins.causal",
    "simstudy_plugins.numerics",
    "simstudy_plugins.learners",
]


def undocumented(name, value):
    if inspect.isfunction(value) and not inspect.getdoc(value):
        yield name
    if inspect.isclass(value):
        # A dataclass or a named tuple with no docstring is given its signature for one.
        if not value.__doc__ or value.__doc__.startswith(f"{value.__name__}("):
            yield name
        for member_name, member in inspect.getmembers(value):
            is_code = inspect.isroutine(member) or isinstance(
                member, property | functools.cached_property
            )
            if is_code and not member_name.startswith("_") and not inspect.getdoc(member):
                yield f"{name}.{member_name}"


@pytest.mark.parametrize("module_name", MODULES)
def test_every_public_class_method_and_function_has_a_docstring(module_name):
    module = importlib.import_module(module_name)
    assert not [x for name in module.__all__ for x in undocumented(name, getattr(module, name))]
