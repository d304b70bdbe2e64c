"""Reads a script or notebook into cells."""

from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path

from leakguard.source.cell import Cell, UnreadableError
from leakguard.source.files import read_content
from leakguard.source.jupyter import jupyter_cells
from leakguard.source.marimo import marimo_cells
from leakguard.source.quarto import quarto_cells
from leakguard.source.scanning import MAX_CODE
from leakguard.source.scripts import script_cells

__all__ = ["Cell", "Document", "UnreadableError", "read_document"]


@dataclass(frozen=True)
class Document:
    """A file's Python cells, in the order that they run.

    `is_notebook` means an `.ipynb` file. Any other file has its whole `text`, with `\\n` newlines.
    """

    path: Path
    cells: tuple[Cell, ...]
    is_notebook: bool = False
    text: str = ""

    def lines(self, cell: int | None) -> list[str]:
        """What the user wrote in the numbered cell or, for None, in the file."""
        texts = (each.text for each in self.cells if cell is not None and each.number == cell)
        return next(texts, self.text).split("\n")


def read_document(path: Path, content: bytes | None = None) -> Document:
    """Read a file, or the given content as if it were that file."""
    content = read_content(path) if content is None else content
    if path.suffix.lower() == ".ipynb":
        return Document(path, tuple(jupyter_cells(content)), is_notebook=True)
    text = _decode(content)
    if path.suffix.lower() == ".qmd":
        return Document(path, tuple(quarto_cells(text)), text=text)
    return Document(path, tuple(marimo_cells(text) or script_cells(text)), text=text)


def _decode(content: bytes) -> str:
    try:
        text = decode_source(content)
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise UnreadableError(
            "it is not UTF-8 and declares no encoding that fits; save it as UTF-8"
        ) from error
    if "\0" in text:
        raise UnreadableError("it holds null bytes, so it is binary or UTF-16; save it as UTF-8")
    if len(text) > MAX_CODE:
        raise UnreadableError(f"it is longer than the limit of {MAX_CODE:,} characters")
    return text
