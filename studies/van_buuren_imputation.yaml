title: Imputing predictions
aims: >
  The design of van Buuren (2018, section 2.5.3). Half of x is missing completely at random.
  Imputing its predictions gives a mean slope of 1.343, and intervals that cover 36% of the time.
  Proper imputation should cover 95%.

seed: 2018
replicates: 2000
sample_sizes: [50]

generators:
  law:
    use: parametric
    variables:
      x: normal(0, 1)
      y: normal(x, 1)
    outcome: y
    missing: {x: 0.5}
    estimands: {slope: 1}

estimators:
  complete_cases: {use: regression, estimand: slope, missing: drop}
  predictions: {use: multiple_imputation, analysis: regression, estimand: slope, method: predict, imputations: 2}
  proper: {use: multiple_imputation, analysis: regression, estimand: slope}

metrics:
  - mean_slope: mean(estimate)
  - bias
  - coverage
  - interval_width
