"""The expression language of a study file, such as `bernoulli(expit(0.5 * W))`.

An option of type `Expression` arrives parsed. To compute it, give it a `Scope`, which says where
its names get their values:

    >>> import numpy as np
    >>> columns = {"W": np.array([[0.0, 1.0, 2.0]])}  # Of shape (replicates, n).
    >>> Expression("2 * W + (W > 1)").evaluate(Scope(columns.__getitem__))
    array([[0., 2., 5.]])

`batch_scope(batch)` is the scope of a batch's columns. A scope computes on NumPy arrays (`NUMPY`)
or, for automatic derivatives, on PyTorch's tensors (`tensor_backend()`). `DISTRIBUTIONS` maps the
name of each draw to its `Distribution`, and `Expression.tree` is made of `Node`s.

The text is never run as Python: only the forms that the parser lists have a meaning.
"""

from simstudy.expressions.backend import NUMPY, ArrayOrTensor, Backend
from simstudy.expressions.categories import Categories, column_value, own_value
from simstudy.expressions.distribution import REAL, Distribution, Limit
from simstudy.expressions.distributions import DISTRIBUTIONS
from simstudy.expressions.expression import Expression
from simstudy.expressions.functions import expit, logit, normal_cdf, normal_quantile, special
from simstudy.expressions.scope import Scope, batch_scope, whole_number
from simstudy.expressions.torch_backend import tensor_backend
from simstudy.expressions.transforms import arm_probabilities
from simstudy.expressions.tree import Call, Chain, Constant, Draw, Index, Name, Node, Vector

__all__ = [
    "DISTRIBUTIONS",
    "NUMPY",
    "REAL",
    "ArrayOrTensor",
    "Backend",
    "Call",
    "Categories",
    "Chain",
    "Constant",
    "Distribution",
    "Draw",
    "Expression",
    "Index",
    "Limit",
    "Name",
    "Node",
    "Scope",
    "Vector",
    "arm_probabilities",
    "batch_scope",
    "column_value",
    "expit",
    "logit",
    "normal_cdf",
    "normal_quantile",
    "own_value",
    "special",
    "tensor_backend",
    "whole_number",
]
