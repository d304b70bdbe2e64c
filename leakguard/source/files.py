"""Which files hold Python, and their bytes."""

import stat
from pathlib import Path

from leakguard.source.cell import UnreadableError

SUFFIXES = (".py", ".ipynb", ".qmd")
MAX_BYTES = 500_000_000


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
