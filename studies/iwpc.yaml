# The data are not shipped. Download them from the repository of Boulet and Chambaz's paper,
#   https://github.com/computorg/published-202509-boulet-simulator (CC BY 4.0; from PharmGKB),
# and save the prepared IWPC table as studies/data/iwpc.csv, with the header W1,W2,V1,V2,V3,A,Y.
# W1 and W2 are height and weight, V1 to V3 are binary, A is the treatment and Y the outcome.
title: Simulators of the IWPC warfarin data (its ATE has no clinical meaning)
aims: >
  Judge the published VAE and the autoregressive generator on a real table. The outcome is the
  weekly dose times the INR, and the treatment is a threshold on that dose. So this is a fair
  test of realism, and its ATE has no clinical meaning.

seed: 2009
replicates: 500
sample_sizes: [500, 2000]

generators:
  vae:
    use: causal_vae
    preset: published
    tries: 100
    <<: &iwpc {data: data/iwpc.csv, treatment: A, outcome: Y, holdout: 0.313}
  autoregressive:
    use: autoregressive
    <<: *iwpc

estimators:
  naive: difference_in_means
  g_computation: g_computation
  aipw: {use: aipw, clip: 0.01}
