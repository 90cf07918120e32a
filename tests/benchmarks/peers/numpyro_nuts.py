"""Usage: numpyro_nuts.py CASE REPLICATES OUT.npz. NUTS, with 500 + 1000 iterations in one chain.

It is compiled once, which is not timed. The cases are those of `posteriors.py`.
"""

import os
import sys
import time

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

import jax
import numpy as np
import numpyro
from numpyro import sample
from numpyro.distributions import Bernoulli, HalfCauchy, HalfNormal, Normal

numpyro.enable_x64()
SIGMA = np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
DRAWS = 1000


def logistic(x, y):
    sample("y", Bernoulli(logits=x @ sample("b", Normal(0, 5).expand([5]))), obs=y)


def logistic_data(rng):
    x = np.column_stack([np.ones(200), rng.normal(size=(200, 4))])
    return x, 1.0 * (rng.logistic(size=200) < x @ [-0.3, 0.5, -1, 0.25, 0])


def hierarchical(group, y):
    a, t, s = sample("a", Normal(0, 5)), sample("t", HalfNormal(1)), sample("s", HalfNormal(2))
    sample("y", Normal(a + t * sample("z", Normal().expand([20]))[group], s), obs=y)


def hierarchical_data(rng):
    group = rng.integers(20, size=500)
    return group, rng.normal(1 + rng.normal(0, 0.5, 20)[group])


def eight_schools(y):
    mu, tau = sample("mu", Normal(0, 5)), sample("tau", HalfCauchy(5))
    sample("y", Normal(mu + tau * sample("z", Normal().expand([8])), SIGMA), obs=y)


def eight_schools_data(rng):
    effects = rng.normal(rng.normal(0, 5), 5 * abs(rng.standard_cauchy()), 8)
    return (rng.normal(effects, SIGMA),)


CASES = {
    "logistic": (logistic, logistic_data),
    "hierarchical": (hierarchical, hierarchical_data),
    "eight_schools": (eight_schools, eight_schools_data),
}


def main(case, replicates, out):
    model, draw = CASES[case]

    def fit(key, *data):
        kernel = numpyro.infer.NUTS(model)
        chain = numpyro.infer.MCMC(kernel, num_warmup=500, num_samples=DRAWS, progress_bar=False)
        chain.run(key, *data)
        return jax.numpy.hstack([x.reshape(DRAWS, -1) for x in chain.get_samples().values()])

    inputs = [(jax.random.key(i), *draw(np.random.default_rng(i))) for i in range(int(replicates))]
    compiled = jax.jit(fit).lower(*inputs[0]).compile()
    start = time.process_time()
    draws = np.array([np.asarray(compiled(*arguments)) for arguments in inputs])
    milliseconds = (time.process_time() - start) / len(inputs) * 1e3
    np.savez(out, milliseconds=milliseconds, draws=draws.mT[:, :, None])


if __name__ == "__main__":
    main(*sys.argv[1:])
