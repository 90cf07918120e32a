"""The penalties that a study adds to the published loss."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor

from simstudy.expressions import Scope, tensor_backend
from simstudy.interfaces import InputError
from simstudy_plugins.generators.published.settings import Constraint


def penalty(constraint: Constraint, generated: Mapping[str, Tensor]) -> Tensor:
    """Each try's penalty, `(tries,)`, on generated variables that are each `(tries, rows)`."""
    statistic = _statistic(constraint, generated)
    if statistic.numel() != len(generated["y0"]) or not statistic.requires_grad:
        raise InputError("a constraint is one differentiable number, such as mean(y1 - y0)")
    return constraint.weight * (statistic.reshape(-1) - constraint.target).abs()


def _statistic(constraint: Constraint, generated: Mapping[str, Tensor]) -> Tensor:
    y0 = generated["y0"]
    if constraint.function is not None:
        statistics = []
        for index in range(len(y0)):
            one_try = {name: values[index] for name, values in generated.items()}
            statistics.append(torch.as_tensor(constraint.function.call(one_try)))
        return torch.stack(statistics)

    assert constraint.expression is not None
    constraint.expression.reads(generated)
    backend = tensor_backend(y0.dtype, str(y0.device))
    scope = Scope(generated.__getitem__, 2, backend, average=lambda x: x.mean(-1, keepdim=True))
    return torch.as_tensor(constraint.expression.evaluate(scope))
