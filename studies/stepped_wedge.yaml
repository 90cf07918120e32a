title: A stepped-wedge trial
aims: >
  Sites cross over to the treatment in four waves, and ten new people are seen at each site in each
  of five periods. The outcome drifts upwards, so a model that leaves out the period is biased. A
  random intercept (Hussey and Hughes, 2007) is right only if a site's level stays the same: where
  it changes by period, the mixed model's errors are too small, and a sandwich's are not.

seed: 2007
replicates: 2000
sample_sizes: [12, 24]         # Sites.
factors:
  period_sd: [0, 0.3]          # Of a site's change from one period to another.

generators:
  trial:
    use: parametric
    cluster: {id: site, size: 50, variables: [wave, U, V]}
    variables:
      wave: randomize([1, 1, 1, 1], values=[1, 2, 3, 4])
      U: normal(0, 0.3)
      V: normal(0, 1, size=5)
      period: floor(position / 10)
      A: period >= wave
      Y: normal(0.3 * A + 0.1 * period + U + period_sd * V[period], 1)
    hidden: [wave, U, V]
    treatment: A
    outcome: Y
    covariates: [period]

estimators:
  without_periods: {use: mixed_model, terms: [A]}
  mixed_model:
    use: mixed_model
    terms: [A, period == 1, period == 2, period == 3, period == 4]
  gee:
    use: gee
    terms: [A, period == 1, period == 2, period == 3, period == 4]

metrics: [bias, empirical_se, model_se, coverage, rejection_rate]
