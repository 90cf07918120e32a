title: Kang and Schafer's test of double robustness
aims: >
  Estimate the mean outcome under treatment when the models see the true covariates Z, and when
  they see only the transformed X (Kang and Schafer, Statistical Science, 2007).

seed: 2007
replicates: 2000
sample_sizes: [200, 1000]
factors:
  models:
    right: {seen: [Z1, Z2, Z3, Z4]}
    wrong: {seen: [X1, X2, X3, X4]}

generators:
  law:
    use: parametric
    variables:
      Z1: normal(0, 1)
      Z2: normal(0, 1)
      Z3: normal(0, 1)
      Z4: normal(0, 1)
      X1: exp(Z1 / 2)
      X2: Z2 / (1 + exp(Z1)) + 10
      X3: (Z1 * Z3 / 25 + 0.6)**3
      X4: (Z2 + Z4 + 20)**2
      A: bernoulli(expit(-Z1 + 0.5*Z2 - 0.25*Z3 - 0.1*Z4))
      Y: normal(210 + 27.4*Z1 + 13.7*(Z2 + Z3 + Z4), 1)
    treatment: A
    outcome: Y
    covariates: [Z1, Z2, Z3, Z4]

estimators:
  g_computation: {use: g_computation, <<: &target {estimand: mean_treated, covariates: $seen}}
  ipw: {use: ipw, <<: *target}
  ipw_unnormalised: {use: ipw, normalize: false, <<: *target}
  aipw: {use: aipw, <<: *target}
  tmle: {use: tmle, <<: *target}
  entropy_balancing: {use: entropy_balancing, <<: *target}

metrics: [bias, median_bias, rmse, coverage]
