"""Learning a censored outcome: the laws of the event time T and of the censoring time C.

A table shows min(T, C), and whether T <= C. The two are taken to be independent given the treatment
and the covariates, which no table can check. The likelihood then splits, and each has a `hazard`
that is fitted with the other as its censoring. `times` puts the two together.
"""
