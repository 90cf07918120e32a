"""Every estimator, for every estimand, in every design: refused, or right."""

import sys
import time

from tests.sweep.sweep import FAMILY_ALPHA, run_sweep


def main():
    start = time.process_time()
    sweep = run_sweep()
    seconds = time.process_time() - start
    off = {check.combination for check in sweep.off}
    print(
        f"{len(sweep.judged)} combinations run, {len(off)} off; {len(sweep.refused)} refused; "
        f"{len(sweep.skipped)} skipped as not consistent; {seconds:.0f} s of CPU"
    )
    print(f"{len(sweep.checks)} tests, each at the level {FAMILY_ALPHA / len(sweep.checks):.1e}")
    for check in sweep.off:
        print(f"off: {check}")
    print("The smallest p-values of the rest:")
    by_p_value = sorted(sweep.checks, key=lambda check: check.p_value)
    print(*by_p_value[len(sweep.off) :][:5], sep="\n")
    if off:
        sys.exit(1)
