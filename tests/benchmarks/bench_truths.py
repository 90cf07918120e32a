"""Whether `truth_se` is honest, over 200 laws with closed forms."""

import sys
import time

import pandas as pd

from tests.generators.closed_forms import cases, computed_truth


def main(count=200, seed=1618):
    rows = []
    for family, case in cases(count, seed):
        start = time.process_time()
        value, se = computed_truth(case.variables, case.estimand)
        seconds = time.process_time() - start
        rows.append((family, abs(value - case.truth) / se, se / abs(case.truth), seconds))
    table = pd.DataFrame(rows, columns=["family", "z", "relative_se", "seconds"])
    print("The largest of each family:")
    print(table.groupby("family", sort=False).max().to_string(float_format="{:.2g}".format))
    within = (table.z <= 4).sum()
    print(f"{within} of {count} within 4 truth_se; the worst is {table.z.max():.2f} away")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
