"""The methods and attributes of pandas and polars frames that need more than a role."""

from collections.abc import Callable

from leakguard.flow import names
from leakguard.flow.columns import Column, Columns, loaded, single
from leakguard.flow.events import Choose, Evaluate, Learn, Site, among, only, without
from leakguard.flow.library import indexing, operators, scores, stacking, statistics
from leakguard.flow.library.derive import column_names, derive
from leakguard.flow.library.indexing import Key
from leakguard.flow.rows import By, Cut, Step
from leakguard.flow.state import Call, State
from leakguard.flow.values import (
    Const,
    Data,
    External,
    Form,
    Function,
    Items,
    Partial,
    Slice,
    Table,
    Value,
    as_data,
    constant,
    join_all,
    marks_of,
    new_symbol,
)

MAX_NAMED_COLUMNS = 60
_VIEWS = ("values", "str", "dt", "cat", "A", "data", "dataset", "tensors", "array")


def attribute(state: State, site: Site, data: Data, name: str) -> Value:
    """`data.name`"""
    if data.form is Form.PLOT:
        return data
    symbol = hash((data.symbol, name))
    if name == "shape":
        return Items([length(data)], Data(symbol=symbol))
    if name in ("size", "ndim", "dtype", "dtypes", "name", "device"):
        return Data(symbol=symbol)
    if name in ("params", "x") and among(data.marks, Choose):
        return Data(marks=without(data.marks, Evaluate))
    if data.rows is None and name in data.columns.named:
        return indexing.column(state, data, name, site)
    if (
        data.rows is None
        and (data.marks or data.columns.named)
        and data.form is not Form.EXPRESSION
    ):
        if name == "T":
            return data
        return Data(marks=marks_of(data), form=data.form, symbol=symbol)
    if name == "columns":
        return _column_list(data)
    if name in ("index", "indices") and data.rows:
        marks = only(marks_of(data), Learn, Choose) if not data.rows.firm else frozenset()
        return Data(data.rows, marks=marks, form=Form.POSITIONS, symbol=symbol)
    if (
        name in _VIEWS
        and data.form is not Form.BUNCH
        and (data.rows and data.rows.firm or data.form is Form.EXPRESSION)
    ):
        return data
    if name == "T":
        return transposed(state, data)
    if data.columns.only is not None:
        return derive([data])
    if data.rows and (data.rows.firm or data.rows.parts[0].steps):
        result = indexing.column(state, data, name, site).copy()
        result.symbol = symbol
        return result
    is_table = names.is_table(name)
    if is_table and names.purpose(name) and data.rows:
        return indexing.column(state, data, name, site)
    return Data(
        state.source(symbol, name if is_table else "", is_table), marks=data.marks, symbol=symbol
    )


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


def _transpose(call: Call) -> Value:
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
    other = Data(form=Form.OTHER_COLUMN) if data.columns.open else None
    return Items([Const(name) for name in known], other, marks, form=Form.OTHER_COLUMN)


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
    if isinstance(first, Items) and not first.collected and as_data(first).rows is None:
        if call.name != "DataFrame" and (call.is_method or not _holds_records(first)):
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
    if call.name == "reset_index" and data.form is Form.SUMMARY:
        result.form = Form.SUMMARY
    return call.result(result)


def _holds_records(items: Items) -> bool:
    """Whether a loop made each member of a list, and they are neither names nor scores."""
    return bool(items.rest) and items.form is Form.PLAIN and not among(marks_of(items), Evaluate)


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


def relabelled(columns: Columns, given: Value) -> Columns:
    return Columns()


def _from_dict(state: State, table: Table) -> Data:
    frame = Data(
        as_data(table).rows or state.unknown().rows,
        Columns(open=table.rest is not None, exact=True),
        table.marks | marks_of(table.rest),
    )
    named = {str(k): indexing.assigned_column(frame, str(k), v) for k, v in table.entries.items()}
    frame.columns = frame.columns.assign(named)
    is_summary = as_data(table).rows is None and among(frame.columns.marks, Learn)
    if is_summary or among(frame.columns.marks, Evaluate):
        frame.rows, frame.columns = None, frame.columns.vague()
    return frame


