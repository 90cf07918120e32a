"""A results folder: the append-only store, and the tables derived from it."""
