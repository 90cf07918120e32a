title: DoubleML as a plugin
aims: >
  Another package's estimator takes a few lines to add. Here DoubleML's interactive regression
  model stands beside the built-in cross-fitted AIPW, with linear and with boosted models.

seed: 2018
replicates: 200
sample_sizes: [500]

plugins: [plugins/double_ml.py]

generators:
  law:
    use: parametric
    variables:
      W1: normal(0, 1)
      W2: normal(0, 1)
      W3: normal(0, 1)
      V1: bernoulli(1/3)
      V2: bernoulli(1/2)
      A: bernoulli(clip(expit(0.8 * W1), 0.01, 0.99))
      Y: normal(0.5 * expit(-5*A*(W1 - 1) + 3*(1 - A)*(W2 + 0.5)) + 0.5 * expit(W3), 1/25)
    treatment: A
    outcome: Y

estimators:
  doubleml: double_ml
  aipw: {use: aipw, folds: 5, clip: 0.01}
  aipw_boosted: {use: aipw, propensity_model: boosting, outcome_model: boosting}

reference: aipw
scores: [pehe]
