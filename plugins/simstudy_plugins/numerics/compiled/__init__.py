"""Code that Numba compiles. Importing Numba is slow, so import this package only to fit.

It is written in loops, which compile several times as fast as expressions of arrays.
"""
