"""Running a graph of symbols on arrays."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from simstudy.interfaces import FloatArray, IntArray
from simstudy_plugins.bayes.autodiff.symbols import Operation, Symbol, Value, in_order

_REPLICATE_AXIS = -3


class _Step(NamedTuple):
    """One call. Its operands and its result are slots of the program, as are those it frees."""

    operation: Operation
    operands: list[int]
    result: int
    freed: list[int]


class Program:
    """The calls that lead from inputs to results. What the graph repeats is computed once.

    Attributes:
        numbers_per_draw: The size of its largest value, for one draw of one replicate.
        numbers_per_replicate: The size of one replicate's data.
    """

    def __init__(self, inputs: Sequence[Symbol], results: Sequence[Value]) -> None:
        self._slots: list[FloatArray | None] = [None] * len(inputs)
        self._data: dict[int, FloatArray] = {}
        self._steps: list[_Step] = []
        self._slot_of_symbol = {symbol: slot for slot, symbol in enumerate(inputs)}
        self._slot_of_constant: dict[Hashable, int] = {}
        self._calls: dict[Hashable, list[Symbol]] = defaultdict(list)

        symbols = in_order([*inputs, *results])
        for symbol in symbols:
            if symbol.operation is not None:
                self._add_step(symbol, symbol.operation)
        self._results = [self._slot(result) for result in results]
        self._free_after_last_use()
        self.numbers_per_draw = max(symbol.rows * (symbol.length or 1) for symbol in symbols)
        self.numbers_per_replicate = sum(
            data.size // data.shape[_REPLICATE_AXIS] for data in self._data.values()
        )

    def run(self, inputs: Sequence[FloatArray], positions: IntArray) -> list[FloatArray]:
        """The results, where the inputs' replicates are those at `positions` in the block."""
        slots = self._slots.copy()
        slots[: len(inputs)] = inputs
        for slot, data in self._data.items():
            slots[slot] = data.take(positions, axis=_REPLICATE_AXIS)
        value_in = slots.__getitem__
        for operation, operands, result, freed in self._steps:
            slots[result] = operation(*map(value_in, operands))
            for slot in freed:
                slots[slot] = None
        return [np.asarray(slots[slot]) for slot in self._results]

    def _add_step(self, symbol: Symbol, operation: Operation) -> None:
        operands = [self._slot(operand) for operand in symbol.operands]
        alike = self._calls[operation, *operands]
        for earlier in alike:
            if earlier.options == symbol.options:
                self._slot_of_symbol[symbol] = self._slot_of_symbol[earlier]
                return
        alike.append(symbol)
        self._slot_of_symbol[symbol] = len(self._slots)
        call = partial(operation, **symbol.options) if symbol.options else operation
        self._steps.append(_Step(call, operands, len(self._slots), []))
        self._slots.append(None)

    def _slot(self, value: Value) -> int:
        if isinstance(value, Symbol):
            return self._slot_of_symbol[value]
        # The graph keeps each array alive, so no other can have its address.
        key = value.item() if value.ndim == 0 else (id(value),)
        if key not in self._slot_of_constant:
            slot = self._slot_of_constant[key] = len(self._slots)
            constant = np.asarray(value, dtype=float, order="C")
            self._slots.append(constant)
            if constant.ndim and constant.shape[_REPLICATE_AXIS] > 1:
                self._data[slot] = constant
        return self._slot_of_constant[key]

    def _free_after_last_use(self) -> None:
        """So that the next array takes memory which is still in the cache."""
        last_use = {slot: step for step in self._steps for slot in step.operands}
        for step in self._steps:
            if step.result in last_use and step.result not in self._results:
                last_use[step.result].freed.append(step.result)
