title: A mode depends on the representation
aims: >
  The posterior of a Poisson rate is Gamma(a, b). Its mode is (a - 1) / b as it stands, and a / b
  on the log scale: one model and one data set, with two answers.

seed: 1
replicates: 1000
sample_sizes: [1, 4, 16, 64]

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
  mode_as_it_stands: {<<: *model, use: modal, representation: {rate: identity}}
  mode_of_the_log: {<<: *model, use: modal}

reference: exact
metrics: [mean_error, bias, rmse]
