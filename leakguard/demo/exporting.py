"""Writes lessons out for people to experiment with."""

from collections.abc import Mapping
from pathlib import Path

from leakguard.demo.lessons import Lesson, LessonError
from leakguard.demo.notebook import notebook


def export(lessons: Mapping[Path, Lesson]) -> None:
    """Write each lesson to its folder, or nothing at all if that would overwrite someone's work."""
    files = {
        folder / name: content
        for folder, lesson in lessons.items()
        for name, content in _files(lesson).items()
    }
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise LessonError(f"{path} would be overwritten. Move it, or export to a new folder.")
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _files(lesson: Lesson) -> dict[str, bytes]:
    return lesson.files | {f"{lesson.name}.ipynb": notebook(lesson).encode()}
