# The data come with the PyPI package causaldata, which the `examples` extra installs.
title: Quitting smoking and weight gain, on NHEFS covariates
aims: >
  Compare estimators of the effect of quitting smoking on weight gain, on the covariates of
  1566 smokers of the NHANES I Epidemiologic Follow-up Study (Hernan and Robins, "Causal
  Inference: What If"). Treatment and outcome are redrawn from models with squared terms, which
  the estimators' main-terms models leave out.

seed: 1982
replicates: 1000
sample_sizes: [500, 1566]

generators:
  nhefs:
    use: plasmode
    data: package:causaldata/nhefs_complete/nhefs_complete.dta
    treatment: qsmk
    outcome: wt82_71
    covariates: [sex, race, age, education, smokeintensity, smokeyrs, exercise, active, wt71]
    propensity_model: &quadratic
      use: glm
      terms: [sex, race, education, exercise, active, age, age**2, wt71, wt71**2,
              smokeintensity, smokeintensity**2, smokeyrs, smokeyrs**2]
    outcome_model: *quadratic

estimators:
  naive: difference_in_means
  ols: ols
  g_computation: g_computation
  ipw: ipw
  aipw: aipw
  tmle: tmle
  oracle_aipw: {use: aipw, propensity_model: oracle, outcome_model: oracle}

reference: aipw
