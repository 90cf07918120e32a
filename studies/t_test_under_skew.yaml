title: The size and power of t-tests under skew
aims: >
  Two arms of 1 to 2 have lognormal noise with mean 0 and variance 1. How far do Student's and
  Welch's tests stray from 5%, and what power do they have?

seed: 1908
replicates: {min: 1000, max: 20000, mcse: {rejection_rate: 0.005}}
sample_sizes: [15, 45, 135]
factors:
  skew: [0.1, 0.5, 1]
  effect: [0, 0.5]

generators:
  trial:
    use: parametric
    constants:
      centre: exp(skew**2 / 2)
      spread: centre * sqrt(exp(skew**2) - 1)
    variables:
      A: randomize(1/3)
      Y: effect * A + (lognormal(0, skew) - centre) / spread
    treatment: A
    outcome: Y

estimators:
  student: {use: difference_in_means, se: pooled}
  welch: difference_in_means

metrics: [rejection_rate, coverage]
