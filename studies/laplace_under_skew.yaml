title: Laplace's approximation fails under skew, and recovers
aims: >
  With few counts the posterior of a Poisson rate is skewed, and a Gaussian at its mode is off in
  mean and spread. The errors fade as n grows, and importance weights remove most of them at once.

seed: 2
replicates: 1000
sample_sizes: [1, 4, 16, 64, 256]

generators:
  counts:
    use: parametric
    per_replicate:
      rate: gamma(2, rate=1)     # From the prior, so that calibration can be checked.
    variables:
      count: poisson(rate)

estimators:
  exact: &model
    use: quadrature
    priors:
      rate: gamma(2, rate=1)
    likelihood:
      count: poisson(rate)
  laplace_as_it_stands: {<<: *model, use: laplace, representation: {rate: identity}}
  laplace_of_the_log: {<<: *model, use: laplace}
  corrected: {<<: *model, use: laplace, correct: true}
  variational: {<<: *model, use: variational}

reference: exact
metrics: [mean_error, spread_error, coverage, calibration_shift, calibration_spread, calibration_p_value]
