title: Variational optima can be many
aims: >
  The data see only the square of a parameter, so its posterior has two modes. KL(q || p) has an
  optimum at each, and settles on one; KL(p || q) has one optimum, which covers both. The metric
  `optima` is the mean number that eight starts find.

seed: 5
replicates: 300
sample_sizes: [2, 20]

plugins: [plugins/optima.py]

generators:
  squared:
    use: parametric
    per_replicate:
      theta: normal(0, 2)
    variables:
      y: normal(theta**2, 1)

estimators:
  exact: &model
    use: quadrature
    priors:
      theta: normal(0, 2)
    likelihood:
      y: normal(theta**2, 1)
  reverse_kl: {<<: *model, use: variational, starts: 8}
  forward_kl: {<<: *model, use: variational, starts: 8, divergence: forward_kl}

reference: exact
metrics: [optima, absolute_mean_error, spread_error, coverage]
