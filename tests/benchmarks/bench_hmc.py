"""Effective draws a second, beside NumPyro's NUTS.

Both sides' effective size is the least over the parameters, in the bulk and the tails. A fit of
ours that fails counts for none.
"""

from simstudy_plugins.bayes.mixing import mixing
from tests.benchmarks.posteriors import IS_QUICK, numpyro, ours


def main():
    replicates, peer_replicates = (60, 8) if IS_QUICK else (500, 40)
    for case in ("logistic", "hierarchical", "eight_schools"):
        each, rows = ours(case, replicates, use="hmc")
        is_ok = rows.status == "ok"
        size = rows.effective_size[is_ok].sum() / replicates
        line = f"{case}: simstudy {size:.0f} in {each:.1f} ms, with {(~is_ok).sum()} failures"
        peer, draws = numpyro(case, peer_replicates)
        if draws is not None:
            peer_size = mixing(draws).effective_size.min(axis=1).mean()
            ratio = size / each / (peer_size / peer)
            line += f"; NumPyro {peer_size:.0f} in {peer:.1f} ms: {ratio:.1f} times"
        print(line, flush=True)
