title: Does a learned simulator judge estimators as the true law does?
aims: >
  Two known laws confound the treatment through terms that main-terms models leave out: a square,
  and two products. Simulators are learnt from 5000 rows of each. If they can stand in for their
  law, then the same estimators fail under both, by about as much.

seed: 4
replicates: 1000
sample_sizes: [1000]

generators:
  square:
    use: parametric
    variables:
      W1: normal(0, 1)
      W2: normal(0, 1)
      W3: normal(0, 1)
      W4: normal(0, 1)
      A: bernoulli(expit(-0.7 + 0.5*W1 + 0.3*W3 + 0.5*(W2**2 - 1)))
      Y: normal(0.3*A + 0.4*W1 + 0.3*W3 + 0.2*W4 + 0.3*W2**2, 1)
    treatment: A
    outcome: Y
  square_autoregressive:
    use: autoregressive
    data: {generator: square, n: 5000}
    test_data: {generator: square, n: 2000}
  square_plasmode:
    use: plasmode
    data: {generator: square, n: 5000}
  products:
    use: parametric
    variables:
      W1: normal(0, 1)
      W2: normal(0, 1)
      W3: normal(0, 1)
      W4: normal(0, 1)
      A: bernoulli(expit(-0.5 + 0.4*W1 + 0.3*W4 + 0.4*(W1*W2 + W3*W4)))
      Y: normal(0.3*A + 0.4*W1 + 0.3*W4 + 0.3*(W1*W2 + W3*W4), 1)
    treatment: A
    outcome: Y
  products_causal_vae:
    use: causal_vae
    data: {generator: products, n: 5000}
    test_data: {generator: products, n: 2000}

estimators:
  naive: difference_in_means
  ols: ols
  aipw: aipw
  ols_squares:
    use: ols
    terms: [W1, W2, W3, W4, W1**2, W2**2, W3**2, W4**2]
  ols_products:
    use: ols
    terms: [W1, W2, W3, W4, W1*W2, W1*W3, W1*W4, W2*W3, W2*W4, W3*W4]
