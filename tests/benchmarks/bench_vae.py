"""The published VAE's 100 tries on the paper's rows, and the criteria on what they give."""

import tempfile

import pandas as pd
from scipy import stats

import simstudy
from tests.benchmarks.timing import DATA, seconds, write_study
from tests.studies import command


def main():
    train, test = (DATA / f"paper/example_{part}.csv" for part in ("train", "test"))
    vae = {
        "use": "causal_vae",
        "preset": "published",
        "tries": 100,
        "treatment": "A",
        "outcome": "Y",
    }
    generators = {"vae": vae | {"data": str(train), "test_data": str(test)}}
    genuine = [pd.read_csv(path)[:1000] for path in (train, test)]
    for seed in range(3):
        with tempfile.TemporaryDirectory() as folder:
            path = write_study(folder, {"seed": seed, "generators": generators})
            time = seconds(command("sample", path, "-n", 1000, "--out", f"{folder}/rows.csv"))
            rows = pd.read_csv(f"{folder}/rows.csv")
        gaps = {
            name: round(float(stats.ks_2samp(rows[name], genuine[1][name]).statistic), 3)
            for name in rows
        }
        print(f"seed {seed}: {time:.1f} s, worst KS {max(gaps.values())}, {gaps}", flush=True)
    for name, table in {"ours": rows, "the paper's": DATA / "paper/example_synthetic.csv"}.items():
        criteria = ["nearest_neighbor", "predictions", "discriminator"]
        print(
            name,
            simstudy.assess(*genuine, table, treatment="A", outcome="Y", criteria=criteria),
            sep="\n",
        )