def element_wise(call: Call) -> Value:
    if call.name == "normalize" and call.option(None, "axis") == 0:
        return statistics.learning_function(call)
    fills = call.arg(1, "value")
    data = call.data(0)
    if (
        isinstance(fills, Table)
        and call.name == "fillna"
        and data.columns.only is None
        and not fills.rest
    ):
        changed = {
            str(name): data.columns.get(str(name)).merged(Column(marks_of(fill)))
            for name, fill in fills.entries.items()
        }
        return call.result(data.with_columns(data.columns.assign(changed)))
    result = derive(
        call.operands, keeps_columns=call.name not in ("cut", "select"), led=call.is_method
    )
    if call.name == "cut" and type(call.option(1, "bins")) is int:
        result.marks |= statistics.learn(call, data, statistics.Learner.ENCODER)
    if call.name in ("between", "gt", "ge", "lt", "le") and result.rows:
        result.selects = (Step(new_symbol(), 1, Cut(By.MASK, call.site)),)
    if data.form is Form.RANKED:
        result.form = data.form
    return call.result(result)


def _where(call: Call) -> Value:
    mask = call.data(0)
    if len(call.args) == 1 and not call.kwargs:
        if mask.rows is None:
            return Data(marks=marks_of(mask), form=mask.form)
        return Data(mask.rows.then(*mask.selects), form=Form.POSITIONS)
    result = derive(call.operands, keeps_columns=call.is_method, led=call.is_method)
    result.form = Form.SUMMARY if result.form is Form.SUMMARY else Form.PLAIN
    return call.result(result)


def _drop(call: Call) -> Value:
    data, labels = call.data(0), call.arg(1, "labels", "columns", "index")
    index = as_data(labels)
    by_column = "columns" in call.kwargs or call.option(2, "axis") in (1, "columns")
    if not by_column and (index.form is Form.POSITIONS or not column_names(labels)[0]):
        if data.form is Form.SUMMARY or isinstance(labels, (Const, Items)) and not index.rows:
            return data.copy()
        return call.result(operators.complement(data, index, call.site))
    if call.is_method and "columns" not in call.kwargs and not by_column:
        labels = Items(call.args[1:]) if len(call.args) > 2 else labels
    return call.result(without_columns(data, labels, call.site))


def without_columns(data: Data, labels: Value | None, site: Site) -> Data:
    found, complete = column_names(labels)
    columns = data.columns.drop(found, site)
    result = data.with_columns(columns if complete else columns.vague(), indexing.picking(labels))
    result.form = data.form if data.form is Form.SUMMARY else Form.PLAIN
    return result


def _delete(call: Call) -> Value:
    data = call.data(0)
    if call.option(2, "axis") == 1:
        return without_columns(data, call.arg(1), call.site)
    return operators.complement(data, call.data(1), call.site)


def _difference(call: Call) -> Value:
    return operators.complement(call.data(0), call.data(1), call.site)


def _pop(call: Call) -> Value:
    data, name = call.data(0), call.arg(1, "item") or Data()
    taken = indexing.pick_columns(call.state, data, name, call.site)
    data.columns = without_columns(data, name, call.site).columns
    return taken


def _assign(call: Call) -> Value:
    data = call.data(0)
    result = data.with_rows(data.rows)
    for name, value in call.kwargs.items():
        if isinstance(value, Function):
            value = call.state.invoke(value, call.onward(name, result))
        indexing.put(call.state, result, Key(call.site, [Const(name)]), value)
    return result


def _insert(call: Call) -> Value:
    key = Key(call.site, [call.arg(2, "column") or Data()])
    indexing.put(call.state, call.data(0), key, call.arg(3, "value") or Data())
    return derive(call.args[:1])


