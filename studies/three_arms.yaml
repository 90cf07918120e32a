title: A three-arm trial
aims: >
  Placebo, a low dose and a high dose are allocated 2:1:1, and the outcome is binary. Adjusting for
  a prognostic covariate leaves each dose's marginal effect as it is, and raises the power to find it.

seed: 2019
replicates: 2000
sample_sizes: [200, 600]
factors:
  prognosis: [0, 1.5]

generators:
  trial:
    use: parametric
    variables:
      severity: normal(0, 1)
      dose: randomize([2, 1, 1], values=["placebo", "low", "high"])
      response: bernoulli(expit(-0.5 + 0.4 * (dose == "low") + 0.8 * (dose == "high") - prognosis * severity))
    treatment: dose
    outcome: response

estimators:
  unadjusted: {use: difference_in_means, estimand: [ate, risk_ratio]}
  standardised: {use: g_computation, pooled: true, estimand: [ate, risk_ratio]}
  weighted: {use: ipw, estimand: [ate, risk_ratio]}
  aipw: {use: aipw, estimand: [ate, risk_ratio]}

metrics: [bias, empirical_se, model_se, coverage, rejection_rate]
