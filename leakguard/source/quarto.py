"""Reads the executable Python of a Quarto document."""

import re

from leakguard.source.cell import Cell, limit_text_cells
from leakguard.source.magics import translate_cell

_FENCE = re.compile(
    r"^[ \t]*(?P<fence>`{3,}+|~{3,}+)(?P<info>[^`\n]*)\n"
    r"(?P<body>.*?)(?:^[ \t]*(?P=fence)[`~]*[ \t]*$|\Z)",
    re.MULTILINE | re.DOTALL,
)
_PYTHON = re.compile(r"\s*\{python\b(?!-)")
_FRONT_MATTER = re.compile(r"\s*---\n(.*?)\n---", re.DOTALL)
_EVAL = re.compile(r"(?im)(?:^[ \t]*(?:# ?\|)?|[ ,])[ \t]*eval *[:=] *(true|false)\b")
_OPTIONS = re.compile(r"(?:[ \t]*# ?\|.*\n)*")


def quarto_cells(text: str) -> list[Cell]:
    """A cell for each `{python}` fence, but for those that `eval: false` keeps from running."""
    front_matter = _FRONT_MATTER.match(text)
    runs_by_default = _runs(front_matter[1] if front_matter else "", default=True)
    cells: list[Cell] = []
    for block in _FENCE.finditer(text):
        options = _OPTIONS.match(block["body"])
        settings = f"{block['info']}\n{options[0] if options else ''}"
        if _PYTHON.match(block["info"]) and _runs(settings, default=runs_by_default):
            limit_text_cells(len(cells) + 1)
            source = "\n" * text.count("\n", 0, block.start("body")) + block["body"]
            cells.append(Cell(None, source, *translate_cell(source)))
    return cells


def _runs(settings: str, default: bool) -> bool:
    setting = _EVAL.search(settings)
    return setting[1].lower() == "true" if setting else default
