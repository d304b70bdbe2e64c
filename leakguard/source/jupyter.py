"""Reads `.ipynb` files, of format 3 and later."""

import json
import re
from typing import Any

from leakguard.source.cell import UnreadableError, mishap

_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"\s*:?|[][{}]')
_CELL_PATHS = (["", "cells", ""], ["", "worksheets", "", "cells", ""])


def cell_texts(content: bytes) -> dict[int, str]:
    """The Python cells, by number among all cells. A notebook in another language has none."""
    notebook = _load(content)
    try:
        if not _is_python(_language(notebook.get("metadata") or {})):
            return {}
        sheets = notebook["worksheets"] if "cells" not in notebook else [notebook]
        cells = [cell for sheet in sheets for cell in sheet["cells"]]
        return {number: _text(cell) for number, cell in enumerate(cells, 1) if _runs_python(cell)}
    except (KeyError, TypeError, AttributeError) as error:
        raise UnreadableError("it is JSON, but not a notebook with a list of cells") from error


def _load(content: bytes) -> Any:
    try:
        return json.loads(content)
    except MemoryError as error:
        raise UnreadableError("it does not fit in memory; clear its outputs") from error
    except RecursionError as error:
        raise UnreadableError("its JSON nests too deeply") from error
    except ValueError as error:
        cause = mishap(content.decode(errors="replace"))
        raise UnreadableError(cause or f"it is not valid JSON: {error}") from error


def _language(metadata: dict[str, Any]) -> str | None:
    kernel, details = metadata.get("kernelspec") or {}, metadata.get("language_info") or {}
    by_name = "other" if re.match(r"ir$|julia", kernel.get("name") or "") else None
    return kernel.get("language") or details.get("name") or metadata.get("language") or by_name


def _is_python(language: str | None) -> bool:
    return not language or "py" in language.lower()


def _runs_python(cell: dict[str, Any]) -> bool:
    editor = (cell.get("metadata") or {}).get("vscode") or {}
    language = editor.get("languageId") or cell.get("language")
    return cell["cell_type"] == "code" and _is_python(language)


def _text(cell: dict[str, Any]) -> str:
    text = "".join(cell.get("source", cell.get("input")) or "")
    # JSON can hold half of a surrogate pair, which no parser or terminal takes.
    return re.sub(r"\r\n?", "\n", text).encode(errors="replace").decode()


def source_positions(content: bytes) -> dict[int, list[tuple[int, int]]]:
    """For each cell number, the line and column of the file at which each of its rows starts."""
    text = content.decode(json.detect_encoding(content), "replace")
    positions: dict[int, list[tuple[int, int]]] = {}
    path: list[str] = []
    key, line, line_start, counted, starts_row = "", 1, 0, 0, True
    for match in _JSON_TOKEN.finditer(text):
        token = match[0].rstrip()
        if token.endswith(":"):
            key = token.split('"')[1]
            continue
        if token in "[{":
            path.append(key)
            if path in _CELL_PATHS:
                positions[len(positions) + 1], starts_row = [], True
        elif token in "]}":
            path.pop()
        elif _is_source([*path, key] if key else path):
            line += text.count("\n", counted, match.start())
            line_start = max(line_start, text.rfind("\n", counted, match.start()) + 1)
            counted = match.start()
            breaks = [m.end() for m in re.finditer(r"\\r\\n|\\.", token) if m[0][-1] in "nr"]
            starts = [1] * starts_row + [each for each in breaks if each < len(token) - 1]
            starts_row = len(token) - 1 in breaks or (starts_row and token == '""')
            column = counted - line_start + 1
            positions[len(positions)] += [(line, column + at) for at in starts if token != '""']
        key = ""
    return positions


def _is_source(path: list[str]) -> bool:
    return path[:-1] in _CELL_PATHS and path[-1] in ("source", "input")
