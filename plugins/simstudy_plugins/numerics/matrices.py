"""Products and inverses of small matrices, one for each replicate of a block."""

from __future__ import annotations

import numpy as np

from simstudy.interfaces import BoolArray, FloatArray

#: Above about this condition number, a weighted Gram matrix is singular.
_SINGULAR = 1e9
#: Of such a matrix, an eigenvalue this small beside the largest counts as 0.
_NULL_EIGENVALUE = 100 / _SINGULAR
#: A relative ridge and an absolute one. They keep `inv` from raising, and are lost in rounding.
_RIDGE, _TINY = 1e-14, 1e-200


def times(matrix: FloatArray, vector: FloatArray) -> FloatArray:
    """Mv, `(..., replicates, p)`, for M `(replicates, p, q)` and v `(..., replicates, q)`."""
    if vector.ndim == 3:  # With many vectors for each matrix, a matrix product is quicker.
        return (vector.swapaxes(0, 1) @ matrix.mT).swapaxes(0, 1)
    product: FloatArray = np.vecdot(matrix, vector[:, None])
    return product


def quadratic(matrix: FloatArray, vector: FloatArray) -> FloatArray:
    """v'Mv, `(replicates,)`, for M of shape `(replicates, p, p)` and v `(replicates, p)`."""
    form: FloatArray = np.vecdot(times(matrix, vector), vector)
    return form


def inverted(gram: FloatArray, null: FloatArray | None = None) -> FloatArray:
    """The inverses of symmetric matrices, `(replicates, p, p)`. A singular one does not raise.

    `null` projects on the directions in which `gram` is known to be 0. The result inverts `gram`
    in all other directions.
    """
    ridged = _ridged(gram, null)
    if gram.shape[-1] == 1:
        return 1 / ridged
    return np.asarray(np.linalg.inv(ridged), dtype=np.float64)


def solved(gram: FloatArray, vector: FloatArray, null: FloatArray | None = None) -> FloatArray:
    """`times(inverted(gram, null), vector)`, `(replicates, p)`, in half the time."""
    ridged = _ridged(gram, null)
    if gram.shape[-1] == 1:
        return vector / ridged[:, 0]
    return np.asarray(np.linalg.solve(ridged, vector[:, :, None])[:, :, 0], dtype=np.float64)


def _ridged(gram: FloatArray, null: FloatArray | None) -> FloatArray:
    """A copy that is not singular, in double precision since single would lose the ridges."""
    ridged, p = gram.astype(np.float64, order="C"), gram.shape[-1]
    if p == 1:
        return ridged + _TINY
    # A view of every (p + 1)th entry, since NumPy's own `diagonal` cannot be written to.
    diagonal = ridged.reshape(len(ridged), p * p)[:, :: p + 1]
    size = diagonal.sum(axis=1, keepdims=True) / p + _TINY
    diagonal += _RIDGE * size
    return ridged if null is None else ridged + size[:, :, None] * null


def generalised_inverse(
    gram: FloatArray, known_null: FloatArray | None
) -> tuple[FloatArray, FloatArray | None, BoolArray]:
    """As `inverted`, for matrices that may be 0 in more directions than `known_null`.

    Returns:
        The inverses, `(replicates, p, p)`. The projections on their null spaces, of the same
        shape, or None. And whether each has more than the known one, `(replicates,)`.
    """
    inverse = inverted(gram, known_null)
    condition = np.abs(diagonal_of(inverse)).max(axis=1) * _mean_diagonal(gram)
    is_singular = ~(condition < _SINGULAR)
    if not is_singular.any():
        return inverse, known_null, is_singular

    null = np.zeros(gram.shape)
    if known_null is not None:
        null[:] = known_null
    null[is_singular] = _null_projection(gram[is_singular])
    return inverted(gram, null), null, is_singular


def square_root(matrices: FloatArray) -> FloatArray:
    """R with R R' = M, for positive semi-definite matrices M, `(replicates, p, p)`."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrices)
    root: FloatArray = eigenvectors * np.sqrt(eigenvalues.clip(min=0))[:, None]
    return root


def inverted_diagonal(entries: FloatArray) -> FloatArray:
    """As `inverted`, for diagonal matrices that are held as their entries, `(replicates, p)`."""
    least = _RIDGE * entries.mean(axis=1, keepdims=True) + _TINY
    reciprocals: FloatArray = 1 / np.maximum(entries, least)
    return reciprocals


def is_negligible(entries: FloatArray) -> BoolArray:
    """Which entries of diagonal matrices, `(replicates, p)`, make them singular."""
    is_small: BoolArray = _SINGULAR * entries <= entries.mean(axis=1, keepdims=True)
    return is_small


def diagonal_of(matrices: FloatArray) -> FloatArray:
    """From `(replicates, p, p)` to `(replicates, p)`."""
    return matrices.diagonal(axis1=1, axis2=2)


def _mean_diagonal(matrices: FloatArray) -> FloatArray:
    mean: FloatArray = np.einsum("rii->r", matrices) / matrices.shape[-1]
    return mean


def _null_projection(gram: FloatArray) -> FloatArray:
    """The projection on each matrix's null space, `(replicates, p, p)`."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    is_null = eigenvalues <= _NULL_EIGENVALUE * eigenvalues[:, -1:]
    basis: FloatArray = eigenvectors * is_null[:, None]
    return basis @ basis.mT
