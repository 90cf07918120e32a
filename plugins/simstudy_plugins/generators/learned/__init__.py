"""Generators learnt from a table. They train in PyTorch, and draw in NumPy.

A table becomes a sequence of nodes (`layout`), and each node gets a network (`network`) whose
outputs are its conditional distribution (`distributions`). `generator` is the plugins' base class,
`training` runs a fit, and `sampler` draws from one. `corrections` and `confounding` keep what
main-terms models of the treatment and the outcome miss.

Only `training` and the modules that train for it import PyTorch, so that a stored fit draws
without it.
"""
