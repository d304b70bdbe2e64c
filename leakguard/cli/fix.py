"""`leakguard fix`."""

import click


@click.command()
def fix() -> None:
    """Rewrite leaks away, and show the changes as a diff."""
    raise click.ClickException("This command is not ready.")
