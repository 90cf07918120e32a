"""The `plugins` command."""

from click import argument

from simstudy.cli.app import command, say


@command
@argument("name", required=False, help="A plugin to explain. Default: list all.")
def plugins(name: str | None) -> None:
    """List what is installed, or explain one plugin and each of its options."""
    from simstudy.commands.catalogue import explanation, listing
    from simstudy.plugins.registry import Registry

    if name is None:
        say(listing(Registry()))
    else:
        say(explanation(Registry(), name))
