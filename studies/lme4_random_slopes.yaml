title: lme4 in a multicentre trial whose effect varies by centre
aims: >
  Patients are randomised within centres. When the effect differs between centres, does a random
  intercept cover it, or does that take a random slope or a cluster-robust error? This study needs
  R with lme4.

seed: 2013
replicates: 500
sample_sizes: [10, 30]     # Centres.
factors:
  effect_sd: [0, 0.4]
plugins: [plugins/mixed.R]

generators:
  trial:
    use: parametric
    cluster: {id: centre, size: 20, variables: [U, B]}
    variables:
      U: normal(0, 0.5)
      B: effect_sd * normal(0, 1)
      W: normal(0, 1)
      A: bernoulli(0.5)
      Y: normal((0.3 + B) * A + W + U, 1)
    hidden: [U, B]
    treatment: A
    outcome: Y

estimators:
  random_intercept: fit_lmer
  random_slope: {use: fit_lmer, random: "(1 + A | centre)"}
  ols: ols

metrics: [bias, empirical_se, model_se, coverage]
