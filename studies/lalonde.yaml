# The data come with the PyPI package causaldata, which the `examples` extra installs.
title: LaLonde's job-training data, on a learned generator
aims: >
  After Athey, Imbens, Metzger and Munro (Journal of Econometrics, 2024): learn a generator from
  the National Supported Work sample, and compare estimators of the effect on the treated on its
  draws. The sample is an experiment, so hidden confounding is added to see who resists it.

seed: 1986
replicates: 200
sample_sizes: [445]
factors:
  hidden: [0, 0.2]

generators:
  nsw:
    use: autoregressive
    data: package:causaldata/nsw_mixtape/nsw_mixtape.dta
    treatment: treat
    outcome: re78
    covariates: [age, educ, black, hisp, marr, nodegree, re74, re75]
    adjust: {hidden_confounding: $hidden}

estimators:
  naive: {use: difference_in_means, estimand: att}
  ols: {use: ols, estimand: att}
  matching: {use: matching, estimand: att, bias_correction: true}
  entropy_balancing: {use: entropy_balancing, estimand: att}
  aipw: {use: aipw, estimand: att}
  aipw_boosted: {use: aipw, estimand: att, propensity_model: boosting, outcome_model: boosting}
