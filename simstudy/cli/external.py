"""The arguments of the commands for work made elsewhere."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from simstudy.cli.app import (
    Column,
    Columns,
    Label,
    NoReport,
    command,
    say,
)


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
    from simstudy.commands.external import summarize
    from simstudy.commands.results import check_destination
    from simstudy.tables.export import write_table

    if out:
        check_destination(out, [file])
    options |= columns
    results = summarize(file, **options, sheet=sheet, decimal=decimal, out=report, quiet=False)
    if out:
        write_table(out, results.arrow("summary"))
    say(results)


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
    from simstudy.commands.external import assess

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
    say(results, f"Results are in {out}")
