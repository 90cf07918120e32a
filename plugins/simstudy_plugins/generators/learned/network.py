"""A node's trained network, in NumPy: two hidden layers, and a linear skip past them.

outputs = w3 silu(w2 silu(w1 x + b1) + b2) + skip x + b3
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from simstudy.interfaces import FloatArray

Float32Array: TypeAlias = NDArray[np.float32]

#: The arrays of `WEIGHT_NAMES`. A weight is `(outputs, inputs)`, and a bias `(outputs, 1)`.
Network: TypeAlias = dict[str, Float32Array]
WEIGHT_NAMES = ("w1", "b1", "w2", "b2", "w3", "b3", "skip")

#: Rows that go through a network at once, so that its hidden layers stay in the CPU's cache.
_CHUNK_ROWS = 4096


def forward(network: Network, inputs: Float32Array) -> FloatArray:
    """The outputs, `(outputs, replicates, n)`, from inputs of `(replicates, inputs, n)`.

    The network reads as many of the first inputs as it has weights for. One that ignores them all
    gives `(outputs, 1, 1)`.

    Every replicate goes through products of the same shapes, whatever its block, so that
    single precision cannot make its draws depend on the block.
    """
    if not network["w3"].any() and not network["skip"].any():
        return network["b3"].astype(float)[:, :, None]
    replicates, _, n = inputs.shape
    input_count = network["w1"].shape[1]
    outputs = np.empty((len(network["b3"]), replicates, n))
    replicates_per_chunk = max(1, _CHUNK_ROWS // n)
    for first_replicate in range(0, replicates, replicates_per_chunk):
        chunk = slice(first_replicate, first_replicate + replicates_per_chunk)
        for first_row in range(0, n, _CHUNK_ROWS):
            rows = slice(first_row, first_row + _CHUNK_ROWS)
            x = inputs[chunk, :input_count, rows]
            outputs[:, chunk, rows] = _layers(network, x).transpose(1, 0, 2)
    return outputs


def _layers(network: Network, x: Float32Array) -> Float32Array:
    hidden = _silu(network["w1"] @ x + network["b1"])
    hidden = _silu(network["w2"] @ hidden + network["b2"])
    return network["w3"] @ hidden + network["skip"] @ x + network["b3"]


def _silu(x: Float32Array) -> Float32Array:
    """x expit(x), through tanh, which is the quickest of NumPy's curves. It overwrites `x`."""
    x *= 0.5
    activation: Float32Array = x + x * np.tanh(x)
    return activation
