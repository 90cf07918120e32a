"""The `parametric` generator: a law that is declared variable by variable.

`options` is the declaration, and `ranges` and `columns` the types that follow from it. `draws` and
`allocation` evaluate one variable, `potential_outcomes` evaluates them all under either arm, and
`sampler` makes data sets and truths of those. `algebra` finds the truths that are exact, and
`hidden_causes` the chance of treatment given the covariates.
"""
