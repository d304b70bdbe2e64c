"""Conversions between lists, dicts, arrays and frames."""

from leakguard.flow import names
from leakguard.flow.columns import Columns, loaded, single
from leakguard.flow.events import Evaluate, Learn, among, only
from leakguard.flow.joining import join_all
from leakguard.flow.library import indexing, scores
from leakguard.flow.library.derive import column_names
from leakguard.flow.state import Call, State
from leakguard.flow.values import Const, Data, Form, Items, Table, Value, as_data, marks_of


def keeps_columns(call: Call) -> Value:
    """A conversion, which changes neither rows nor columns."""
    first = call.arg(0, "data", "object")
    if call.name in ("DataFrame", "from_dict") and (
        records := _records(first, call.arg(2, "columns"))
    ):
        first = records
    if isinstance(first, Table):
        if any(map(names.is_truth, map(str, first.entries))) and scores.compares_with_truth(
            first.members()
        ):
            scores.score(call.state, call.site, first.members())  # They are set side by side.
        return _from_dict(call.state, first)
    if isinstance(first, Items) and _stays_a_list(call, first):
        return first
    data = as_data(first)
    if first is None or isinstance(first, Const):
        return Data() if first is None else first
    result = data.copy()
    result.about = data.about if data.form in (Form.LENGTH, Form.RANKED) else None
    if result.form is Form.NOISE and call.name == "DataFrame":
        result.form = Form.PLAIN
    if result.rows is None and result.form is Form.PLAIN and not call.is_method:
        result.rows = None if among(result.marks, Evaluate) else call.state.unknown().rows
    if call.name == "DataFrame" and (given := call.arg(2, "columns")):
        result.columns = _renamed_to(data.columns, given)

    return call.result(result)


def _stays_a_list(call: Call, items: Items) -> bool:
    """An array of names or scores is still a list. What a loop gathered becomes a table."""
    if items.collected or as_data(items).rows or call.name == "DataFrame":
        return False
    is_gathered = items.rest is not None and items.form is Form.PLAIN and not call.is_method
    return not is_gathered or bool(among(marks_of(items), Evaluate))


def _records(given: Value | None, header: Value | None) -> Table | None:
    """A table of scores that was built a row at a time, as one value for each column."""
    if not isinstance(given, (Items, Table)) or not among(marks_of(given), Evaluate):
        return None
    row = join_all(given.members())
    found, complete = column_names(header)
    if isinstance(row, Items) and complete and len(found) == len(row.items):
        return Table(dict(zip(found, row.items, strict=True)))
    return row if isinstance(row, Table) else None


def _renamed_to(columns: Columns, given: Value) -> Columns:
    found, complete = column_names(given)
    if complete and len(found) == 1 and columns.only is not None:
        return single(columns.blend(), found[0])
    if isinstance(given, Items) and given.form is Form.OTHER_COLUMN:
        return columns
    if complete and found and (columns.open or set(found) != set(columns.named)):
        marks = columns.marks
        return Columns(
            {name: loaded(name)._replace(marks=marks) for name in found}, open=False, exact=True
        )
    return columns


def _from_dict(state: State, table: Table) -> Data:
    frame = Data(
        as_data(table).rows or state.unknown().rows,
        Columns(open=table.rest is not None, exact=True),
        table.marks | marks_of(table.rest),
    )
    named = {str(k): indexing.assigned_column(frame, str(k), v) for k, v in table.entries.items()}
    frame.columns = frame.columns.assign(named)
    is_summary = as_data(table).rows is None and only(frame.columns.marks, Learn)
    if is_summary or among(frame.columns.marks, Evaluate):
        frame.rows, frame.columns = None, frame.columns.vague()
    return frame
