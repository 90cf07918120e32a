title: The two divergences under- and overstate the spread
aims: >
  Two slopes on correlated covariates have a narrow, tilted posterior. A mean-field Gaussian that
  minimises KL(q || p) is too narrow for each slope. One that minimises KL(p || q) covers the
  mass, and so is too wide for their sum.

seed: 4
replicates: 500
sample_sizes: [50]
factors:
  correlation: [0.5, 0.95]

generators:
  regression:
    use: parametric
    per_replicate:
      b: normal(0, 1, size=2)
    variables:
      X: mvnormal(2, ar1=correlation)
      Y: normal(dot(X, b), 1)
    estimands:
      slope: b[0]
      total: sum(b)

estimators:
  full_rank: &model                # Exact here, since the posterior is Gaussian.
    use: variational
    family: full_rank
    priors:
      b: normal(0, 1, size=2)
    likelihood:
      Y: normal(dot(X, b), 1)
    expectations:
      slope: b[0]
      total: sum(b)
  reverse_kl: {<<: *model, family: mean_field}
  forward_kl: {<<: *model, family: mean_field, divergence: forward_kl}

reference: full_rank
metrics: [spread_error, coverage, calibration_spread]
