"""The step for every other call: its result has the rows of its operands, or new ones."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy, SeriesGroupBy

from leakguard.replay.calls import Call, is_generator, package_of
from leakguard.replay.events import Learning, Prediction, Score
from leakguard.replay.rows.tracks import MIN_ROWS, NO_MARKS, Marks, Track, View, joined, oldest
from leakguard.replay.rows.values import ARRAYS, PANDAS, Ints, Mask, length, positions_in, take
from leakguard.replay.run import Run

# Marks predictions that were set against the labels: their mean is a score.
COMPARED, AGREED = "compared", "agreed"
GROUPS = (DataFrameGroupBy, SeriesGroupBy)
# Past this many calls at one place, small arrays are a loop's scraps and not a source.
MAX_BIRTHS_PER_PLACE = 200

_CALLS_BACK = {"apply", "transform", "agg", "aggregate", "filter", "pipe", "assign"}
_LOSES_ORDER = {"sort", "sorted", "unique", "argsort", "reversed", "set", "melt", "explode"}
_RELABELS = {"set_index", "reset_index", "set_axis", "rename", "DataFrame", "Series", "getattr"}
_KEEPS_LABELS = {"join", "apply", "filter", "nth", "concat", "reindex", "combine_first"}
_HOLDS_ROWS = {"labelled-data", "data-model", "formula-model"}

Operand = tuple[Any, Track]


def step(run: Run, call: Call) -> Any:
    return described(run, call, _run_among_groups(run, call))


def described(run: Run, call: Call, result: Any) -> Any:
    """Give the result of a call its track."""
    operands = [(value, track) for value in call.operands() if (track := run.tracks.of(value))]
    if call.name == "setitem":
        return _assigned(run, *call.args)
    if call.kwargs.get("inplace") or (call.name == "sort" and result is None):
        return _changed_in_place(run, call)
    if call.name in ("iadd", "isub", "imul", "itruediv") and result is call.subject:
        run.tracks.mark(result, _marks(call, operands))
        return result
    if call.role == "encoder" and (track := run.tracks.rowed(call.subject)):
        run.event(Learning, call, track.rows, "encoder")
    if not operands and not any(length(each) for each in call.inputs()):
        return born(run, call, result)
    return each_part(result, lambda part, value: _derived(run, call, operands, value, part))


def each_part(result: Any, change: Callable[[int, Any], Any]) -> Any:
    """Apply `change` to a result, or to each array in a tuple or bunch of them."""
    if type(result) is tuple and len(result) < MIN_ROWS:
        return tuple(change(part, value) for part, value in enumerate(result))
    if isinstance(result, dict) and len(result) < 3 * MIN_ROWS:
        for part, (name, value) in enumerate(result.items()):
            if isinstance(value, ARRAYS) or (name == "data" and isinstance(value, list)):
                result[name] = change(part, value)
    return change(0, result)


def born(run: Run, call: Call, result: Any) -> Any:
    """Make sources of the arrays in a result."""
    random = is_generator(call.owner)
    return each_part(result, lambda part, value: bear(run, call, value, part, random))


def bear(run: Run, call: Call, value: Any, part: int = 0, random: bool = False) -> Any:
    count = length(value) or 0
    is_data = isinstance(value, ARRAYS) or (type(value) is list and call.package != "operator")
    is_scrap = count < MIN_ROWS or call.key[2] > MAX_BIRTHS_PER_PLACE
    if not is_data or is_scrap or run.tracks.of(value):
        return value
    return run.issue(call, value, run.tracks.bear((call.key, part), count, random), part, born=True)


def _derived(run: Run, call: Call, operands: list[Operand], value: Any, part: int) -> Any:
    if value is None or run.tracks.of(value):
        return value
    rowed = [(each, track) for each, track in operands if track.ids is not None]
    marks, count = _marks(call, operands), length(value)
    if count is None:
        if not (rowed and _stands_for_rows(run, call, value, rowed)):
            run.tracks.mark(value, marks)
        return value
    if rowed and call.name not in _LOSES_ORDER and not isinstance(value, tuple):
        if track := _same_rows(run, call, value, rowed):
            return run.issue(call, value, _marked(call, value, track, operands, marks), part)
        # The rows may lie along another axis for now, as after a transpose.
        if len(rowed[0][1].rows) in getattr(value, "shape", ()):
            run.tracks.walk(replace(oldest([track for _, track in rowed]), marks=marks))
            return value
    if not rowed and any(isinstance(each, Score | Learning) for each in marks):
        run.tracks.mark(value, marks)
        return value
    walked = run.tracks.walked(count)
    if walked and call.name not in _LOSES_ORDER and not is_generator(call.owner):
        return run.issue(call, value, replace(walked, marks=walked.marks | marks), part)
    random = is_generator(call.owner) or (bool(rowed) and all(track.random for _, track in rowed))
    return bear(run, call, value, part, random)


def _same_rows(run: Run, call: Call, value: Any, rowed: list[Operand]) -> Track | None:
    frames = [(each, track) for each, track in map(_frame_of, rowed) if isinstance(each, PANDAS)]
    if isinstance(value, PANDAS) and frames and call.name not in _RELABELS:
        frame, track = min(frames, key=lambda each: each[1].age)
        by_label = len(value) == len(frame) or call.name in _KEEPS_LABELS
        if (by_label or call.package == "operator") and not value.index.equals(frame.index):
            if isinstance(call.subject, GROUPS) and len(value) == call.subject.ngroups:
                return None
            if (positions := positions_in(frame.index, value.index)) is not None:
                return track.at(positions)
        rowed = [each for each in rowed if _lines_up(each[0], value)] or rowed
    peers = [track for _, track in rowed if len(track.rows) == length(value)]
    if not peers:
        return None
    run.tracks.align(peers)
    first = oldest(peers)
    path, random = joined(each.path for each in peers), all(each.random for each in peers)
    filled = next((each.filled for each in peers if each.filled is not None), None)
    side = first.side if call.name in ("tolist", "list", "array", "asarray") else None
    return Track(first.ids, first.age, path, random, filled=filled, side=side)


def _frame_of(operand: Operand) -> Operand:
    value, track = operand
    return (track.view.frame if track.view else value), track


def _lines_up(operand: Any, result: Any) -> bool:
    return not isinstance(operand, PANDAS) or bool(operand.index.equals(result.index))


def _marks(call: Call, operands: list[Operand]) -> Marks:
    marks = NO_MARKS.union(*(track.all_marks for _, track in operands))
    if call.name in ("fillna", "replace"):
        return frozenset(each for each in marks if not isinstance(each, Learning))
    if call.name in ("and", "or", "invert"):
        return marks - {COMPARED}
    if call.name in ("eq", "ne", "sub", "equal", "not_equal", "subtract") and len(operands) == 2:
        one, other = (
            {m for m in track.all_marks if isinstance(m, Prediction)} for _, track in operands
        )
        both_rowed = all(track.ids is not None for _, track in operands)
        if both_rowed and (one or other) and (not one or not other or one == other):
            return marks | ({COMPARED, AGREED} if call.name in ("eq", "equal") else {COMPARED})
    return marks


def _marked(call: Call, value: Any, track: Track, operands: list[Operand], marks: Marks) -> Track:
    """Put the marks on a result. Those of a frame's columns go only where those columns do."""
    columns = {name: each for _, other in operands for name, each in other.columns.items()}
    takes_column = isinstance(value, pd.Series) and call.name in ("getitem", "getattr")
    if not (isinstance(value, pd.DataFrame) or takes_column):
        return replace(track, marks=marks, columns={})
    whole = NO_MARKS.union(*(other.marks for _, other in operands))
    if takes_column:
        return replace(track, marks=whole | columns.get(value.name, NO_MARKS), columns={})
    if call.name == "assign":
        marks_of = {id(each): other.all_marks for each, other in operands}
        columns |= {name: marks_of.get(id(each), NO_MARKS) for name, each in call.kwargs.items()}
        whole = operands[0][1].marks
    kept = {name: each for name, each in columns.items() if name in value.columns}
    return replace(track, marks=whole & marks, columns=kept)


