"""Generators learnt from a table. They train in PyTorch, and draw in NumPy."""
