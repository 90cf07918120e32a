"""The `parametric` generator: a law that is declared variable by variable.

`options` is the law as a study writes it. `reading` makes a `declaration` of that, with `labels` as
codes, and `ranges` and `columns` find the types that follow. `draws` and `allocation` evaluate one
variable, and `worlds` all of them under an intervention, on the rows that `members` and `screening`
give. `potential_outcomes` has a world for each arm, and `sampler` makes data sets and truths of
those. `algebra` finds the truths that are exact, `hidden_causes` the chance of treatment given the
covariates, and `solving` the constants that meet a target. `generator` is the plugin.
"""
