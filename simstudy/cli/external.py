"""The arguments of the commands for work made elsewhere."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from simstudy.cli.app import (
    Column,
    Columns,
    Label,
    NoReport,
    command,
    say,
)

Sheet = Annotated[str | None, Option(help="The sheet of a workbook, if it has several.")]
Decimal = Annotated[str | None, Option(help="The decimal mark, if it is unclear.")]
Encoding = Annotated[str | None, Option(help="Default: detected.")]
Na = Annotated[
    list[str] | None, Option(metavar="CODE", help="A value that is missing. May be repeated.")
]


@command
def summarize(
    file: Annotated[Path, Argument(help="A table of results, long or wide.")],
    estimate: Annotated[
        list[str] | None, Option(metavar="COL", help="One for each method, if wide.")
    ] = None,
    out: Annotated[Path | None, Option(help="The CSV file to write.")] = None,
    se: Columns = None,
    truth: Annotated[str | None, Option(metavar="VALUE|COL")] = None,
    method: Column = None,
    by: Columns = None,
    replicate: Column = None,
    reference: Annotated[str | None, Option(help="Default: the first method.")] = None,
    lower: Columns = None,
    upper: Columns = None,
    df: Columns = None,
    p_value: Columns = None,
    level: float = 0.95,
    null: Annotated[float, Option(help="The value that rejection_rate tests.")] = 0.0,
    sheet: Sheet = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    na: Na = None,
    report: Annotated[Path | None, Option(help="A folder for the full report.")] = None,
) -> None:
    """Compute every metric on results made elsewhere."""
    from simstudy.commands.results import check_destination
    from simstudy.commands.summarize import summarize
    from simstudy.tables.export import write_table

    if out:
        check_destination(out, [file])
    results = summarize(
        file,
        estimate=estimate,
        se=se,
        truth=truth,
        method=method,
        by=by or (),
        replicate=replicate,
        reference=reference,
        lower=lower,
        upper=upper,
        df=df,
        p_value=p_value,
        level=level,
        null=null,
        sheet=sheet,
        decimal=decimal,
        encoding=encoding,
        na=na or (),
        out=report,
        quiet=False,
    )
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
    control: Label = None,
    event: Label = None,
    criterion: Annotated[list[str] | None, Option(help="Default: all. May be repeated.")] = None,
    size: Annotated[list[int] | None, Option(help="Synthetic rows. May be repeated.")] = None,
    seed: int = 0,
    sheet: Sheet = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    na: Na = None,
    no_report: NoReport = False,
) -> None:
    """Judge a synthetic table against genuine ones."""
    from simstudy.commands.assess import assess

    results = assess(
        train,
        test,
        synthetic,
        treatment=treatment,
        outcome=outcome,
        covariates=covariate,
        categorical=categorical or (),
        treated=treated,
        control=control,
        event=event,
        criteria=criterion or (),
        sizes=size or (),
        seed=seed,
        sheet=sheet,
        decimal=decimal,
        encoding=encoding,
        na=na or (),
        out=out,
        report=not no_report,
        quiet=False,
    )
    say(results, f"Results are in {out}")
