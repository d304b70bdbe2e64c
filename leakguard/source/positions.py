"""Finds where a few nodes lie, at a fraction of the cost of libcst's `PositionProvider`."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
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

    def position(self, token: int) -> tuple[int, int]:
        before = "".join(self.tokens[:token])
        return before.count("\n") + 1, len(before) - before.rfind("\n")


def locate(
    path: Path, cell: Cell, tree: cst.Module, nodes: Iterable[cst.CSTNode]
) -> dict[cst.CSTNode, Span]:
    """The span of each expression or simple statement in a cell's tree."""
    if cell.folded_row:
        width = len(cell.text.lstrip("\n")) + 1
        return dict.fromkeys(nodes, Span(path, None, cell.folded_row, 1, cell.folded_row, width))
    recorder = _Recorder(tree, nodes)
    tree._codegen(recorder)
    return {
        node: Span(path, cell.number, *recorder.position(start), *recorder.position(end))
        for node, (start, end) in recorder.extents.items()
    }
