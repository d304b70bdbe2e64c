"""A document as statements in running order, with what each name may hold at each of them."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from leakguard import knowledge
from leakguard.findings import Span
from leakguard.fix.syntax import RefusedError, bound_names, changed_names, own_nodes
from leakguard.source.document import Cell, Document
from leakguard.source.scanning import try_python_tree

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_WORD = re.compile(r"[^\W\d]\w*")


@dataclass(eq=False)
class Statement:
    """`block` holds it and its neighbours. The top level is one block, across all cells."""

    node: ast.stmt
    cell: Cell
    parent: "Statement | None"
    block: list["Statement"]
    order: int
    inner: list["Statement"] = field(default_factory=list)
    binds: frozenset[str] = frozenset()
    changes: frozenset[str] = frozenset()

    @property
    def place(self) -> str:
        cell = f"cell {self.cell.number}, " if self.cell.number else ""
        return f"{cell}line {self.node.lineno}"

    @cached_property
    def ancestry(self) -> list["Statement"]:
        """Itself, then each statement that it lies in."""
        return [self, *(self.parent.ancestry if self.parent else ())]

    @cached_property
    def scope(self) -> "Statement | None":
        return next((each for each in self.ancestry[1:] if isinstance(each.node, _SCOPES)), None)

    @property
    def loops(self) -> list["Statement"]:
        return [each for each in self.ancestry[1:] if isinstance(each.node, _LOOPS)]

    def beside(self, other: "Statement") -> "Statement | None":
        """Whichever of its ancestry is in the other's block."""
        return next((each for each in self.ancestry if each.block is other.block), None)

    def runs_before(self, other: "Statement") -> bool:
        """Whether it has run, in the same scope, whenever the other does."""
        outer = other.beside(self)
        return outer is not None and self.order < outer.order and self.scope is other.scope


