title: The running example of "Draw Me a Simulator"
aims: >
  Compare five estimators of the average treatment effect on the law of Boulet and Chambaz
  (Computo, 2025). The propensity model is right and the linear outcome model is wrong.

seed: 2025
replicates: 2000
sample_sizes: [100, 500, 2000]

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
  naive: difference_in_means
  g_computation: g_computation
  ipw: {use: ipw, clip: 0.01}
  aipw: {use: aipw, clip: 0.01}
  tmle: {use: tmle, clip: 0.01}

reference: aipw
