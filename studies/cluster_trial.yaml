title: A cluster-randomised trial
aims: >
  Sites are randomised, and the effect is greater at large sites. Errors that ignore the sites
  are too small, and the effect on the average person is not that on the average site.

seed: 1978
replicates: 1000
sample_sizes: [10, 20, 60]     # Sites.
factors:
  icc: [0.02, 0.2]

generators:
  trial:
    use: parametric
    cluster: {id: site, size: 2 + poisson(10 + 20 * large), variables: [large, U, A]}
    variables:
      large: bernoulli(0.5)
      U: normal(0, sqrt(icc))
      W: normal(0, 1)
      A: randomize(0.5)
      Y: normal(A * (0.1 + 0.4 * large) + W + U, sqrt(1 - icc))
    hidden: [U]
    treatment: A
    outcome: Y

estimators:
  ignoring_sites: {use: ols, clusters: ignore}
  ols: ols
  unadjusted: difference_in_means
  per_site: {use: g_computation, estimand: cluster_ate, covariates: [W]}

metrics: [bias, empirical_se, model_se, coverage, rejection_rate]
