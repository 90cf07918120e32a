"""The commands for work made elsewhere. Most options go by name to their Python forms."""

from functools import partial
from pathlib import Path
from typing import Any

from click import argument, option

from simstudy.cli.app import NO_REPORT, PATH, command, say

_column = partial(option, metavar="COL")
_columns = partial(option, metavar="COL", multiple=True, help="May be repeated.")
_label = partial(option, metavar="LABEL")

_SHEET = option("--sheet", help="The sheet of a workbook, if it has several.")
_DECIMAL = option("--decimal", help="The decimal mark, if it is unclear.")
_ENCODING = option("--encoding", help="Default: detected.")
_NA = option(
    "--na", metavar="CODE", multiple=True, help="A value that is missing. May be repeated."
)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """Without the repeatable options that were left out, so that they keep their defaults."""
    return {name: value for name, value in options.items() if value != ()}


@command
@argument("file", type=PATH, help="A table of results, long or wide.")
@_columns("--estimate", help="One for each method, if wide.")
@option("--out", type=PATH, help="The CSV file to write.")
@_columns("--se")
@option("--truth", metavar="VALUE|COL")
@_column("--method")
@_columns("--by")
@_column("--replicate")
@option("--reference", help="Default: the first method.")
@_columns("--lower")
@_columns("--upper")
@_columns("--df")
@_columns("--p-value")
@option("--level", default=0.95)
@option("--null", default=0.0, help="The value that rejection_rate tests.")
@_SHEET
@_DECIMAL
@_ENCODING
@_NA
@option("--report", type=PATH, help="A folder for the full report.")
def summarize(file: Path, out: Path | None, report: Path | None, **options: Any) -> None:
    """Compute every metric on results made elsewhere."""
    from simstudy.commands.results import check_destination
    from simstudy.commands.summarize import summarize
    from simstudy.tables.export import write_table

    if out:
        check_destination(out, [file])
    results = summarize(file, out=report, quiet=False, **_given(options))
    if out:
        write_table(out, results.arrow("summary"))
    say(results)


@command
@option("--train", type=PATH, required=True, help="The rows that the generator learnt from.")
@option("--test", type=PATH, required=True, help="Genuine rows that it never saw.")
@option("--synthetic", type=PATH, required=True, help="Its rows.")
@option("--out", type=PATH, required=True, help="The folder to write.")
@_column("--treatment")
@_column("--outcome")
@_columns("--covariate", "covariates")
@_columns("--categorical")
@_label("--treated")
@_label("--control")
@_label("--event")
@option("--criterion", "criteria", multiple=True, help="Default: all. May be repeated.")
@option("--size", "sizes", type=int, multiple=True, help="Synthetic rows. May be repeated.")
@option("--seed", default=0)
@_SHEET
@_DECIMAL
@_ENCODING
@_NA
@NO_REPORT
def assess(out: Path, no_report: bool, **options: Any) -> None:
    """Judge a synthetic table against genuine ones."""
    from simstudy.commands.assess import assess

    results = assess(out=out, report=not no_report, quiet=False, **_given(options))
    say(results, f"Results are in {out}")
