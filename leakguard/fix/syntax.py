"""Small questions about Python's syntax trees."""

import ast
from collections.abc import Iterable, Iterator, Mapping

FITS = frozenset({"fit", "fit_transform", "fit_predict", "fit_resample", "fit_sample"})
_CHANGING = FITS | {
    "add", "append", "clear", "extend", "insert", "partial_fit", "pop", "remove", "resize",
    "reverse", "set_output", "set_params", "setdefault", "sort", "update",
}  # fmt: skip


class RefusedError(Exception):
    """A leak that is left alone. The message says why."""


def own_nodes(
    statement: ast.stmt, parents: dict[ast.AST, ast.AST] | None = None
) -> Iterator[ast.AST]:
    """A statement's nodes, without those of the statements in it. Fills in `parents`."""
    nodes: list[ast.AST] = [statement]
    for node in nodes:
        yield node
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.stmt | ast.expr_context):
                nodes.append(child)
                if parents is not None:
                    parents[child] = node


def bound_names(nodes: Iterable[ast.AST], parents: Mapping[ast.AST, ast.AST]) -> Iterator[str]:
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store() | ast.Del()):
                holder = parents[node]
                while isinstance(holder, ast.Tuple | ast.List | ast.Starred):
                    holder = parents[holder]
                if not isinstance(holder, ast.comprehension):
                    yield name
            case ast.alias(name, alias):
                yield alias or name.partition(".")[0]
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)):
                yield name


def changed_names(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """The names whose objects are changed in place."""
    for node in nodes:
        changed: list[ast.expr] = []
        match node:
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store()):
                changed = [node]
            case ast.Expr(ast.Call(ast.Name("shuffle") | ast.Attribute(attr="shuffle"), arguments)):
                changed = arguments
            case ast.Call(ast.Attribute(receiver, method)) if (
                method in _CHANGING or is_in_place(node)
            ):
                changed = [receiver]
        yield from (root.id for each in changed if (root := root_name(each)))


def is_in_place(call: ast.Call) -> bool:
    flag = keyword(call, "inplace")
    return flag is not None and not (isinstance(flag, ast.Constant) and not flag.value)


def root_name(node: ast.AST) -> ast.Name | None:
    """The name under any attributes and subscripts."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node if isinstance(node, ast.Name) else None


def keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((each.value for each in call.keywords if each.arg == name), None)


def argument(call: ast.Call, position: int, *names: str) -> ast.expr | None:
    if is_unpacked(call):
        raise RefusedError(f"the arguments of `{ast.unparse(call.func)}` are unpacked")
    if position < len(call.args):
        return call.args[position]
    return next((each.value for each in call.keywords if each.arg in names), None)


def is_unpacked(call: ast.Call) -> bool:
    starred = any(isinstance(each, ast.Starred) for each in call.args)
    return starred or any(each.arg is None for each in call.keywords)


def method_name(node: ast.AST | None) -> str:
    return getattr(node.func, "attr", "") if isinstance(node, ast.Call) else ""


def names_in(node: ast.AST, name: str | None = None) -> list[ast.Name]:
    found = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return [each for each in found if name in (None, each.id)]


def same(first: ast.AST | None, second: ast.AST | None) -> bool:
    return first is not None and second is not None and ast.unparse(first) == ast.unparse(second)


def strings(node: ast.AST | None) -> list[str] | None:
    """The content of a literal string, or of a literal list of them."""
    items = node.elts if isinstance(node, ast.List) else [node]
    values = [each.value if isinstance(each, ast.Constant) else None for each in items]
    texts = [each for each in values if isinstance(each, str)]
    return texts if len(texts) == len(values) else None
