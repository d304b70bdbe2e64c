"""Reads a script or notebook into cells."""

import json
import re
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path


class UnreadableError(Exception):
    """A file that cannot be read. The message names the cause."""


@dataclass(frozen=True)
class Cell:
    """A stretch of code that runs as one. A script is a single cell with no number.

    `text` is what the user wrote. `code` is plain Python with the same rows: magics are
    unwrapped or blanked. `shell_rows` are the rows that would have run a shell command.
    """

    number: int | None
    text: str
    code: str
    shell_rows: tuple[int, ...] = ()


@dataclass(frozen=True)
class Document:
    """A file's Python cells, in the order that they run."""

    path: Path
    cells: tuple[Cell, ...]
    is_notebook: bool = False


def read_document(path: Path, content: bytes | None = None) -> Document:
    """Read a file, or the given content as if it were that file."""
    try:
        content = path.read_bytes() if content is None else content
        if path.suffix != ".ipynb":
            text = decode_source(content)
            return Document(path, (Cell(None, text, text),))
        cells = []
        for number, cell in enumerate(json.loads(content)["cells"], 1):
            if cell["cell_type"] == "code":
                text = "".join(cell["source"])
                cells.append(Cell(number, text, re.sub(r"(?m)^(\s*)[%!].*", r"\1pass", text)))
        return Document(path, tuple(cells), is_notebook=True)
    except (OSError, ValueError, KeyError, SyntaxError) as error:
        raise UnreadableError(str(error)) from error
