"""The `leakguard` command."""

from importlib import import_module

import click

from leakguard import __version__

COMMANDS = ("check", "audit", "fix", "report", "rule", "demo")


class LazyCommands(click.Group):
    """Imports a command only when it is asked for, to keep the hook's start-up short."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="leakguard")
def main() -> None:
    """Find data leakage in machine-learning code, and measure what it is worth."""
