"""The attributes of a table."""

from leakguard.flow import names
from leakguard.flow.events import Choose, Evaluate, Learn, Predict, Site, among, only, without
from leakguard.flow.library import indexing, scores
from leakguard.flow.library.derive import derive
from leakguard.flow.state import Call, State
from leakguard.flow.values import Const, Data, Form, Items, Value, is_table, marks_of

MAX_NAMED_COLUMNS = 60
_VIEWS = ("values", "str", "dt", "cat", "A", "data", "dataset", "tensors", "array")


def attribute(state: State, site: Site, data: Data, name: str) -> Value:
    """`data.name`"""
    if data.form is Form.PLOT or name == "plot":
        return Data(form=Form.PLOT)
    symbol = hash((data.symbol, name))
    if name == "shape":
        return Items([length(data)], Data(symbol=symbol))
    if name in ("size", "ndim", "dtype", "dtypes", "name", "device"):
        return Data(symbol=symbol)
    if name == "loss" and only(data.marks, Predict):  # of a Hugging Face model's output
        return scores.score(state, site, [data])
    if name in ("params", "x") and among(data.marks, Choose):
        return Data(marks=without(data.marks, Evaluate))
    if name == "T":
        return transposed(state, data)
    if data.rows is None and name in data.columns.named:
        return indexing.column(state, data, name, site)
    is_expression = data.form is Form.EXPRESSION
    if data.rows is None and (data.marks or data.columns.named) and not is_expression:
        return Data(marks=marks_of(data), form=data.form, symbol=symbol)
    if name == "columns":
        return _column_list(data)
    if name in ("index", "indices") and data.rows:
        marks = only(marks_of(data), Learn, Choose) if not data.rows.firm else frozenset()
        return Data(data.rows, marks=marks, form=Form.POSITIONS, symbol=symbol)
    if name in _VIEWS and data.form is not Form.BUNCH and (is_table(data) or is_expression):
        return data
    return _member(state, site, data, name, symbol)


def _member(state: State, site: Site, data: Data, name: str, symbol: int) -> Data:
    """A table's column, or whatever an unknown object holds."""
    if data.columns.only is not None:
        return derive([data])
    if data.rows and (data.rows.firm or data.rows.parts[0].steps):
        result = indexing.column(state, data, name, site).copy()
        result.symbol = symbol
        return result
    holds_rows = names.is_table(name)
    if holds_rows and names.purpose(name) and data.rows:
        return indexing.column(state, data, name, site)
    rows = state.source(symbol, name if holds_rows else "", firm=holds_rows)
    return Data(rows, marks=data.marks, symbol=symbol)


def transposed(state: State, data: Data) -> Data:
    """The columns become rows, of a table that may be transposed back."""
    if data.rows is None:
        return data
    source = data.rows.parts[0].source
    if source.transpose_of:
        return Data(source.transpose_of, marks=marks_of(data))
    if not source.firm:
        return data
    rows = state.source(("transposed", data.rows), firm=False)
    rows.parts[0].source.transpose_of = data.rows
    return Data(rows, marks=marks_of(data))


def transpose(call: Call) -> Value:
    swaps_two_axes = len(call.operands) == 1
    return transposed(call.state, call.data(0)) if swaps_two_axes else derive(call.args[:1])


def length(data: Data) -> Data:
    rows = data.rows
    measured = Data(rows)
    return Data(form=Form.LENGTH, symbol=hash(("length", rows or data.symbol)), about=measured)


def _column_list(data: Data) -> Value:
    marks = frozenset(mark for mark in among(data.marks, Learn) if mark.picks_columns)
    if not data.columns.exact:
        return Data(marks=marks)
    known = indexing.known_columns(data)
    if len(known) > MAX_NAMED_COLUMNS:
        return Data(marks=marks)
    other = Data(form=Form.OTHER_COLUMN, about=Data(data.rows)) if data.columns.open else None
    return Items([Const(name) for name in known], other, marks, form=Form.OTHER_COLUMN)