def _stands_for_rows(run: Run, call: Call, value: Any, rowed: list[Operand]) -> bool:
    """Track an accessor, an iterator or a library's own container as the rows that it holds."""
    subject, track = rowed[0]
    if isinstance(value, Iterator):
        peers = [each for _, each in rowed if len(each.rows) == len(track.rows)]
        marks = NO_MARKS.union(*(each.all_marks for each in peers))
        run.tracks.walk(replace(oldest(peers), marks=marks))
    elif call.role in _HOLDS_ROWS:
        run.tracks.align([each for _, each in rowed if len(each.rows) == len(track.rows)])
        run.tracks.set(value, replace(track, view=View(call, _remake(run, call, track))))
    elif package_of(type(value)) == "pandas" and not pd.api.types.is_scalar(value):
        frame = track.view.frame if track.view else subject
        regroup = _remake(run, call, track) if isinstance(value, GROUPS) else None
        run.tracks.set(value, replace(track, view=View(frame, regroup)))
    else:
        return False
    return True


def _remake(run: Run, call: Call, track: Track) -> Callable[[Mask], Any]:
    def fewer(value: Any, keep: Mask) -> Any:
        own = tracks.get(id(value))
        if own and own.view and own.view.remake:
            return own.view.remake(keep)
        if own and len(own.rows) == len(keep):
            return take(value, keep)
        return [fewer(each, keep) for each in value] if type(value) is list else value

    tracks = {id(each): run.tracks.rowed(each) for each in call.operands()}
    return lambda keep: call.mapped(lambda value: fewer(value, keep)).run()


