"""The places where a table is divided for scoring: hold-out splits, cross-validations, searches."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from leakguard.fix.program import Program, Statement
from leakguard.fix.syntax import argument, is_unpacked, method_name, receiver


@dataclass(frozen=True)
class HoldOut:
    """`train_test_split`, unpacked. `parts` has the training and test target of each table."""

    call: ast.Call
    statement: Statement
    parts: dict[ast.expr, tuple[ast.expr, ast.expr]]


@dataclass(frozen=True)
class Validation:
    """A cross-validation, or the `fit` of a search. `setup` is the call that takes the model."""

    call: ast.Call
    statement: Statement
    setup: ast.Call
    model: ast.expr
    table: ast.expr
    labels: ast.expr | None

    @property
    def is_search(self) -> bool:
        return self.setup is not self.call


def hold_outs(program: Program) -> Iterator[HoldOut]:
    for call in program.calls:
        statement = program.owner[call]
        match statement.node:
            case ast.Assign([ast.Tuple(targets) | ast.List(targets)], value) if value is call:
                is_plain = len(targets) == 2 * len(call.args) and not is_unpacked(call)
                if is_plain and program.library_name(call.func)[1] == "train_test_split":
                    pairs = zip(targets[::2], targets[1::2], strict=True)
                    yield HoldOut(call, statement, dict(zip(call.args, pairs, strict=True)))


def validations(program: Program) -> Iterator[Validation]:
    return filter(None, (validation_at(program, call) for call in program.calls))


def validation_at(program: Program, call: ast.Call) -> Validation | None:
    if method_name(call) == "fit":
        setup, start = program.maker(receiver(call)), 0
    else:
        setup, start = call if len(call.args) + len(call.keywords) > 1 else None, 1
    if not setup or program.role(setup) != ("cross-validation" if start else "search"):
        return None
    if program.library_name(setup.func)[0] != "sklearn" or is_unpacked(call) or is_unpacked(setup):
        return None
    model, table = argument(setup, 0, "estimator"), argument(call, start, "X")
    labels = argument(call, start + 1, "y")
    if not model or not table:
        return None
    return Validation(call, program.owner[call], setup, model, table, labels)
