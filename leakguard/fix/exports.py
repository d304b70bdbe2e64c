"""The names that other files take from a module, whose values a rewrite must not change."""

import ast
import re
from contextlib import suppress
from pathlib import Path

from leakguard.source.document import UnreadableError, read_document
from leakguard.source.scanning import try_python_tree


def imported_names(importer: Path, module: Path) -> set[str]:
    with suppress(UnreadableError):
        codes = [cell.code for cell in read_document(importer).cells]
        nodes = [node for code in codes for node in ast.walk(try_python_tree(code) or ast.Pass())]
        names = {
            alias.name
            for node in nodes
            if isinstance(node, ast.ImportFrom) and (node.module or "").endswith(module.stem)
            for alias in node.names
        }
        if "*" in names:
            return set(re.findall(r"\w+", "\n".join(codes)))
        return names or {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return set()