def _assigned(run: Run, container: Any, key: Any, value: Any) -> None:
    """Follow `container[key] = value`."""
    own, given = run.tracks.of(container), run.tracks.of(value)
    if own and own.view:
        container, own = own.view.frame, run.tracks.of(own.view.frame)
    given = given or Track()
    if own is None or own.ids is None:
        if given.ids is not None and len(given.ids) == length(container):
            run.tracks.set(container, replace(given, columns={}))
        run.tracks.mark(container, given.marks)
        return
    rows, column = (*key, None)[:2] if type(key) is tuple else (key, None)
    if isinstance(container, pd.DataFrame):
        name = key if column is None else column
        names = [name] if isinstance(name, str | int) else name if type(name) is list else []
        own = replace(own, columns={**own.columns, **dict.fromkeys(names, given.all_marks)})
    else:
        own = replace(own, marks=own.marks | given.all_marks)
    if given.ids is not None and len(given.ids) == len(own.rows):
        if not isinstance(container, PANDAS) or _lines_up(value, container):
            run.tracks.align([own, given])
            first = oldest([own, given])
            path = joined([own.path, given.path])
            own = replace(own, ids=first.ids, age=first.age, path=path, filled=given.filled)
    elif given.ids is not None and any(isinstance(each, Prediction) for each in given.marks):
        own = replace(own, filled=_filled(run, own, rows, given.ids))
    run.tracks.set(container, own)
    if isinstance(container, pd.DataFrame):
        run.note_columns(container, own)


def _filled(run: Run, buffer: Track, rows: Any, ids: Ints) -> Mask | None:
    """The part of a buffer that holds predictions, once these rows of it are written."""
    filled = np.zeros(len(buffer.rows), bool) if buffer.filled is None else buffer.filled.copy()
    track = run.tracks.of(rows)
    filled[rows if track and track.side else np.isin(buffer.rows, ids)] = True
    return filled if filled.any() else None


def _changed_in_place(run: Run, call: Call) -> None:
    """Selections have their own step, so here the rows stay, or are sorted past following."""
    if call.name == "sort" and run.tracks.rowed(call.subject):
        run.tracks.set(call.subject, Track())


def _run_among_groups(run: Run, call: Call) -> Any:
    track = run.tracks.rowed(call.owner) if call.name in _CALLS_BACK else None
    by_row = call.kwargs.get("axis") in (1, "columns") or isinstance(call.owner, pd.Series)
    if track is None or by_row:
        return call.run()
    run.frames.append(_frame_of((call.owner, track)))
    try:
        return call.run()
    finally:
        run.frames.pop()


def adopt_groups(run: Run, call: Call) -> None:
    """Recognise a group or column that pandas handed to the script's callback, by its index."""
    frame, track = run.frames[-1]
    for value in call.inputs() if isinstance(frame, PANDAS) else ():
        is_new = isinstance(value, PANDAS) and not run.tracks.of(value)
        if is_new and (positions := positions_in(frame.index, value.index)) is not None:
            run.tracks.set(value, track.at(positions))
