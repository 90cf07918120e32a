title: Bayesian g-computation beside the frequentist estimators
aims: >
  Three deterministic approximations to the posterior of a logistic outcome model estimate the
  average treatment effect, and are judged by the same measures as g-computation and AIPW.

seed: 6
replicates: 500
sample_sizes: [50, 200]

generators:
  law:
    use: parametric
    variables:
      W1: normal(0, 1)
      W2: bernoulli(0.5)
      A: bernoulli(expit(0.7 * W1))
      Y: bernoulli(expit(-0.5 + 0.8*A + W1 - 0.5*W2))
    treatment: A
    outcome: Y

estimators:
  modal: &model
    use: modal
    estimand: ate
    priors:
      b: normal(0, 2.5, size=4)
    likelihood:
      Y: bernoulli(expit(dot(b, [1, A, W1, W2])))
  laplace: {<<: *model, use: laplace}
  variational: {<<: *model, use: variational, family: full_rank}
  g_computation: {use: g_computation, pooled: true}
  aipw: {use: aipw, pooled: true}
