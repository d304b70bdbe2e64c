"""A fix as the lines of a unified diff: one for a script, or one for each cell of a notebook."""

import re
from collections.abc import Iterator
from difflib import unified_diff
from pathlib import Path

from leakguard.fix.content import encoding_of
from leakguard.source.files import is_notebook, written_texts


def diff_lines(path: Path, name: str, before: bytes, after: bytes) -> Iterator[str]:
    """They have no `\\n`, but keep a script's `\\r`, so that `patch` can apply them."""
    old, new = (_texts(path, content) for content in (before, after))
    for cell in old:
        title = f"{name}:cell {cell}" if cell else name
        sides = (re.findall(r"[^\n]*\n|[^\n]+", texts[cell]) for texts in (old, new))
        for line in unified_diff(next(sides), next(sides), title, title):
            yield line.removesuffix("\n")
            if not line.endswith("\n"):
                yield "\\ No newline at end of file"


def _texts(path: Path, content: bytes) -> dict[int | None, str]:
    if is_notebook(path):
        return {cell: f"{text}\n" for cell, text in written_texts(path, content).items()}
    return {None: content.decode(encoding_of(path, content).removesuffix("-sig"))}
