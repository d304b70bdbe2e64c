"""`leakguard report`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from leakguard.api.checking import review
from leakguard.audits import Audit
from leakguard.cli.options import PATH, checking_options, runner_for, write
from leakguard.lint.runner import real_path
from leakguard.report.escaping import printable
from leakguard.report.formats import render
from leakguard.report.review import Review
from leakguard.report.verdict import verdict

DEFAULT_PAGE = Path("leakguard-report.html")


@click.command()
@click.option(
    "--audit",
    "audits",
    is_flag=True,
    help="Also RUN each named file, and each that leaks, to measure the gaps.",
)
@click.option(
    "--output-format", type=click.Choice(["html", "markdown"]), default="html", show_default=True
)
@click.option(
    "-o",
    "--output-file",
    type=PATH,
    metavar="FILE",
    help=f"[default: {DEFAULT_PAGE}, or standard output for Markdown]",
)
@checking_options
def report(
    paths: Sequence[Path],
    audits: bool,
    output_format: str,
    output_file: Path | None,
    diff_base: str | None,
    exit_zero: bool,
    **options: Any,
) -> None:
    """Write one page for reviewers: the verdict, each leak's path and, with --audit, its cost.

    Exits with 1 where `check` would, or where an audit finds a score that is not to be trusted.
    """
    found = review(paths or [Path()], runner_for(**options), diff_base)
    if audits:
        named = found.files.intersection(map(real_path, paths))
        scripts = sorted(path for path in found.leaky | named if path.is_file())
        found = replace(found, audits=tuple(_audit(script, found) for script in scripts))
    output_file = output_file or (DEFAULT_PAGE if output_format == "html" else None)
    write(render(found, output_format), output_file)
    if output_file:
        click.echo(f"{verdict(found).headline}. Wrote {printable(str(output_file))}.", err=True)
    sys.exit(1 if found.fails and not exit_zero else 0)


def _audit(script: Path, found: Review) -> Audit:
    from leakguard.api.auditing import audit

    click.echo(f"Auditing {printable(found.name(script))}", err=True)
    return audit(script)
