"""The expression language: parsed against an allow-list, run on NumPy or torch."""

from simstudy.expressions.expression import Expression
from simstudy.expressions.scope import Categories, Scope, batch_scope

__all__ = ["Categories", "Expression", "Scope", "batch_scope"]
