"""Automatic derivatives of a log density, on a block of data sets and with NumPy alone.

A density is written once, on a `Symbol` that stands for the point. It then goes through:

    symbols         the graph of operations that the density was made with
    predictors      linear predictors as matrix products, and sums over rows done in advance
    derivatives     graphs for the gradient and the Hessian, by the chain rule in reverse
    programs        each graph as a list of calls, which runs on any points and data sets

`kernels` has the operations that NumPy lacks, and `pytorch` those of a user's own function.

A value has the axes `(replicates, draws, rows)`, with one more in front if it is a vector. An axis
has length 1 where the value does not vary along it. A replicate's numbers are the same to the last
bit in any block, since a sampler or a search would magnify the least difference.
"""
