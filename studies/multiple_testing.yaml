title: The false discovery rate
aims: >
  Each of n rows is an independent test. The step-up rule of Benjamini and Hochberg (1995) at
  q = 0.05 has a false discovery rate of q times the share of true nulls, and more power than
  Bonferroni's.

seed: 1995
replicates: 10000
sample_sizes: [64]
factors:
  nulls: [0.25, 0.5, 0.75]

plugins: [plugins/testing.py]

generators:
  tests:
    use: parametric
    variables:
      shift: 3 * bernoulli(1 - nulls)
      z: normal(shift, 1)
      p: 2 * normal_cdf(-abs(z))
    hidden: [shift, z]
    outcome: p
    covariates: []

estimators:
  benjamini_hochberg: {use: many_tests, rule: step_up}
  bonferroni: {use: many_tests, rule: bonferroni}

scores:
  fdr: {use: false_discovery_proportion, effects: shift}
  power: {use: true_positive_rate, effects: shift}
metrics:
  familywise_error: mean(fdr > 0)
