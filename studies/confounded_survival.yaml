title: Survival with confounding and crossing hazards
aims: >
  The design of Zivich et al. (2025), in which treatment raises the early hazard and lowers the late
  one. The risk differences at 10, 20 and 30 are 0.1319, 0.1140 and 0.0560, and the differences in
  survival are their negatives. Plain curves are confounded, and Cox's model, though it adjusts,
  assumes proportional hazards. Weighted curves need neither assumption.

seed: 2025
replicates: 2000
sample_sizes: [500]

generators:
  cohort:
    use: parametric
    variables:
      W: uniform(-1, 1)
      A: bernoulli(expit(-1.5 * W))
      T: ceil(weibull(1.5 - 0.75 * A, scale=50 + 5 * W + 15 * A))
      C: minimum(ceil(exponential(rate=1 / 38)), 30)
    treatment: A
    outcome: {time: T, censoring: C}

estimators:
  plain:
    use: kaplan_meier
    estimand: &times [survival_difference(10), survival_difference(20), survival_difference(30)]
  weighted: {use: kaplan_meier, propensity_model: glm, estimand: *times}
  standardised: {use: cox, estimand: *times}

metrics: [bias, empirical_se, model_se, coverage]
