# `simstudy check` tries this study, and `simstudy run` runs it.
# `simstudy plugins` lists every generator, estimator and metric, with its options.
title: A first study
aims: Does adjusting for W remove the bias of a plain comparison?

seed: 1
replicates: 500
sample_sizes: [100, 400]
factors:
  confounding: [0, 1]

plugins: [my_methods.py]

generators:
  law:
    use: parametric
    variables:
      W: normal(0, 1)
      A: bernoulli(expit(confounding * W))
      Y: normal(0.5 * A + W, 1)
    treatment: A
    outcome: Y

estimators:
  naive: difference_in_means
  aipw: aipw
  mine: {use: stratified, strata: 4}