def _rename(call: Call) -> Value:
    data, mapping = call.data(0), call.arg(1, "columns", "mapper")
    if not isinstance(mapping, Table) or mapping.rest:
        return call.result(derive([data]))
    moved = {str(constant(new)): data.columns.get(str(old)) for old, new in mapping.entries.items()}
    columns = data.columns.drop(map(str, mapping.entries)).assign(moved)
    return call.result(data.with_columns(columns))


def _set_index(call: Call) -> Value:
    return call.result(without_columns(call.data(0), call.arg(1, "keys"), call.site))


def _head(call: Call) -> Value:
    data, count = call.data(0), call.arg(1, "n") or Const(5)
    if data.form is Form.RANKED and constant(count) == 1:
        return scores.first_ranked(call.state, call.site, data)
    piece = Slice(None, count) if call.name in ("head", "take") else Slice(count)
    if call.name == "take" and as_data(count).rows:
        return indexing.get(call.state, data, Key(call.site, [count], "iloc"))
    if call.name == "tail":
        piece = Slice(Data(symbol=hash(("tail", as_data(count).symbol))))
    return indexing.get(call.state, data, Key(call.site, [piece], "iloc"))


def _query(call: Call) -> Value:
    data = call.data(0)
    step = Step(call.data(1).symbol, 1, Cut(By.PICK, call.site))
    return call.result(data.with_rows(data.rows and data.rows.then(step)))


def _get_group(call: Call) -> Value:
    data = call.data(0)
    return data.with_rows(data.rows and data.rows.then(call.state.item_step(call.site, By.FILE)))


def _is_in(call: Call) -> Value:
    return operators.is_in(call.site, call.data(0), call.arg(1, "values") or Data())


def _apply(call: Call) -> Value:
    """Call a function on each row, each column or each group."""
    state, data, function = call.state, call.data(0), call.arg(1, "func", "arg", "function")
    if isinstance(function, Const) and data.form is Form.GROUPED:
        return statistics.group_transform(call, data, function.value)
    if not isinstance(function, (Function, Partial, External)) or data.rows is None:
        return derive(call.operands, keeps_columns=True, led=True)
    if data.form is Form.WINDOWED:
        return data.with_rows(data.rows)
    is_frame = data.columns.only is None and data.columns.exact
    whole = call.name == "pipe" or data.form is Form.GROUPED
    by_row = not whole and (
        call.name != "apply" or not is_frame or call.option(2, "axis") in (1, "columns")
    )
    extra = call.arg(None, "args")
    further = (
        call.args[2:] if call.name == "pipe" else extra.items if isinstance(extra, Items) else []
    )
    inner = call.onward(call.name, data.with_rows(data.rows), *further)
    inner.kwargs = {k: v for k, v in call.kwargs.items() if k not in ("axis", "args", "func")}
    if by_row:
        return _for_each_row(inner, function, data)
    if data.form is Form.GROUPED:
        return _for_each_group(inner, function, data)
    result = state.invoke(function, inner)
    return result if call.name == "pipe" else derive([data, result], keeps_columns=True, led=True)


def _for_each_row(call: Call, function: Value, data: Data) -> Data:
    assert data.rows
    with call.state.looping() as loop:
        loop.over_rows = True
        call.args[0] = data.with_rows(data.rows.then(call.state.item_step(call.site)))
        result = as_data(call.state.invoke(function, call))
    if data.columns.only is not None:
        return derive([data, result.with_rows(None)], keeps_columns=True, led=True)
    is_made_of_columns = result.rows or result.columns.only is not None
    columns = result.columns if is_made_of_columns else single(Column(result.columns.marks))
    return Data(data.rows, columns, data.marks | result.marks)


