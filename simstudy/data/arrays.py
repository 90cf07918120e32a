"""The types of arrays. Each docstring gives its arrays' shapes."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]
#: For the few arrays whose type depends on the data, such as a column with its labels.
AnyArray: TypeAlias = NDArray[Any]
