title: Does a learned simulator rank estimators as the true law does?
aims: >
  Two simulators are learnt from 5000 rows of a known law. If they can stand in for that law,
  each estimator has about the same bias, error and coverage under all three.

seed: 4
replicates: 2000
sample_sizes: [500]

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
  autoregressive:
    use: autoregressive
    <<: &rows
      data: {generator: law, n: 5000}
      test_data: {generator: law, n: 2000}
  causal_vae:
    use: causal_vae
    <<: *rows

estimators:
  naive: difference_in_means
  ols: ols
  g_computation: g_computation
  ipw: ipw
  aipw: aipw
  tmle: tmle
