"""What code does with a value: show it, ask for its size, save it, or compute with it."""

import ast
import re

from leakguard.fix.program import Program, Statement
from leakguard.fix.syntax import method_name, own_nodes

_SHOWING_PACKAGES = frozenset({
    "IPython", "collections", "logging", "matplotlib", "missingno", "numpy", "pandas", "plotly",
    "pprint", "pylab", "scipy", "seaborn",
})  # fmt: skip
_SHOWING_BUILTINS = frozenset({
    "abs", "dict", "display", "float", "format", "int", "len", "list", "max", "min", "print",
    "range", "round", "set", "sorted", "str", "sum", "type", "zip",
})  # fmt: skip
_SAVING = re.compile(r"to_(?!frame|numpy|list|dict|string|datetime|numeric|categorical)|.*(?:save(?!fig)|dump|write|tofile)")
_MODELLING = re.compile(r"predict|score|evaluate|transform|train|decision_function")
_METADATA = ("shape", "columns", "index", "dtypes", "dtype", "ndim", "size")


def is_display(program: Program, statement: Statement) -> bool:
    """Whether a statement only prints or plots, so that nothing later depends on it."""
    if not isinstance(statement.node, ast.Expr) or statement.binds or statement.changes:
        return False
    nodes = list(own_nodes(statement.node))
    if any(isinstance(each, ast.Yield | ast.YieldFrom | ast.Await) for each in nodes):
        return False
    return all(_only_shows(program, each) for each in nodes if isinstance(each, ast.Call))


def is_metadata(program: Program, use: ast.Name) -> bool:
    """Whether only a table's size or labels are read."""
    match program.parent[use]:
        case ast.Attribute(_, attribute, ast.Load()):
            return attribute in _METADATA
        case ast.Call(ast.Name("len")):
            return True
    return False


def saves(statement: Statement) -> bool:
    calls = (each for each in own_nodes(statement.node) if isinstance(each, ast.Call))
    return any(_SAVING.match(method_name(each) or getattr(each.func, "id", "")) for each in calls)


def is_shared(program: Program, name: str, statement: Statement) -> bool:
    """Whether a change to a name's object could be seen under another name, or by a caller."""
    bindings = [each for each in program.writes[name] if name in each.binds]
    bindings = [each for each in bindings if each.scope is statement.scope]
    if not any(each.runs_before(statement) for each in bindings):
        return True
    latest = [each for each in bindings if each.runs_before(statement)][-1]
    if isinstance(getattr(latest.node, "value", None), ast.Name | ast.Attribute):
        return True
    holders = (ast.Assign, ast.List, ast.Tuple, ast.Dict)
    return any(
        isinstance(program.parent[use], holders)
        for use in program.reads[name]
        if latest.order < program.owner[use].order < statement.order
        and not is_display(program, program.owner[use])
    )


def _only_shows(program: Program, call: ast.Call) -> bool:
    package, name = program.library_name(call.func)
    if _SAVING.match(name or method_name(call)):
        return False
    if package:
        return package in _SHOWING_PACKAGES
    if isinstance(call.func, ast.Name):
        return call.func.id in _SHOWING_BUILTINS and not program.writes[call.func.id]
    return not _MODELLING.match(method_name(call))
