title: Variable selection
aims: >
  Three of p correlated covariates matter. Compare least squares, the lasso, and least squares
  after the lasso, on one coefficient, on prediction, and on what they select.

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
    estimands:
      first: beta[0]

estimators:
  least_squares: {use: regression, coefficients: {first: "X[0]"}}
  lasso: lasso_selection
  refitted: {use: lasso_selection, refit: true}

scores:
  prediction_error: {use: prediction_error, test_size: 1000}
  true_positives: true_positives
  false_positives: false_positives
metrics: [bias, rmse, coverage]
