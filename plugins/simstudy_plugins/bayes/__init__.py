"""Deterministic approximations to a posterior: modal, Laplace, variational and quadrature."""
