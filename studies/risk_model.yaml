title: The sample size of a risk model
aims: >
  The design of Pavlou et al. (2024): ten equal predictors, a prevalence of 0.2 and a c-statistic of
  0.85. At n = 309, logistic regression has a mean calibration slope of 0.837, which is between 0.85
  and 1.15 in 43% of samples, and a mean AUC of 0.836.

seed: 2024
replicates: 1000
sample_sizes: [309]

generators:
  law:
    use: parametric
    constants: {beta: 1.7603 / sqrt(10)}
    variables:
      X: mvnormal(10)
      Y: bernoulli(expit(-2.0744 + beta * sum(X)))
    outcome: Y

estimators:
  logistic: {use: regression, coefficients: {beta: "X[0]"}}

scores:
  slope: {use: calibration_slope, test_size: 20000}
  auc: auc
metrics:
  slope_is_near_1: mean(abs(slope - 1) < 0.15)
