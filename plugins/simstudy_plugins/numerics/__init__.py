"""Numerical tools that work on whole blocks."""