def _for_each_group(call: Call, function: Value, data: Data) -> Data:
    assert data.rows
    before = len(call.state.events)
    call.args[0] = data.with_rows(data.rows.then(*data.selects))
    result = as_data(call.state.invoke(function, call))
    for event in call.state.events[before:]:
        if isinstance(event, Learn):
            event.rows, event.per_group = event.rows.without(data.selects), True
            event.columns |= data.selects[0].cut.columns
    if result.rows is None:
        rows = data.rows if call.name == "transform" else call.state.unknown().rows
        return Data(rows, single(Column()), marks_of(result))
    drawn = any(
        step.cut.name in ("sample", "resample")
        for step in set(result.rows.steps()) - set(data.rows.steps())
    )
    return result.with_rows(result.rows if drawn else result.rows.without(data.selects))


def expression(call: Call) -> Value:
    """polars' `col("a")`"""
    found, complete = column_names(call.arg(0))
    columns = Columns().select(found) if complete and found else Columns()
    return Data(None, columns, form=Form.EXPRESSION)


def _alias(call: Call) -> Value:
    data = call.data(0)
    return Data(data.rows, single(data.columns.blend(), str(call.option(1))), data.marks, data.form)


def _evaluated(frame: Data, value: Value) -> Column:
    """A polars expression, as a frame computes it."""
    data = as_data(value)
    result = data.columns.blend()
    for name in sorted(result.roots) if data.rows is None else ():
        indexing.mention(frame, [name])
        result = result._replace(roots=result.roots - {name}).merged(frame.columns.get(name))
    for learnt in among(marks_of(data), Learn) if frame.rows and data.rows is None else ():
        if learnt.pending and frame.rows:
            learnt.rows, learnt.pending = frame.rows, False
    return result._replace(marks=result.marks | data.marks)


def _with_columns(call: Call) -> Value:
    """polars' `with_columns` and `select`"""
    data = call.data(0)
    given = [
        m for arg in call.args[1:] for m in (arg.members() if isinstance(arg, Items) else [arg])
    ]
    named = [(_output_name(value), value) for value in given] + list(call.kwargs.items())
    result = data.with_columns(
        data.columns if call.name != "select" else data.columns.select([], call.site)
    )
    for name, value in named:
        made = data.columns.get(name) if isinstance(value, Const) else _evaluated(data, value)
        if name:
            result.columns = result.columns.assign(
                {name: made._replace(origins=made.origins | {name})}
            )
        else:
            result.marks |= made.marks | data.columns.marks
            result.columns = data.columns.vague() if call.name == "select" else result.columns
    return result


def _output_name(value: Value) -> str:
    return str(value.value) if isinstance(value, Const) else as_data(value).columns.only or ""


def _filter(call: Call) -> Value:
    data, mask = call.data(0), call.data(1)
    if mask.selects:
        return data.with_rows(data.rows and data.rows.then(*mask.selects))
    return derive([data])


def _iterate_rows(call: Call) -> Value:
    data = call.data(0)
    return data if data.rows is None else Data(data.rows, data.columns, data.marks)


METHODS: dict[str, Callable[[Call], Value]] = {
    name: method
    for method, spellings in [
        (_where, "where nonzero flatnonzero argwhere"),
        (_drop, "drop"),
        (_delete, "delete"),
        (_difference, "setdiff1d difference"),
        (_pop, "pop"),
        (_assign, "assign"),
        (_insert, "insert"),
        (_rename, "rename"),
        (_set_index, "set_index"),
        (_head, "head tail take skip"),
        (_query, "query"),
        (_transpose, "transpose"),
        (_get_group, "get_group"),
        (_is_in, "isin is_in in1d"),
        (_apply, "apply map applymap transform pipe progress_apply map_elements"),
        (_alias, "alias"),
        (_with_columns, "with_columns"),
        (_filter, "filter"),
        (_iterate_rows, "iterrows itertuples"),
        (stacking.merge, "merge join"),
        (statistics.group_by, "groupby group_by"),
        (statistics.aggregate, "agg aggregate pivot_table"),
    ]
    for name in spellings.split()
}
select = _with_columns
