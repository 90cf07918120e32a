title: Five looks at a trial
aims: >
  Testing at 1.96 at each of five equally spaced looks has a size of 0.142. Pocock's bound of 2.413,
  and O'Brien and Fleming's, which falls to 2.040 at the last look, have 0.05.

seed: 1977
replicates: 20000
sample_sizes: [100]
factors:
  effect: [0, 0.3]

plugins: [plugins/testing.py]

generators:
  trial:
    use: parametric
    variables:
      Y: normal(effect, 1)
    outcome: Y

estimators:
  unadjusted: {use: sequential_test, estimand: mean, last_bound: 1.96}
  pocock: {use: sequential_test, estimand: mean, last_bound: 2.413}
  obrien_fleming: {use: sequential_test, estimand: mean, last_bound: 2.040, shape: 0.5}

metrics: [rejection_rate]
