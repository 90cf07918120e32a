title: A mode leaves the typical set as the dimension grows
aims: >
  With one observation of a d-dimensional normal mean, the posterior's mass lies on a shell around
  its mode. The squared length at the mode falls short of its expectation by d / 2, which is ever
  more posterior standard deviations. Laplace's approximation is exact here, and is the reference.

seed: 3
replicates: 200
sample_sizes: [1]
factors:
  d: [1, 4, 16, 64]

generators:
  normal_means:
    use: parametric
    per_replicate:
      theta: normal(0, 1, size=d)
    variables:
      y: normal(theta, 1)
    estimands:
      squared_length: sum(theta**2)

estimators:
  laplace: &model
    use: laplace
    priors:
      theta: normal(0, 1, size=d)
    likelihood:
      y: normal(theta, 1)
    expectations:
      squared_length: sum(theta**2)
  modal: {<<: *model, use: modal}

reference: laplace
metrics: [bias, mean_error, coverage]
