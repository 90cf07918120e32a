# Wrote the other files of this folder at format version 2. Never write them again.
seed: 1
replicates: 5
sample_sizes: [40]
generators:
  law:
    use: parametric
    variables:
      W: normal(0, 1)
      G: categorical([0.5, 0.3, 0.2])
      A: bernoulli(expit(W))
      Y: normal(A + W, 1)
    treatment: A
    outcome: Y
  autoregressive:
    use: autoregressive
    <<: &rows {data: {generator: law, n: 100}, treatment: A, outcome: Y}
    width: 2
    refits: 2
  causal_vae: {use: causal_vae, <<: *rows, width: 2, latent: 2, refits: 1}
  published: {use: causal_vae, preset: published, <<: *rows, latent: 2}
criteria: [marginals]
estimators: [aipw]
metrics: [bias, coverage]
