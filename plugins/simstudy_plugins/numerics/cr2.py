"""The bias-reduced cluster-robust error, CR2, of a GLM's coefficients.

It is that of Bell and McCaffrey (2002), as generalised by Pustejovsky and Tipton (2018) and as in
R's clubSandwich. In one cluster, let V be the diagonal matrix of the rows' variance functions, and
Z = V^1/2 X R, where R R' is the inverse information. The cluster's residuals are multiplied by

    A = V^1/2 [V (I - Z Z') V]^-1/2 V^1/2

which makes the sandwich unbiased if the rows are independent. For least squares, A is
(I - H)^-1/2. Only A X is ever computed, so time and memory are linear in the rows.
"""

from __future__ import annotations

import attrs
import numpy as np

from simstudy.expressions import special
from simstudy.interfaces import Batch, FloatArray
from simstudy_plugins.numerics.category_design import AnyDesign
from simstudy_plugins.numerics.clusters import Clusters, clusters_of, satterthwaite_df
from simstudy_plugins.numerics.glm import GlmFit, variance_function
from simstudy_plugins.numerics.whitened import Whitened

#: A direction whose leverage is this near to 1 belongs to one cluster, as a fixed effect does.
#: The residuals are 0 in it, and it is left out of the inverse.
_FULL_LEVERAGE = 1e-9
#: With this many nodes, a root is good to 10 digits at a condition number of 1e6, and 5 at 1e12.
_NODES = 20
#: An eigenvalue smaller than this, beside the largest, is lost in rounding.
_LEAST_EIGENVALUE = 1e-12


@attrs.frozen(eq=False)
class Cr2:
    """What CR2 needs of a fit, for any contrast c of its coefficients.

    Attributes:
        clusters: The block's clusters.
        design: X.
        inverse: B, the inverse of X'VX.
        whitened: X R.
        variances: V, `(replicates, n)`.
        adjusted: A X R, in the form of `whitened.columns`.
    """

    clusters: Clusters
    design: AnyDesign
    inverse: FloatArray
    whitened: Whitened
    variances: FloatArray
    adjusted: FloatArray

    @classmethod
    def of(cls, batch: Batch, fit: GlmFit) -> Cr2:
        """Adjust the design of an unweighted fit, cluster by cluster."""
        clusters, variances = clusters_of(batch), variance_function(fit.family, fit.mean())
        # A failed fit may hold anything, and must not stop the whole block's linear algebra.
        variances = np.where(np.isfinite(variances), variances, 1)
        variances[list(fit.status.failures)] = 1
        # The solver's own inverse may be a step old, which would hide a leverage of exactly 1.
        design = fit.design
        inverse = design.inverted(design.weighted_gram(variances), design.null)
        whitened = design.whitened(inverse, clusters)
        sd = np.sqrt(variances)[:, :, None]
        z = sd * whitened.columns

        # The last row, of zeros, is the one that pads a cluster.
        flat_z = np.pad(z.reshape(-1, z.shape[-1]), [(0, 1), (0, 0)])
        flat_variances = np.append(variances, 0)
        solved = np.zeros_like(flat_z)
        for rows in clusters.stacks():
            v = None if fit.family == "linear" else flat_variances[rows]
            solved[rows] = _inverse_root_times(flat_z[rows], v)
        return cls(
            clusters, design, inverse, whitened, variances, sd * solved[:-1].reshape(z.shape)
        )

    def weights(self, contrast: FloatArray) -> FloatArray:
        """u = A X B c, `(replicates, n)`. The variance is the sum over clusters of (u'e)^2."""
        return self.whitened.combine(self.adjusted, contrast)

    def df(self, contrast: FloatArray) -> FloatArray:
        """Satterthwaite's degrees of freedom, `(replicates,)`. The residuals vary as V - VXBX'V."""
        u = self.weights(contrast)
        fitted = self.design.cluster_products(u * self.variances, self.clusters)
        solved = self.design.inverse_times(self.inverse, fitted)
        diagonal = self.clusters.totals(u**2 * self.variances)
        return satterthwaite_df(diagonal, solved.swapaxes(0, 1), fitted.swapaxes(0, 1))


def _inverse_root_times(z: FloatArray, v: FloatArray | None) -> FloatArray:
    """[V (I - Z Z') V]^-1/2 Z, for Z `(clusters, rows, p)` and V `(clusters, rows)`, or else I."""
    leverages, axes = _principal_axes(z)
    unexplained = 1 - leverages
    is_kept = unexplained > _FULL_LEVERAGE
    principal = z @ axes.mT  # Z, in min(rows, p) columns.
    if v is None:
        solved = principal / np.sqrt(np.where(is_kept, unexplained, np.inf))[:, None]
    else:
        solved = _by_quadrature(principal, v, np.where(is_kept, unexplained, 0))
    product: FloatArray = solved @ axes
    return product


def _principal_axes(z: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The largest k = min(rows, p) eigenvalues of Z'Z, and their vectors, `(clusters, k, p)`."""
    _, rows, p = z.shape
    if rows < p:
        _, singular_values, axes = np.linalg.svd(z, full_matrices=False)
        return singular_values**2, axes
    eigenvalues, eigenvectors = np.linalg.eigh(z.mT @ z)
    return eigenvalues, eigenvectors.mT


def _by_quadrature(z: FloatArray, v: FloatArray, unexplained: FloatArray) -> FloatArray:
    """The same where V varies, for a Z with I - Z'Z = diag(unexplained), `(clusters, k)`.

    The matrix M = V^2 - V Z Z' V has no root of low rank, but M^-1/2 is a weighted sum of the
    inverses of M + shift I, and Woodbury's identity gives each of those from a k by k system.
    """
    largest = v.max(axis=1) + np.finfo(float).tiny
    v = np.where(v > 0, v / largest[:, None], 1)
    least_unexplained = np.where(unexplained > 0, unexplained, 1).min(axis=1)
    least_eigenvalue = (v.min(axis=1) ** 2 * least_unexplained).clip(_LEAST_EIGENVALUE, 1)

    v, vz = v[:, :, None], v[:, :, None] * z
    unshifted = unexplained[:, :, None] * np.eye(z.shape[-1])
    total = np.zeros_like(z)
    for shift, weight in zip(*_inverse_root_rule(least_eigenvalue)):
        reciprocal = 1 / (v**2 + shift)
        scaled = reciprocal * z
        # This is I - Z'V (V^2 + shift)^-1 V Z, in a form that does not cancel.
        core = unshifted + shift * (z.mT @ scaled)
        total += weight * (scaled + (v * scaled) @ np.linalg.solve(core, vz.mT @ scaled))
    solved: FloatArray = total / largest[:, None, None]
    return solved


def _inverse_root_rule(least: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Shifts and weights such that x^-1/2 = sum(weight / (x + shift)) for x in [least, 1].

    It is the midpoint rule for (2 / pi) times the integral of 1 / (x + t^2) over t > 0, with t
    mapped by Jacobi's elliptic functions (Hale, Higham and Trefethen, 2008). `least` is
    `(clusters,)`, and the results `(nodes, clusters, 1, 1)`.
    """
    least = least[:, None, None]
    parameter = 1 - least
    step = special("ellipk")(parameter) / _NODES
    midpoints = np.arange(0.5, _NODES)[:, None, None, None] * step
    sn, cn, dn, _ = special("ellipj")(midpoints, parameter)
    return least * (sn / cn) ** 2, 2 / np.pi * step * np.sqrt(least) * dn / cn**2
