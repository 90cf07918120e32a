title: Variable selection
aims: >
  Three of p correlated covariates matter. Compare selection by t-tests, the lasso, and least
  squares after the lasso, on what they select and on prediction. None makes an estimate.

seed: 1996
replicates: 200
factors:
  setting:
    low: {n: 100, p: 10}
    high: {n: 100, p: 60}

plugins: [plugins/selection.py]

generators:
  law:
    use: parametric
    constants:
      beta: 0.5 * (range(p) < 3)
    variables:
      X: mvnormal(p, ar1=0.5)
      Y: normal(dot(X, beta), 1)
    outcome: Y

estimators:
  significance: significance
  lasso: lasso
  refitted: {use: lasso, refit: true}

scores:
  prediction_error: {use: prediction_error, test_size: 1000}
  found: {use: true_positive_rate, effects: beta}
  fdr: {use: false_discovery_proportion, effects: beta}
metrics:
  exact_model: mean(found == 1 and size == 3)
