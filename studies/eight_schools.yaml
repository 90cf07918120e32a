title: Eight schools
aims: >
  The hierarchical model of Rubin (1981), with its schools' standard errors, and parameters drawn
  from the prior. Its posterior is far from Gaussian in the spread tau.

seed: 1981
replicates: 300
sample_sizes: [1]

generators:
  schools:
    use: parametric
    constants: &errors
      sigma: [15, 10, 16, 11, 9, 11, 10, 18]
    per_replicate: &priors
      mu: normal(0, 5)
      tau: half_cauchy(5)
      z: normal(0, 1, size=8)
    variables: &likelihood
      y: normal(mu + tau * z, sigma)
    estimands: &estimands
      mu: mu
      log_tau: log(tau)

estimators:
  laplace: &model
    use: laplace
    priors: *priors
    definitions: *errors
    likelihood: *likelihood
    expectations: *estimands
  mean_field: {<<: *model, use: variational}
  full_rank: {<<: *model, use: variational, family: full_rank}
  hmc: {<<: *model, use: hmc}

reference: hmc
metrics: [bias, rmse, coverage, calibration_shift, calibration_spread, mean_error, spread_error]
