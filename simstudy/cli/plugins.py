"""The `plugins` command."""

from simstudy.cli.app import command, say


@command
def plugins() -> None:
    """List what is installed, with options."""
    from simstudy.plugins.catalogue import listing

    say(listing())
