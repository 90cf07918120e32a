"""The statements at the top of a user's module that count for more than the values they leave."""

from __future__ import annotations

import ast
import random
import sys
from pathlib import Path
from types import ModuleType

import numpy as np

from simstudy.plugins.files import installed_source
from simstudy.plugins.keys.hashes import is_docstring, source_tree

#: What these give is another in every process, such as a scratch folder or the time.
_VARYING_MODULES = ("secrets", "tempfile", "time", "uuid")
_VARYING_FUNCTIONS = ("getpid", "gethostname", "now", "today")
_RANDOM_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def tree_of(module: str) -> ast.Module | None:
    """The syntax tree of an imported module, or None if it has no source that can be read."""
    if source := installed_source(module):
        return source.tree()
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    if not file.endswith(".py"):
        return None
    try:
        return source_tree(Path(file))
    except (OSError, SyntaxError, UnicodeError):  # It was changed after it was imported.
        return None


class TopStatements:
    """The top-level statements of a module that each worker runs for itself.

    Attributes:
        setup: Those that act on something, such as `numpy.seterr(all="raise")`.
        varying: For each variable that is another in every process, such as
            `tempfile.mkdtemp()`, the statement that assigns it. That stands for its value.
    """

    def __init__(self, module: str) -> None:
        self.setup: list[str] = []
        self.varying: dict[str, ast.stmt] = {}
        tree = None if module == "__main__" else tree_of(module)
        if tree is None or module not in sys.modules:
            return
        self._namespace = vars(sys.modules[module])
        for statement in tree.body:
            targets = _targets(statement)
            is_call = isinstance(statement, ast.Expr) and not is_docstring(statement)
            if is_call or any(isinstance(target, ast.Attribute) for target in targets):
                self.setup.append(ast.dump(statement))
            for target in targets:
                if isinstance(target, ast.Name) and self._varies(target.id, statement):
                    self.varying[target.id] = statement

    def _varies(self, variable: str, statement: ast.stmt) -> bool:
        if isinstance(self._namespace.get(variable), _RANDOM_GENERATORS):
            return True
        attributes = {node.attr for node in ast.walk(statement) if isinstance(node, ast.Attribute)}
        names = names_read_by(statement)
        homes = {_home(self._namespace.get(name)) for name in names}
        return bool(
            names & self.varying.keys()
            or homes.intersection(_VARYING_MODULES)
            or (names | attributes).intersection(_VARYING_FUNCTIONS)
        )


def names_read_by(statement: ast.stmt) -> set[str]:
    """The variables that a statement reads."""
    return {
        node.id
        for node in ast.walk(statement)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }


def _targets(statement: ast.stmt) -> list[ast.expr]:
    if isinstance(statement, ast.AnnAssign):
        return [statement.target]
    return statement.targets if isinstance(statement, ast.Assign) else []


def _home(value: object) -> str | None:
    """A module's name, or that of the module which defines a function or class."""
    if isinstance(value, ModuleType):
        return value.__name__
    return getattr(value, "__module__", None) if callable(value) else None
