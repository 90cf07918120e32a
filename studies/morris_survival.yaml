title: Morris, White and Crowther's survival example
aims: >
  What is lost by assuming a constant hazard, and what by assuming nothing of it? The example of
  Morris, White and Crowther (Statistics in Medicine, 2019).

seed: 2019
replicates: 1600
sample_sizes: [300]
factors:
  gamma: [1, 1.5]

generators:
  trial:
    use: parametric
    variables:
      X: bernoulli(0.5)
      # The hazard is 0.1 gamma t^(gamma - 1) exp(-0.5 X), and follow-up ends at 5.
      T: weibull(gamma, scale=(0.1 * exp(-0.5 * X))**(-1 / gamma))
      C: 5
    treatment: X
    outcome: {time: T, censoring: C}
    estimands:
      log_hazard_ratio: -0.5

estimators:
  exponential: {use: weibull, shape: 1}
  weibull: weibull
  cox: cox
reference: weibull
metrics: [bias, empirical_se, relative_precision, model_se, relative_se_error, coverage]

# A block for each performance measure, and a column for each method.
tables:
  main:
    caption: Performance of three estimators of the log hazard ratio.
    rows: [metric, gamma]
    columns: [estimator]
    scale: {coverage: 100}
    digits: {relative_precision: 1, relative_se_error: 1, coverage: 1}
    labels:
      metric: Performance measure
      gamma: γ
      bias: Bias
      empirical_se: Empirical SE
      relative_precision: Precision gain over Weibull (%)
      model_se: Model SE
      relative_se_error: Error in model SE (%)
      coverage: Coverage (%)
