"""Which files hold Python, and their bytes and text."""

import os
import stat
from importlib.util import decode_source
from pathlib import Path

from leakguard.source.cell import UnreadableError
from leakguard.source.jupyter import cell_texts

SUFFIXES = (".py", ".ipynb", ".qmd")
MAX_BYTES = 500_000_000


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def read_content(path: Path) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError("it is not a regular file")
        if status.st_size > MAX_BYTES:
            raise UnreadableError(f"it is larger than the limit of {MAX_BYTES // 10**6} MB")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(error.strerror or str(error)) from error


def decode(content: bytes) -> str:
    """A script's text as Python reads it, with `\\n` for every newline."""
    try:
        text = decode_source(content)
    except (SyntaxError, UnicodeError, LookupError) as error:
        cause = "it is not UTF-8 and declares no encoding that fits; save it as UTF-8"
        raise UnreadableError(cause) from error
    if "\0" in text:
        raise UnreadableError("it holds null bytes, so it is binary or UTF-16; save it as UTF-8")
    return text


def written_texts(path: Path, content: bytes) -> dict[int | None, str]:
    """What the user wrote, by cell number. It costs far less than reading a document."""
    if is_notebook(path):
        return dict(cell_texts(content).items())
    return {None: decode(content)}


def replace_content(path: Path, content: bytes) -> None:
    """Write a file in one step, so that neither a full disk nor a second writer leaves half."""
    draft = path.with_name(f".{path.name[:100]}.{os.urandom(6).hex()}")
    try:
        draft.write_bytes(content)
        if path.exists():
            draft.chmod(stat.S_IMODE(path.stat().st_mode))
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
