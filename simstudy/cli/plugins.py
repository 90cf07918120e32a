"""The `plugins` command."""

from typing import Annotated

from typer import Argument

from simstudy.cli.app import command, say


@command
def plugins(
    name: Annotated[str | None, Argument(help="A plugin to explain. Default: list all.")] = None,
) -> None:
    """List what is installed, or explain one plugin and each of its options."""
    from simstudy.commands.catalogue import explanation, listing
    from simstudy.plugins.registry import Registry

    if name is None:
        say(listing(Registry()))
    else:
        say(explanation(Registry(), name))
