"""Approximations to a posterior: modal, Laplace, variational, quadrature and sampling.

A fit goes through these modules, in this order:

    model, parameters       the declared model, and each parameter's coordinates
    joint, density          its log posterior on a block, with derivatives from `autodiff`
    modes, divergences      Gaussians at the modes, or nearest to the posterior
    chains, mixing          draws from the posterior, and whether they can be trusted
    quantities, effects     the functions of the parameters that are estimated
    importance, summaries   their means, standard deviations and quantiles

`base.Bayesian.fit` joins the steps. The estimators are in `approximations`, `quadrature` and `hmc`.

Throughout, a point is a vector of `dimension` coordinates, and `positions` gives the place in the
block of the replicate that each row of an array belongs to.
"""
