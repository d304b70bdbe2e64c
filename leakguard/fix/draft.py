"""Edits to the user's own text. Whatever no edit covers stays as it is."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import count

from leakguard.findings import Span
from leakguard.fix.program import Program, Statement
from leakguard.fix.syntax import RefusedError

Texts = dict[int | None, str]
Node = ast.expr | ast.stmt | ast.keyword
_CELL_MARKER = re.compile(r"\s*# ?(?:%%|In ?\[|COMMAND -|!|\||.*coding[:=])")
_ATOMS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)


@dataclass(frozen=True)
class Edit:
    """Offsets count characters in a notebook's cell, or in any other file's whole text."""

    cell: int | None
    start: int
    end: int
    text: str


class Draft:
    """One rewrite of a program, built up edit by edit."""

    def __init__(self, program: Program) -> None:
        document = program.document
        self.program = program
        self.edits: list[Edit] = []
        self._texts: Texts = {each.number: each.text for each in document.cells if each.number}
        self._texts[None] = document.text
        self._lines = cache(document.lines)
        self._taken = {*program.reads, *program.writes, *program.hidden_words}
        self._taken.update(each.arg for each in program.owner if isinstance(each, ast.arg))
        self._imported: dict[str, str] = {}

    def text(self, node: Node, swaps: Mapping[ast.expr, str] = {}) -> str:
        """A node as the user wrote it, with other text in place of some nodes in it."""
        cell, position, end = self._extent(node)
        pieces = []
        for (_, start, stop), text in sorted((self._extent(k), v) for k, v in swaps.items()):
            if position <= start and stop <= end:
                pieces += [self._texts[cell][position:start], text]
                position = stop
        return "".join(pieces) + self._texts[cell][position:end]

    def operand(self, node: ast.expr) -> str:
        """Its text, ready to take an attribute or a subscript."""
        return self.text(node) if isinstance(node, _ATOMS) else f"({self.text(node)})"

    def quoted(self, word: str) -> str:
        whole = "".join(self._texts.values())
        return f"'{word}'" if whole.count("'") > whole.count('"') else f'"{word}"'

    def fresh(self, wish: str) -> str:
        """A name that the program does not use."""
        names = (wish if number == 1 else f"{wish}_{number}" for number in count(1))
        name = next(each for each in names if each not in self._taken)
        self._taken.add(name)
        return name

    def imported(self, module: str, name: str, user: Statement) -> str:
        """A name for something of a library's. It is imported above its first user if need be."""
        program, dotted = self.program, f"{module}.{name}"
        above = [each for each in program.top if each.order < user.ancestry[-1].order]
        for local in (each for each, target in program.imports.items() if target == dotted):
            writes = program.writes[local]
            if all(getattr(each.node, "module", None) == module for each in writes):
                is_there = any(each in above or each.runs_before(user) for each in writes)
                if not is_there and dotted not in self._imported:
                    self._add_import(module, name, local, above, user)
                return self._imported.setdefault(dotted, local)
        if dotted not in self._imported:
            is_free = name not in self._taken
            local = self.fresh(name if is_free else f"{module.partition('.')[0]}_{name}")
            self._imported[dotted] = local
            self._add_import(module, name, local, above, user)
        return self._imported[dotted]

    def replace(self, node: Node, text: str) -> None:
        self.edits.append(Edit(*self._extent(node), text))

    def wrap(self, node: Node, before: str, after: str) -> None:
        cell, start, end = self._extent(node)
        self.edits += [Edit(cell, start, start, before), Edit(cell, end, end, after)]

    def insert_before(self, statement: Statement, *lines: str, apart: bool = False) -> None:
        """`apart` makes the lines a paragraph of their own, above the statement's comments."""
        cell, indent = statement.cell.number, self.indent(statement)
        row = statement.node.lineno - len(self.comments(statement)) * apart
        text = "".join(f"{indent}{line}\n" for line in lines) + "\n" * apart
        self.edits.append(Edit(cell, self._offset(cell, row), self._offset(cell, row), text))

    def insert_after(self, statement: Statement, *lines: str) -> None:
        cell, indent = statement.cell.number, self.indent(statement)
        end = self._offset(cell, (statement.node.end_lineno or 0) + 1) - 1
        text = "".join(f"\n{indent * bool(line)}{line}" for line in lines)
        self.edits.append(Edit(cell, end, end, text))

    def remove(self, first: Statement, last: Statement, with_comments: bool = False) -> None:
        """Remove neighbouring statements, and a blank line too if they were a whole paragraph."""
        self.indent(first), self.indent(last)
        if first.parent and first.block == first.parent.inner[: len(first.block)] == [last]:
            raise RefusedError(f"the block at {first.place} would be left empty")
        cell, lines = first.cell.number, self._lines(first.cell.number)
        top = first.node.lineno - len(self.comments(first)) * with_comments
        below = (last.node.end_lineno or 0) + 1
        if below < len(lines) and not lines[below - 1].strip():
            below += top == 1 or not lines[top - 2].strip()
        start, end = self._offset(cell, top), self._offset(cell, below)
        is_at_end = end > len(self._texts[cell])
        self.edits.append(Edit(cell, max(start - is_at_end, 0), end - is_at_end, ""))

    def indent(self, statement: Statement) -> str:
        """The statement's indentation, provided that it has its lines to itself."""
        cell, start, _ = self._extent(statement.node, first_row_only=bool(statement.inner))
        indent = self._texts[cell][self._offset(cell, statement.node.lineno) : start]
        if indent.strip() or self.trailing(statement).strip()[:1] not in ("", "#"):
            raise RefusedError(f"{statement.place} holds several statements")
        return indent

    def trailing(self, statement: Statement) -> str:
        """The rest of its last line, such as a comment."""
        if statement.inner:
            return ""
        cell, _, end = self._extent(statement.node)
        return self._texts[cell][end:].partition("\n")[0].rstrip()

    def comments(self, statement: Statement) -> list[str]:
        """The comment lines directly above it."""
        lines, found = self._lines(statement.cell.number), list[str]()
        earlier = self.program.statements[statement.order - 1] if statement.order else None
        is_near = earlier and earlier.cell is statement.cell and earlier is not statement.parent
        floor = (earlier.node.end_lineno or 0) if earlier and is_near else 0
        for line in reversed(lines[floor : statement.node.lineno - 1]):
            if not line.lstrip().startswith("#") or _CELL_MARKER.match(line):
                break
            found.insert(0, line.strip())
        return found

    def result(self) -> Texts:
        """The new text of each cell that changes."""
        texts: Texts = {}
        limits: dict[int | None, int] = {}
        for edit in reversed(sorted(self.edits, key=lambda each: (each.start, each.end))):
            text = texts.get(edit.cell, self._texts[edit.cell])
            if edit.end > limits.get(edit.cell, len(text)):
                raise RefusedError("the steps are too entangled to rewrite")
            texts[edit.cell] = text[: edit.start] + edit.text + text[edit.end :]
            limits[edit.cell] = edit.start
        return texts

    def moved(self, span: Span) -> tuple[int, int] | None:
        """The row and column at which a span now starts, unless an edit took that place."""
        start = self._offset(span.cell, span.row) + span.column - 1
        edits = [each for each in self.edits if each.cell == span.cell]
        if any(each.start < start < each.end for each in edits):
            return None
        if any(each.start == start < each.end and not each.text for each in edits):
            return None
        start += sum(len(each.text) - each.end + each.start for each in edits if each.end <= start)
        before = self.result().get(span.cell, self._texts[span.cell])[:start]
        return before.count("\n") + 1, start - before.rfind("\n")

    def _add_import(
        self, module: str, name: str, local: str, above: list[Statement], user: Statement
    ) -> None:
        imports = [each for each in above if self._is_plain_import(each)]
        sources = {each: getattr(each.node, "module", None) or "" for each in imports}
        entry = name if local == name else f"{name} as {local}"
        for each in imports:
            if sources[each] == module and isinstance(each.node, ast.ImportFrom):
                if re.fullmatch(r"[\w., ]{1,70}", self.text(each.node)):
                    later = [alias for alias in each.node.names if alias.name > name]
                    row, at = each.node.lineno, later[0] if later else None
                    column = at.col_offset if at else each.node.end_col_offset or 0
                    offset = self._offset(each.cell.number, row) + column
                    text = f"{entry}, " if at else f", {entry}"
                    return self.edits.append(Edit(each.cell.number, offset, offset, text))
        line, package = f"from {module} import {entry}", module.partition(".")[0]
        kin = [each for each in imports if sources[each].startswith(package)]
        earlier = [each for each in kin if sources[each] <= module]
        if kin and not earlier:
            return self.insert_before(kin[0], line)
        if imports:
            return self.insert_after((earlier or imports)[-1], line)
        return self.insert_before(user, line)

    def _is_plain_import(self, statement: Statement) -> bool:
        if not isinstance(statement.node, ast.Import | ast.ImportFrom):
            return False
        try:
            self.indent(statement)
        except RefusedError:
            return False
        return True

    def _offset(self, cell: int | None, row: int) -> int:
        return sum(len(line) + 1 for line in self._lines(cell)[: row - 1])

    def _extent(self, node: Node, first_row_only: bool = False) -> tuple[int | None, int, int]:
        statement = self.program.owner[node]
        cell, lines = statement.cell.number, self._lines(statement.cell.number)
        first, last = node.lineno, node.lineno if first_row_only else node.end_lineno or 0
        if statement.cell.code.split("\n")[first - 1 : last] != lines[first - 1 : last]:
            raise RefusedError(f"{statement.place} runs under a magic")

        def at(row: int, column: int) -> int:
            return self._offset(cell, row) + len(lines[row - 1].encode()[:column].decode())

        end = 0 if first_row_only else node.end_col_offset or 0
        return cell, at(first, node.col_offset), at(last, end)
