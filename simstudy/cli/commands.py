"""Each command's arguments. The work is done in `simstudy.commands`."""

import faulthandler
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from click import argument, option

from simstudy.cli.app import (
    EXIT_FAILURE,
    FACTORS,
    GENERATOR,
    NO_REPORT,
    OUT_FILE,
    PATH,
    SCHEDULER,
    STARTER,
    STORED,
    WORKERS,
    command,
    say,
)

_STUDY = argument("study", type=PATH, help="The study file.")
_STUDY_OR_STARTER = argument("study", type=PATH, default=STARTER, help=f"Default: {STARTER}.")
_RESULTS_FOLDER = argument("folder", type=PATH, help="A results folder.")


def _levels(pairs: Sequence[str], flag: str = "--factor") -> dict[str, str]:
    """The levels that `--factor NAME=LEVEL` gives, by factor."""
    from simstudy.errors import InputError

    levels = {}
    for pair in pairs:
        name, equals, level = pair.partition("=")
        if not equals:
            raise InputError(f'{flag} {pair} has no level; write "{flag} {pair}=LEVEL"')
        levels[name] = level
    return levels


@command
@_STUDY_OR_STARTER
@option("--out", type=PATH, help="Default: results/NAME beside the study.")
@WORKERS
@option("--replicates", type=int, help="In place of the study's.")
@NO_REPORT
@option("--retry-failed", is_flag=True, help="Fit failures again.")
@SCHEDULER
@option("--shard", metavar="I/N", help="Compute only the I-th of N parts, from 1.")
def run(
    study: Path,
    out: Path | None,
    workers: int | None,
    replicates: int | None,
    no_report: bool,
    retry_failed: bool,
    scheduler: str | None,
    shard: str | None,
) -> None:
    """Compute what the results folder lacks, and print the summary."""
    from simstudy.execution.head_start import head_start

    with head_start(0 if scheduler else workers):
        from simstudy.commands.run import run

        run_study = partial(
            run,
            study,
            out,
            workers=workers,
            replicates=replicates,
            retry_failed=retry_failed,
            scheduler=scheduler,
        )
        if shard is not None:
            say(run_study(shard=shard))
            return
        results = run_study(report=not no_report)
    pointer = f"Results are in {results.folder}"
    if not no_report:
        pointer += "; open report.html"
    say("", results, pointer)


@command
@_STUDY_OR_STARTER
@STORED
@WORKERS
def check(study: Path, results: Path | None, workers: int | None) -> None:
    """Validate a study, try everything once, and forecast the time."""
    from simstudy.commands.check import check

    if check(study, results=results, workers=workers).never_succeeded:
        sys.exit(EXIT_FAILURE)


@command
@_RESULTS_FOLDER
def report(folder: Path) -> None:
    """Rebuild the tables and the report from what is stored."""
    from simstudy.commands.report import rebuild

    say(rebuild(folder))


@command
@_RESULTS_FOLDER
@argument("name", help="A metric, or a figure's name, such as zip or bias_grid.")
@option("--where", metavar="NAME=LEVEL", multiple=True, help="Scenarios to show. May be repeated.")
@option("-o", "--out", type=PATH, help="A PDF, SVG, PNG or EPS file. Default: NAME.pdf.")
def plot(folder: Path, name: str, where: Sequence[str], out: Path | None) -> None:
    """Draw a figure, for any of the scenarios."""
    from simstudy.commands.plot import save_figure

    say(f"Wrote {save_figure(folder, name, _levels(where, '--where'), out)}.")


@command
@_RESULTS_FOLDER
def prune(folder: Path) -> None:
    """Delete the stored fits that the study no longer uses."""
    from simstudy.commands.prune import prune

    say(prune(folder))


