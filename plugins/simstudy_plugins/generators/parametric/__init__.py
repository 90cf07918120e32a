"""The `parametric` generator."""
