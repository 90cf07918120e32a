# Wrote the results beside it at format version 3. Never write them again.
seed: 1
replicates: 12
sample_sizes: [40]
factors: {effect: [0, 1]}
generators:
  law:
    use: parametric
    variables:
      W: normal(0, 1)
      A: bernoulli(expit(W))
      Y: normal(effect * A + W, 1)
    treatment: A
    outcome: Y
  resampled:
    use: bootstrap
    data: {generator: law, n: 100}
    holdout: 0.5
criteria: [marginals]
estimators: [difference_in_means, ols]
metrics: [bias, coverage]
tables:
  main: {rows: [effect], columns: [estimator], metrics: [bias]}
