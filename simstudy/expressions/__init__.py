"""The expression language: parsed against an allow-list, run on NumPy or PyTorch."""

from simstudy.expressions.distributions import DISTRIBUTIONS, REAL, Distribution
from simstudy.expressions.expression import Expression
from simstudy.expressions.functions import NUMPY, expit, logit, normal_cdf, normal_quantile, special
from simstudy.expressions.scope import Categories, Scope, batch_scope, column_value, whole_number
from simstudy.expressions.torch_backend import tensor_backend
from simstudy.expressions.tree import Call, Chain, Constant, Draw, Index, Name, Node, Vector

__all__ = [
    "DISTRIBUTIONS",
    "NUMPY",
    "REAL",
    "Call",
    "Categories",
    "Chain",
    "Constant",
    "Distribution",
    "Draw",
    "Expression",
    "Index",
    "Name",
    "Node",
    "Scope",
    "Vector",
    "batch_scope",
    "column_value",
    "expit",
    "logit",
    "normal_cdf",
    "normal_quantile",
    "special",
    "tensor_backend",
    "whole_number",
]