@command
@_RESULTS_FOLDER
@option("--estimator", help="Default: all.")
@option("--replicate", type=int, help="Default: the first that failed.")
@GENERATOR
@option("-n", "--n", type=int)
@FACTORS
@option("--pdb", is_flag=True, help="Open the debugger where a plugin raises.")
@option("--out", type=PATH, help="A file for the replicate's data.")
def replay(
    folder: Path,
    estimator: str | None,
    replicate: int | None,
    generator: str | None,
    n: int | None,
    factor: Sequence[str],
    pdb: bool,
    out: Path | None,
) -> None:
    """Repeat one replicate in this process, with its data and its traceback."""
    from simstudy.commands.replay import replay
    from simstudy.results.display import estimates_text
    from simstudy.tables.export import batch_table, write_table

    faulthandler.enable()  # A plugin that crashes this process then shows where it was.
    replayed = replay(
        folder,
        estimator=estimator,
        replicate=replicate,
        generator=generator,
        n=n,
        factors=_levels(factor),
        pdb=pdb,
    )
    say(replayed.title, "")
    if replayed.data is not None:
        say(replayed.data.frame.to_string(max_rows=10, max_cols=12), "")
        if out:
            write_table(out, batch_table(replayed.data.as_batch()))
    rows = replayed.table.to_pylist()
    say(estimates_text(rows))
    for row in rows:
        for column in ("warning", "traceback"):
            if row[column]:
                say("", row[column])


@command
@_STUDY
@option("--target", type=float, required=True, help="The value to reach, such as 0.8.")
@option("--metric", default="rejection_rate")
@option("--estimator", metavar="LABEL")
@GENERATOR
@FACTORS
@option("--between", type=(int, int), default=(4, 100_000), help="The sizes to search.")
@option("--replicates", type=int, help="At each size. Default: the study's.")
@option("--out", type=PATH, help="Default: results/NAME-solve.")
@WORKERS
@SCHEDULER
def solve(
    study: Path,
    target: float,
    metric: str,
    estimator: str | None,
    generator: str | None,
    factor: Sequence[str],
    between: tuple[int, int],
    replicates: int | None,
    out: Path | None,
    workers: int | None,
    scheduler: str | None,
) -> None:
    """Find the sample size at which a metric reaches a target."""
    from simstudy.commands.solve import solve

    solve(
        study,
        metric,
        target,
        estimator=estimator,
        generator=generator,
        factors=_levels(factor),
        between=between,
        replicates=replicates,
        out=out,
        workers=workers,
        scheduler=scheduler,
        quiet=False,
    )


@command
@_STUDY
@OUT_FILE
@GENERATOR
def estimate(study: Path, out: Path, generator: str | None) -> None:
    """Apply the estimators to the generator's genuine table."""
    from simstudy.commands.estimate import estimate_table
    from simstudy.results.display import estimates_text

    rows = estimate_table(study, generator, out, quiet=False).to_pylist()
    say("", estimates_text(rows))
    for row in rows:
        if row["warning"]:
            say(f"{row['estimator']}, {row['estimand']}: warning: {row['warning']}")


@command
@_STUDY
@option("-n", "--n", type=int, required=True, help="The number of rows, or of clusters.")
@OUT_FILE
@GENERATOR
@option("--seed", type=int)
@option("--complete", is_flag=True, help="Add y0, y1 and propensity.")
@FACTORS
@STORED
def sample(
    study: Path,
    n: int,
    out: Path,
    generator: str | None,
    seed: int | None,
    complete: bool,
    factor: Sequence[str],
    results: Path | None,
) -> None:
    """Write synthetic rows."""
    from simstudy.commands.sample import draw_rows

    draw_rows(
        study,
        n,
        generator=generator,
        seed=seed,
        complete=complete,
        factors=_levels(factor),
        results=results,
        out=out,
        quiet=False,
    )


@command
@_STUDY
@option("--out", type=PATH, required=True, help="The folder to write.")
@GENERATOR
@FACTORS
@STORED
def save(
    study: Path, out: Path, generator: str | None, factor: Sequence[str], results: Path | None
) -> None:
    """Save a learned generator, to use elsewhere without its data."""
    from simstudy.commands.save import save

    save(study, out, generator=generator, factors=_levels(factor), results=results, quiet=False)


@command
def schema() -> None:
    """Print a JSON Schema of the study file, with every installed plugin's options."""
    import json

    from simstudy.commands.json_schema import study_schema

    print(json.dumps(study_schema(), indent=1))


@command
@argument("folder", type=PATH, default=Path(), help="Default: this one.")
def init(folder: Path) -> None:
    """Write a starter study, with a plugin of its own."""
    from simstudy.commands.init import write_starter

    written = ", ".join(map(str, write_starter(folder)))
    say(f"Wrote {written}.", f"Next: simstudy run {folder / STARTER}")
