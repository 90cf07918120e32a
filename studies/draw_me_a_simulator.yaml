title: Draw Me a Simulator
aims: >
  Boulet and Chambaz (Computo, 2025) learn a simulator from 5000 rows of a known law. Their
  three criteria judge it here beside the bootstrap of the same rows, and then estimators are
  compared under the law and under each simulator.

seed: 2025
replicates: 500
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
  bootstrap:
    use: bootstrap
    data: {generator: law, n: 5000}
    test_data: {generator: law, n: 1000}
    estimands:
      ate: {estimator: aipw}    # The bootstrap has no truth of its own.
  vae:
    use: causal_vae
    preset: published
    tries: 100
    data: {generator: law, n: 5000}
    test_data: {generator: law, n: 1000}

criteria:
  nearest_neighbor: {use: nearest_neighbor, sizes: [100, 1000]}
  marginals: {use: marginals, sizes: [100, 1000]}
  predictions: predictions

estimators:
  naive: difference_in_means
  g_computation: g_computation
  ipw: {use: ipw, clip: 0.01}
  aipw: {use: aipw, clip: 0.01}
  tmle: {use: tmle, clip: 0.01}