class Program:
    """Python's own parser reads it, since edits need positions and nothing else of the layout."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.statements: list[Statement] = []
        self.top: list[Statement] = []
        self.owner: dict[ast.AST, Statement] = {}
        self.parent: dict[ast.AST, ast.AST] = {}
        self.reads: defaultdict[str, list[ast.Name]] = defaultdict(list)
        self.writes: defaultdict[str, list[Statement]] = defaultdict(list)
        self.imports: dict[str, str] = {}
        self.hidden_words: set[str] = set()
        for cell in document.cells:
            self._add_cell(cell)

    @cached_property
    def words(self) -> set[str]:
        """Every identifier, and every word of a string or comment."""
        return {word for cell in self.document.cells for word in _WORD.findall(cell.text)}

    def call_at(self, span: Span) -> ast.Call:
        if span.path != self.document.path:
            raise RefusedError("its path runs through another file")
        for statement in self.statements:
            node = statement.node
            if statement.cell.number == span.cell and node.lineno <= span.row <= _end(node):
                for each in own_nodes(node):
                    if isinstance(each, ast.Call) and _lies_at(each, statement.cell, span):
                        return each
        raise RefusedError("no rewrite is known for this form")

    def origins(self, name: str, at: Statement) -> set[Statement]:
        """The statements that may have been the last to bind or change a name, before this one."""
        writes = [each for each in self.writes[name] if each.scope is at.scope]
        latest = [each for each in writes if each.runs_before(at) and _always_writes(each)]
        since = latest[-1] if latest else None
        loops = [each for each in at.loops if not since or each not in since.ancestry[1:]]
        found = {
            each
            for each in writes
            if (since.order if since else 0) <= each.order < at.order
            or any(loop in each.ancestry for loop in loops)
        }
        if at.scope and name in _parameters(at.scope):
            return found if since else found | {at.scope}
        if at.scope and not since and not any(name in each.binds for each in writes):
            return found | set(self.writes[name])
        return found | {each for each in self._borrowers(name) if each.scope is not at.scope}

    def origin(self, name: ast.Name) -> Statement | None:
        """The one statement that gave a name its value, if there is just one."""
        first, *others = self.origins(name.id, self.owner[name]) or [None]
        return None if others else first

    def users(self, name: str, writer: Statement) -> list[ast.Name]:
        """Wherever the value that a statement gave to a name may be read."""
        if name in self.hidden_words:
            raise RefusedError(f"`{name}` appears in a magic, or in a cell that cannot be parsed")
        return [each for each in self.reads[name] if writer in self.origins(name, self.owner[each])]

    def is_intact(self, node: ast.AST, start: Statement, end: Statement) -> bool:
        """Whether an expression that is read at `start` would be the same at the later `end`."""
        loops = [each for each in end.loops if each not in start.ancestry]
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        return not any(
            start.order < each.order < end.order or any(loop in each.ancestry for loop in loops)
            for name in names
            for each in self.writes[name]
            if each.scope is start.scope or each in self._borrowers(name)
        )

    def value(self, node: ast.expr) -> ast.expr:
        """What a name was assigned, if that is certain. Anything else stands for itself."""
        origin = self.origin(node) if isinstance(node, ast.Name) else None
        match origin and origin.node:
            case ast.Assign([ast.Name(name)], value) if name == ast.unparse(node):
                return value
        return node

    def library_name(self, node: ast.expr) -> tuple[str, str]:
        """The package and own name of something imported, or two empty strings."""
        root = node
        while isinstance(root, ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name):
            return "", ""
        if any(not _is_import(each) and root.id in each.binds for each in self.writes[root.id]):
            return "", ""
        dotted = self.imports.get(root.id, "").split(".")
        return dotted[0], node.attr if dotted[0] and isinstance(node, ast.Attribute) else dotted[-1]

    def role(self, node: ast.AST) -> str | None:
        """What the library tables say of a call."""
        return knowledge.role(*self.library_name(node.func)) if isinstance(node, ast.Call) else None

    def _borrowers(self, name: str) -> list[Statement]:
        """The writes by functions to a name that is not their own. They may run at any time."""
        return [each for each in self.writes[name] if each.scope and not _owns(each.scope, name)]

    def _add_cell(self, cell: Cell) -> None:
        tree = None if cell.folded_row else try_python_tree(cell.code)
        if tree is None:
            self.hidden_words.update(_WORD.findall(cell.text))
            return
        if cell.code != cell.text:
            magics = " ".join(set(cell.text.split("\n")) - set(cell.code.split("\n")))
            self.hidden_words.update(re.findall(r"(?:[${]|%(?:store|timeit) +)(\w+)", magics))
        self._add_block(tree.body, cell, None, self.top)

    def _add_block(
        self, nodes: list[ast.stmt], cell: Cell, parent: Statement | None, block: list[Statement]
    ) -> None:
        for node in nodes:
            statement = Statement(node, cell, parent, block, len(self.statements))
            block.append(statement)
            self.statements.append(statement)
            self._index(statement)
            for body in _bodies(node):
                self._add_block(body, cell, statement, [])
            statement.inner = self.statements[statement.order + 1 :]

    def _index(self, statement: Statement) -> None:
        nodes = list(own_nodes(statement.node, self.parent))
        self.owner.update(dict.fromkeys(nodes, statement))
        statement.binds = frozenset(bound_names(nodes, self.parent))
        statement.changes = frozenset(changed_names(nodes)) - self.imports.keys()
        for name in statement.binds | statement.changes:
            self.writes[name].append(statement)
        for node in nodes:
            match node:
                case ast.Name(name, ast.Load() | ast.Del()):
                    self.reads[name].append(node)
                case ast.AugAssign(ast.Name(name) as target):
                    self.reads[name].append(target)
                case ast.Import(aliases):
                    for each in aliases:
                        package = each.name.partition(".")[0]
                        self.imports[each.asname or package] = each.name if each.asname else package
                case ast.ImportFrom(module, aliases, 0):
                    for each in aliases:
                        self.imports[each.asname or each.name] = f"{module}.{each.name}"


def _bodies(node: ast.stmt) -> Iterator[list[ast.stmt]]:
    clauses = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    yield getattr(node, "body", [])
    yield from (clause.body for clause in clauses)
    yield from (getattr(node, name, []) for name in ("orelse", "finalbody"))


def _always_writes(statement: Statement) -> bool:
    return not statement.inner or isinstance(statement.node, _SCOPES)


def _parameters(scope: Statement) -> set[str]:
    arguments = getattr(scope.node, "args", ast.Pass())
    return {each.arg for each in ast.iter_child_nodes(arguments) if isinstance(each, ast.arg)}


def _owns(scope: Statement, name: str) -> bool:
    inner = [each for each in scope.inner if each.scope is scope]
    declared = (each.node for each in inner if isinstance(each.node, ast.Global | ast.Nonlocal))
    if any(name in each.names for each in declared):
        return False
    return name in _parameters(scope) or any(name in each.binds for each in inner)


def _is_import(statement: Statement) -> bool:
    return isinstance(statement.node, ast.Import | ast.ImportFrom)


def _end(node: ast.stmt | ast.expr) -> int:
    return node.end_lineno or node.lineno


def _lies_at(node: ast.expr, cell: Cell, span: Span) -> bool:
    if (node.lineno, node.end_lineno) != (span.row, span.end_row):
        return False
    lines = cell.code.split("\n")
    start, end = lines[span.row - 1][: span.column - 1], lines[span.end_row - 1]
    columns = len(start.encode()), len(end[: span.end_column - 1].encode())
    return (node.col_offset, node.end_col_offset) == columns
