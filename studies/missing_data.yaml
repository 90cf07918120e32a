title: Complete cases against multiple imputation
aims: >
  A covariate is missing by chance, by another covariate, or by the outcome. Complete cases are
  biased only in the last case, and in the other two imputation is more precise.

seed: 1987
replicates: 1000
sample_sizes: [300]
factors:
  mechanism:
    by_chance: {chance: 0.5}
    by_covariate: {chance: expit(2 * X)}
    by_outcome: {chance: expit(2 * Y)}

generators:
  law:
    use: parametric
    variables:
      X: normal(0, 1)
      Z: normal(0.5 * X, 1)
      Y: normal(0.5 * X + 0.5 * Z, 1)
    outcome: Y
    missing: {Z: $chance}
    estimands: {slope: 0.5}

estimators:
  before_deletion: {use: regression, coefficients: {slope: X}, data: full}
  complete_cases: {use: regression, coefficients: {slope: X}, missing: drop}
  imputation:
    use: multiple_imputation
    analysis: {use: regression, coefficients: {slope: X}}

reference: complete_cases
metrics: [bias, empirical_se, relative_precision, model_se, coverage]
