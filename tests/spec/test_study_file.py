import pytest

import simstudy
from tests.studies import assert_same_rows, law, run, study

TEXT = """\
seed: 1
replicates: 10
sample_sizes: [50]
generators:
  law:
    use: parametric
    variables:
      W: normal(0, 1)
      A: bernoulli(expit(W))
      Y: normal(A + W, 1)
    treatment: A
    outcome: Y
estimators:
  aipw:
    use: aipw
    folds: 2
"""
VARIABLES = TEXT[TEXT.index("variables:") : TEXT.index("    treatment")]


def run_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "study.yaml").write_bytes(text.encode(encoding))
    return run(tmp_path / "study.yaml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("folds", "fold", r':16: estimator "aipw": .*no option "fold"; did you mean "folds"\?'),
        ("folds: 2", "folds: 2.5", ':16: .*"folds" must be a whole number, not 2.5'),
        ("folds: 2", "clip: 0.7", ':16: .*"clip" must be at least 0 and at most 0.5'),
        ("folds: 2", "estimand: atee", ':16: .*did you mean "ate"'),
        ("folds: 2", "outcome_model: {use: glm, terms: [Z]}", ':16: .*"Z" is not defined'),
        ("folds: 2", "outcome_model: {use: glm, terms: [Y]}", ':16: .*cannot use "Y"'),
        ("folds: 2", "outcome_model: os.system", ':16: .*without "plugins:"'),
        ("folds: 2", "clip: $clips", ':16: .*no factor "clips"'),
        ("use: aipw", "use: aipv", ':15: .*did you mean "aipw"'),
        ("replicates", "replicate", ':2: .*did you mean "replicates"'),
        ("[50]", "[50, 0]", ":3: item 2 must be at least 1"),
        ("[50]", "[50, 50]", ":3: .*same level twice"),
        ("expit(W)", "3", ":9: .*between 0 and 1"),
        ("treatment: A", "treatment: a", ':11: .*did you mean "A"'),
        ("seed: 1", "seed: 1\nseed: 2", ':2: "seed" is given twice; see also line 1'),
        ("seed: 1", "reference: ipw", ':1: no estimator is labelled "ipw"'),
        ("seed: 1", "metrics: [bais]", ':1: .*did you mean "bias"'),
        ("seed: 1", "metrics: [relative_mse]", ':1: .*needs "reference:"'),
        ("seed: 1", "factors: {W: [1, 2]}", ":9: .*both a name in the law and a factor"),
        ("seed: 1", "factors: {se: [1, 2]}", ":1: .*column of results"),
        ("seed: 1", "exclude: [n > 0]", ":1: every scenario is excluded"),
        ("seed: 1", "seed: !!python/object/apply:os.getpid []", ":1: the tag"),
        ("normal(0, 1)", "[1, 2][0]", ":8: .*quotes"),
        ("    folds", "\tfolds", ":16: .*tabs"),
    ],
)
def test_errors_give_the_line_and_a_mend(tmp_path, old, new, message):
    with pytest.raises(simstudy.InputError, match=message):
        run_text(tmp_path, TEXT.replace(old, new))
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("old", "new", "encoding"),
    [
        ("10", "1e1", "utf-8-sig"),
        ("\n", "\r\n", "utf-16"),
        ("seed", "# Größe – é\nseed", "cp1252"),
        ("W", "no", "utf-8"),
        (
            VARIABLES,
            "variables: {W: normal(0, 1), A: bernoulli(expit(W)), Y: normal(A + W, 1)}\n",
            "utf-8",
        ),
        (
            "folds: 2",
            "<<: {folds: 2}\n    outcome_model: {use: glm, terms: [clip(W, -9, 9)]}",
            "utf-8",
        ),
    ],
)
def test_a_study_as_people_write_it(tmp_path, old, new, encoding):
    expected = run_text(tmp_path, TEXT).estimates
    found = run_text(tmp_path, TEXT.replace(old, new), encoding).estimates
    if new == "no":  # Folds are named for the columns, so only the data are the same.
        assert (found.truth == expected.truth).all()
    else:
        assert_same_rows(found, expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "[" * 100_000, "nest"),
        ("#" * 2_000_000, "at most 1,000,000 bytes"),
        (
            "a0: &a0 [1]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12)),
            "aliases",
        ),
        ("a: &a [*a]", "nested"),
        (TEXT + "factors:\n" + "".join(f"  f{i}: [1, 2, 3, 4]\n" for i in range(30)), "the limit"),
        ("", "a study is a mapping"),
    ],
    ids=["nesting", "size", "aliases", "cycle", "grid", "empty"],
)
def test_limits(tmp_path, text, message):
    with pytest.raises(simstudy.InputError, match=message):
        run_text(tmp_path, text)


def test_bundles_and_exclusions():
    generator = law({"X": "mvnormal(p)", "A": "bernoulli(0.5)", "Y": "normal(A * p * b + n, 1)"})
    factors = {"setting": {"low": {"n": 40, "p": 2}, "high": {"n": 60, "p": 5}}, "b": [1, 2.5]}
    spec = study(generator, {"ols": "ols"}, [], 2, factors=factors, exclude=["p > 2 and b > 1"])
    results = run(spec)
    assert set(zip(results.summary.setting, results.summary.p)) == {("low", 2), ("high", 5)}
    rows = results.estimates.drop_duplicates(["setting", "b"])
    assert rows[["setting", "n", "b", "truth"]].to_numpy().tolist() == [
        ["low", 40, 1, 2],
        ["low", 40, 2.5, 5],
        ["high", 60, 1, 5],
    ]
