title: A treatment that varies over time
aims: >
  The design of Zivich et al. (2024), in which the risk is 0.44277 if always treated and 0.13569 if
  never. Each covariate follows one treatment and confounds the next, so a regression is biased
  whether it adjusts for them or not. Iterated conditional expectations are not.

seed: 2024
replicates: 500
sample_sizes: [500, 2000]

plugins: [plugins/iterated.py]

generators:
  law:
    use: parametric
    variables:
      W0: bernoulli(0.5)
      A0: bernoulli(expit(1 - 2 * W0))
      W1: bernoulli(expit(-1 + W0 - A0))
      A1: bernoulli(expit(-1 - 0.2 * W0 - W1 + 1.75 * A0))
      W2: bernoulli(expit(-1 + W1 + 0.5 * W0 - 0.2 * A0 - A1))
      A2: bernoulli(expit(-1 - 0.2 * W1 - W2 + 1.75 * A1))
      Y: bernoulli(expit(-1.2 + 0.1 * A1 + 1.2 * A2 - 0.5 * W1 - 2 * W2))
    outcome: Y
    interventions:
      always: {A0: 1, A1: 1, A2: 1}
      never: {A0: 0, A1: 0, A2: 0}
    estimands:
      risk_if_always: mean(always.Y)
      risk_if_never: mean(never.Y)
      always_less_never: mean(always.Y) - mean(never.Y)

estimators:
  unadjusted:
    use: regression
    family: linear
    se: robust
    terms: [(A0 + A1 + A2) / 3]
    coefficients: {always_less_never: (A0 + A1 + A2) / 3}
  adjusted:
    use: regression
    family: linear
    se: robust
    terms: [(A0 + A1 + A2) / 3, W0, W1, W2]
    coefficients: {always_less_never: (A0 + A1 + A2) / 3}
  iterated:
    use: IteratedExpectations
    history: [W0, A0, W1, A1, W2, A2]
    treatments: [A0, A1, A2]

metrics: [bias, empirical_se, rmse]
