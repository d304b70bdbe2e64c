"""`leakguard demo`."""

import signal
import sys
from pathlib import Path

import click

from leakguard.cli import Failure
from leakguard.cli.options import write
from leakguard.demo.exporting import export
from leakguard.demo.lessons import Command, Heading, Lesson, LessonError, all_lessons, find
from leakguard.report.escaping import printable


@click.command()
@click.argument("name", required=False)
@click.option(
    "--html",
    "page",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    metavar="FILE",
    help="Also write a handout, with the plots.",
)
@click.option(
    "--export",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write the scripts and a notebook, in place of running. Without NAME, write all lessons.",
)
@click.option("--pause", is_flag=True, help="Wait for a key before each section.")
def demo(name: str | None, page: Path | None, folder: Path | None, pause: bool) -> None:
    """Run a lesson on data leakage, given by name or number. Alone, list the lessons."""
    if name is None and (page or pause):
        raise click.UsageError("Name a lesson to run. `leakguard demo` lists them.")
    try:
        lesson = None if name is None else find(name)
        if folder:
            _export(lesson, folder)
        if lesson and (page or not folder):
            _teach(lesson, page, pause)
        elif not folder:
            _list()
    except LessonError as error:
        raise Failure(str(error)) from error


def _list() -> None:
    lessons = all_lessons()
    width = max(len(lesson.name) for lesson in lessons)
    for lesson in lessons:
        click.echo(f"{lesson.name:{width}}  {lesson.number:2}. {lesson.title}")
    click.echo("\nRun one with `leakguard demo NAME`.", err=True)


def _export(lesson: Lesson | None, folder: Path) -> None:
    if lesson:
        export({folder: lesson})
    else:
        export({folder / each.folder.name: each for each in all_lessons()})
    notebooks = "a notebook" if lesson else "notebooks"
    click.echo(printable(f"Wrote the scripts and {notebooks} to {folder}"), err=True)


def _teach(lesson: Lesson, page: Path | None, pause: bool) -> None:
    # They load matplotlib, which `--help` and the list should not wait for.
    from leakguard.demo import handout, running, terminal

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    results = {}
    with running.staged(lesson):
        _show(terminal.opening(lesson))
        for part in lesson.parts:
            if pause and isinstance(part, Heading) and sys.stdin.isatty():
                click.getchar()
            _show(terminal.part(part))
            if isinstance(part, Command):
                results[part] = running.run(part, lesson)
                _show(terminal.result(results[part]))
        document = handout.handout(lesson, results) if page else ""
    if page:
        write(document, page)
        click.echo(printable(f"Wrote the handout to {page}"), err=True)


def _show(text: str) -> None:
    write(text, None, is_document=False)
