"""Finds where a few nodes lie, at a fraction of the cost of libcst's `PositionProvider`."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import libcst as cst
from libcst._nodes.internal import CodegenState

from leakguard.findings import Span
from leakguard.source.document import Cell

_UNWANTED = nullcontext()


class _Recorder(CodegenState):
    """Writes a tree out again, noting the tokens that each wanted node spans."""

    def __init__(self, tree: cst.Module, wanted: Iterable[cst.CSTNode]) -> None:
        super().__init__(tree.default_indent, tree.default_newline)
        self.extents = dict.fromkeys(wanted, (0, 0))

    def record_syntactic_position(  # type: ignore[override]
        self, node: cst.CSTNode, **_: object
    ) -> AbstractContextManager[None]:
        return self._record(node) if node in self.extents else _UNWANTED

    @contextmanager
    def _record(self, node: cst.CSTNode) -> Iterator[None]:
        start = len(self.tokens)
        yield
        self.extents[node] = (start, len(self.tokens))

    def position(self, token: int, rows_above: int) -> tuple[int, int]:
        before = "".join(self.tokens[:token])
        return rows_above + before.count("\n") + 1, len(before) - before.rfind("\n")


class Locator:
    """Locates nodes in one parsed cell, writing out only the statements that hold them."""

    def __init__(self, path: Path, cell: Cell, tree: cst.Module) -> None:
        self._path, self._cell, self._tree = path, cell, tree

    def spans(self, statement: cst.CSTNode, nodes: Iterable[cst.CSTNode]) -> dict[cst.CSTNode, Span]:
        """The span of each expression in a top-level statement."""
        path, cell = self._path, self._cell
        if row := cell.folded_row:
            width = len(cell.text.lstrip("\n")) + 1
            return dict.fromkeys(nodes, Span(path, None, row, 1, row, width))
        recorder = _Recorder(self._tree, nodes)
        statement._codegen(recorder)
        above = self._rows_above(statement, "".join(recorder.tokens).rstrip("\n"))
        return {
            node: Span(path, cell.number, *recorder.position(start, above), *recorder.position(end, above))
            for node, (start, end) in recorder.extents.items()
        }

    def _rows_above(self, statement: cst.CSTNode, text: str) -> int:
        code = self._cell.code
        if code.count(text) == 1:
            return code.count("\n", 0, code.index(text))
        return self._all_rows_above[statement]

    @cached_property
    def _all_rows_above(self) -> dict[cst.CSTNode, int]:
        """For statements that are repeated, or were respelt from Python 2."""
        tree = self._tree
        heights = (tree.code_for_node(statement).count("\n") for statement in tree.body)
        return dict(zip(tree.body, accumulate(heights, initial=len(tree.header)), strict=False))
