"""Small questions about Python's syntax trees."""

import ast

UNKNOWN_FORM = "no rewrite is known for this form"
NOT_MOVABLE = (
    "its result does not go straight to `train_test_split`, a cross-validation or a search"
)
RESAMPLES = frozenset({"fit_resample", "fit_sample"})
FITS = RESAMPLES | {"fit", "fit_transform", "fit_predict", "fit_on_texts", "partial_fit"}
_LEAVES = (ast.Name, ast.Constant)
_NOT_OWN = (ast.stmt, ast.expr_context, ast.operator, ast.cmpop)
_CHANGING = FITS | {
    "add", "append", "clear", "extend", "insert", "pop", "remove", "resize",
    "reverse", "set_output", "set_params", "setdefault", "sort", "update",
}  # fmt: skip


class RefusedError(Exception):
    """A leak that is left alone. The message says why."""


def own_nodes(statement: ast.stmt, parents: dict[ast.AST, ast.AST]) -> list[ast.AST]:
    """A statement's nodes, without those of the statements in it. Fills in `parents`."""
    nodes: list[ast.AST] = [statement]
    for node in nodes:
        if type(node) in _LEAVES:
            continue
        for field in node._fields:
            value = getattr(node, field, None)
            for child in value if isinstance(value, list) else (value,):
                if isinstance(child, ast.AST) and not isinstance(child, _NOT_OWN):
                    nodes.append(child)
                    parents[child] = node
    return nodes


def changed_names(node: ast.AST) -> list[str]:
    """The names whose objects a node changes in place."""
    changed: list[ast.expr] = []
    if isinstance(node, ast.Subscript | ast.Attribute):
        changed = [] if isinstance(node.ctx, ast.Load) else [node]
    elif isinstance(node, ast.Call):
        if method_name(node) in _CHANGING or (node.keywords and is_in_place(node)):
            changed = [node.func]
    elif isinstance(node, ast.Expr) and called_name(node.value) == "shuffle":
        changed = getattr(node.value, "args", [])
    return [root.id for each in changed if (root := root_name(each))]


def assigned_value(node: ast.stmt) -> ast.expr | None:
    """The value, if a statement assigns to one plain name."""
    match node:
        case ast.Assign([ast.Name()], value) | ast.AnnAssign(ast.Name(), _, value):
            return value
    return None


def bound_value(node: ast.stmt, name: str) -> ast.expr | None:
    """What a statement assigns to a name, alone or as in `X, y = a, b`."""
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            return dict(zip(map(ast.unparse, targets), values, strict=True)).get(name)
        case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(ast.Name(target), _, value):
            return value if target == name else None
    return None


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


def called_name(node: ast.AST | None) -> str:
    """The last word of what is called, be it a function or a method."""
    return getattr(node.func, "id", "") or method_name(node) if isinstance(node, ast.Call) else ""


def receiver(call: ast.Call) -> ast.expr:
    """What a method is called on."""
    return call.func.value if isinstance(call.func, ast.Attribute) else call.func


def is_constant(node: ast.AST | None, *values: object) -> bool:
    return isinstance(node, ast.Constant) and node.value in values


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
