"""Each command's arguments. The work is done in `simstudy.commands`."""

import faulthandler
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from simstudy.cli.app import (
    EXIT_FAILURE,
    STARTER,
    Factors,
    Label,
    NoReport,
    OutFile,
    Scheduler,
    Stored,
    Study,
    Workers,
    command,
    say,
)


def _levels(pairs: list[str] | None) -> dict[str, str]:
    """The levels that `--factor NAME=LEVEL` gives, by factor."""
    from simstudy.errors import InputError

    levels = {}
    for pair in pairs or []:
        name, equals, level = pair.partition("=")
        if not equals:
            raise InputError(f'--factor {pair} has no level; write "--factor {pair}=LEVEL"')
        levels[name] = level
    return levels


@command
def run(
    study: Study = STARTER,
    out: Annotated[Path | None, Option(help="Default: results/NAME beside the study.")] = None,
    workers: Workers = None,
    replicates: Annotated[int | None, Option(help="In place of the study's.")] = None,
    no_report: NoReport = False,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Fit failures again.")] = False,
    scheduler: Scheduler = None,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Compute only the I-th of N parts, from 1.")
    ] = None,
) -> None:
    """Compute what the results folder lacks, and print the summary."""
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
def check(study: Study = STARTER, results: Stored = None, workers: Workers = None) -> None:
    """Validate a study, try everything once, and forecast the time."""
    from simstudy.commands.check import check

    if check(study, results=results, workers=workers).never_succeeded:
        raise Exit(EXIT_FAILURE)


@command
def report(folder: Annotated[Path, Argument(help="A results folder.")]) -> None:
    """Rebuild the tables and the report from what is stored."""
    from simstudy.commands.report import rebuild

    say(rebuild(folder))


@command
def prune(folder: Annotated[Path, Argument(help="A results folder.")]) -> None:
    """Delete the stored fits that the study no longer uses."""
    from simstudy.commands.prune import prune

    say(prune(folder))


@command
def replay(
    folder: Annotated[Path, Argument(help="A results folder.")],
    estimator: Annotated[str | None, Option(help="Default: all.")] = None,
    replicate: Annotated[int | None, Option(help="Default: the first that failed.")] = None,
    generator: Label = None,
    n: Annotated[int | None, Option("-n", "--n")] = None,
    factor: Factors = None,
    pdb: Annotated[bool, Option("--pdb", help="Open the debugger where a plugin raises.")] = False,
    out: Annotated[Path | None, Option(help="A file for the replicate's data.")] = None,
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
def solve(
    study: Study,
    target: Annotated[float, Option(help="The value to reach, such as 0.8.")],
    metric: str = "rejection_rate",
    estimator: Label = None,
    generator: Label = None,
    factor: Factors = None,
    between: Annotated[tuple[int, int], Option(help="The sizes to search.")] = (4, 100_000),
    replicates: Annotated[int | None, Option(help="At each size. Default: the study's.")] = None,
    out: Annotated[Path | None, Option(help="Default: results/NAME-solve.")] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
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
def estimate(study: Study, out: OutFile, generator: Label = None) -> None:
    """Apply the estimators to the generator's genuine table."""
    from simstudy.commands.estimate import estimate_table
    from simstudy.results.display import estimates_text

    rows = estimate_table(study, generator, out, quiet=False).to_pylist()
    say("", estimates_text(rows))
    for row in rows:
        if row["warning"]:
            say(f"{row['estimator']}, {row['estimand']}: warning: {row['warning']}")


@command
def sample(
    study: Study,
    n: Annotated[int, Option("-n", "--n", help="The number of rows, or of clusters.")],
    out: OutFile,
    generator: Label = None,
    seed: int | None = None,
    complete: Annotated[bool, Option("--complete", help="Add y0, y1 and propensity.")] = False,
    factor: Factors = None,
    results: Stored = None,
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
def save(
    study: Study,
    out: Annotated[Path, Option(help="The folder to write.")],
    generator: Label = None,
    factor: Factors = None,
    results: Stored = None,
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
def init(folder: Annotated[Path, Argument(help="Default: this one.")] = Path()) -> None:
    """Write a starter study, with a plugin of its own."""
    from simstudy.commands.init import write_starter

    written = ", ".join(map(str, write_starter(folder)))
    say(f"Wrote {written}.", f"Next: simstudy run {folder / STARTER}")
