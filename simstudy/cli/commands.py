"""Each command's arguments. The work is done in `simstudy.api`."""

import faulthandler
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Simulation studies declared in YAML, with known truths and Monte Carlo errors.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

STARTER = Path("study.yaml")

Study = Annotated[Path, Argument(help="The study file.")]
OutFile = Annotated[Path, Option(help="The CSV or Parquet file to write.")]
Label = Annotated[str | None, Option(metavar="LABEL")]
Column = Annotated[str | None, Option(metavar="COL")]
Columns = Annotated[list[str] | None, Option(metavar="COL", help="May be repeated.")]
Workers = Annotated[int | None, Option(help="Default: every core. 0 fits in this process.")]
Factors = Annotated[list[str] | None, Option(metavar="NAME=LEVEL", help="May be repeated.")]
Stored = Annotated[Path | None, Option(help="The results folder that keeps fitted generators.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")]
NoReport = Annotated[bool, Option("--no-report", help="Write the tables only.")]


def command(function: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(function)
    def guarded(**arguments: Any) -> None:
        from simstudy.engine.monitor import Monitor
        from simstudy.errors import InputError

        try:
            return function(**arguments)
        except InputError as error:
            status, message = 2, f"error: {error}"
        except KeyboardInterrupt:
            status, message = 1, "Interrupted. Finished work is stored; the same command resumes."
        except (OSError, MemoryError) as error:
            status, message = 1, f"error: {error or 'out of memory'}"
        Monitor().warn(message)
        sys.exit(status)

    return app.command()(guarded)


def _say(*things: object) -> None:
    from simstudy.engine.monitor import Monitor

    Monitor().say("\n".join(map(str, things)))


def _levels(pairs: list[str] | None) -> dict[str, str]:
    return {name: level for name, _, level in (pair.partition("=") for pair in pairs or [])}


@command
def run(
    study: Study = STARTER,
    out: Annotated[Path | None, Option(help="Default: results/NAME beside the study.")] = None,
    workers: Workers = None,
    replicates: Annotated[int | None, Option(help="In place of the study's.")] = None,
    no_report: NoReport = False,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Fit failures again.")] = False,
    scheduler: Scheduler = None,
) -> None:
    """Compute what the results folder lacks, and print the summary."""
    from simstudy.api.running import run

    results = run(
        study,
        out,
        workers=workers,
        replicates=replicates,
        report=not no_report,
        retry_failed=retry_failed,
        scheduler=scheduler,
    )
    _say("", results, f"Results are in {results.folder}" + "; open report.html" * (not no_report))


@command
def check(study: Study = STARTER, results: Stored = None, workers: Workers = None) -> None:
    """Validate a study, try everything once, and forecast the time."""
    from simstudy.api.inspection import check

    check(study, results=results, workers=workers)


@command
def report(folder: Annotated[Path, Argument(help="A results folder.")]) -> None:
    """Rebuild the tables and the report from what is stored."""
    from simstudy.api.running import rebuild

    _say(rebuild(folder))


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
    from simstudy.api.replaying import replay
    from simstudy.results.display import estimates_text
    from simstudy.tables.export import batch_table, write_table

    faulthandler.enable()
    where = {"generator": generator, "n": n, "factors": _levels(factor)}
    found = replay(folder, estimator=estimator, replicate=replicate, pdb=pdb, **where)  # type: ignore[arg-type]
    _say(found.title, "")
    if found.data is not None:
        _say(found.data.frame.to_string(max_rows=10, max_cols=12), "")
        if out:
            write_table(out, batch_table(found.data.as_batch()))
    rows = found.table.to_pylist()
    _say(
        estimates_text(rows),
        *(f"\n{row[k]}" for row in rows for k in ("warning", "traceback") if row[k]),
    )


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
    from simstudy.api.solving import solve

    solve(
        *(study, metric, target),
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
    from simstudy.api.inspection import estimate_table
    from simstudy.results.display import estimates_text

    _say("", estimates_text(estimate_table(study, generator, out, quiet=False).to_pylist()))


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
    from simstudy.api.inspection import sample_batch

    sample_batch(study, n, generator, seed, complete, _levels(factor), results, out, quiet=False)


@command
def save(
    study: Study,
    out: Annotated[Path, Option(help="The folder to write.")],
    generator: Label = None,
    factor: Factors = None,
    results: Stored = None,
) -> None:
    """Save a learned generator, to use elsewhere without its data."""
    from simstudy.api.inspection import save

    save(study, out, generator=generator, factors=_levels(factor), results=results, quiet=False)


@command
def summarize(
    file: Annotated[Path, Argument(help="A table with a row for each fit.")],
    estimate: Annotated[str, Option(metavar="COL")],
    out: Annotated[Path | None, Option(help="The CSV file to write.")] = None,
    se: Column = None,
    truth: Annotated[str | None, Option(metavar="VALUE|COL")] = None,
    method: Column = None,
    by: Columns = None,
    replicate: Column = None,
    reference: Annotated[str | None, Option(help="Default: the first method.")] = None,
    lower: Column = None,
    upper: Column = None,
    df: Column = None,
    p_value: Column = None,
    level: float = 0.95,
    null: Annotated[float, Option(help="The value that rejection_rate tests.")] = 0.0,
    sheet: str | None = None,
    decimal: Annotated[str | None, Option(help="The decimal mark, if it is unclear.")] = None,
    report: Annotated[Path | None, Option(help="A folder for the full report.")] = None,
) -> None:
    """Compute every metric on results made elsewhere."""
    columns = {"estimate": estimate, "se": se, "truth": truth, "method": method, "df": df}
    columns |= {"replicate": replicate, "lower": lower, "upper": upper, "p_value": p_value}
    options: dict[str, Any] = {"by": by or (), "reference": reference, "level": level, "null": null}
    from simstudy.api.external import summarize
    from simstudy.api.results import check_destination
    from simstudy.tables.export import write_table

    if out:
        check_destination(out, [file])
    options |= columns
    results = summarize(file, **options, sheet=sheet, decimal=decimal, out=report, quiet=False)
    if out:
        write_table(out, results.arrow("summary"))
    _say(results)


@command
def assess(
    train: Annotated[Path, Option(help="The rows that the generator learnt from.")],
    test: Annotated[Path, Option(help="Genuine rows that it never saw.")],
    synthetic: Annotated[Path, Option(help="Its rows.")],
    out: Annotated[Path, Option(help="The folder to write.")],
    treatment: Column = None,
    outcome: Column = None,
    covariate: Columns = None,
    categorical: Columns = None,
    treated: Label = None,
    event: Label = None,
    criterion: Annotated[list[str] | None, Option(help="Default: all. May be repeated.")] = None,
    size: Annotated[list[int] | None, Option(help="Synthetic rows. May be repeated.")] = None,
    seed: int = 0,
    no_report: NoReport = False,
) -> None:
    """Judge a synthetic table against genuine ones."""
    from simstudy.api.external import assess

    results = assess(
        *(train, test, synthetic),
        treatment=treatment,
        outcome=outcome,
        covariates=covariate,
        categorical=categorical or (),
        treated=treated,
        event=event,
        criteria=criterion or (),
        sizes=size or (),
        seed=seed,
        out=out,
        report=not no_report,
        quiet=False,
    )
    _say(results, f"Results are in {out}")


@command
def plugins() -> None:
    """List what is installed, with options."""
    from simstudy.plugins.catalogue import listing

    _say(listing())


@command
def schema() -> None:
    """Print a JSON Schema of the study file, with every installed plugin's options."""
    import json

    from simstudy.api.json_schema import study_schema

    print(json.dumps(study_schema(), indent=1))


@command
def init(folder: Annotated[Path, Argument(help="Default: this one.")] = Path()) -> None:
    """Write a starter study, with a plugin of its own."""
    from simstudy.api.starter import write_starter

    written = ", ".join(map(str, write_starter(folder)))
    _say(f"Wrote {written}.", f"Next: simstudy run {folder / STARTER}")
