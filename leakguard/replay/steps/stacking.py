"""Tables put together: stacked on each other, or merged by key."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from leakguard.replay.calls import PASS, Call
from leakguard.replay.events import Selection
from leakguard.replay.rows.tracks import MADE_UP, NO_MARKS, Track, joined, oldest
from leakguard.replay.rows.values import is_first, length, take
from leakguard.replay.run import Run
from leakguard.replay.steps import following

_POSITION = "__leakguard_position_{}"


def step(run: Run, call: Call) -> Any:
    if call.name == "merge" and call.package == "pandas":
        return _merge(run, call)
    parts = _parts(call)
    tracks = [run.tracks.rowed(part) for part in parts]
    if len(parts) < 2 or not any(tracks) or None in map(length, parts):
        return PASS
    sized = [(length(part) or 0, track) for part, track in zip(parts, tracks, strict=True)]
    result = call.run()
    if length(result) != sum(size for size, _ in sized):
        return following.described(run, call, result)
    if not all(track or size < len(parts) * 8 for size, track in sized):
        return following.bear(run, call, result)
    track = stacked(sized)
    if getattr(result, "ndim", 1) == 1 and np.asarray(result[:1]).dtype.kind in "iu":
        # Indices are drawn if any of them is.
        track = replace(track, random=any(each and each.random for each in tracks))
    distinct = track.rows[is_first(track.rows)]
    run.event(Selection, call, 0, distinct, track.rows, "stack", False, NO_MARKS)
    track = replace(track, path=(*track.path, (call.key, 0)))
    if (hidden := run.hidden_from(call, track.rows)) is not None:
        keep = np.flatnonzero(~hidden | is_first(track.rows))
        result, track = take(result, keep), track.at(keep)
    return run.issue(call, result, track)


def _parts(call: Call) -> Sequence[Any]:
    if call.package == "operator":
        if call.name == "getitem" and call.args[0] is np.r_ and type(call.args[1]) is tuple:
            return call.args[1]
        are_lists = call.name == "add" and all(type(each) is list for each in call.args)
        return call.args if are_lists else ()
    if call.role != "stack-rows" or call.name in ("stack", "union1d"):
        return ()
    if call.name in ("append", "_append"):
        return call.inputs()[:2]
    parts = call.subject
    return list(parts.values()) if type(parts) is dict else parts if length(parts) else ()


def stacked(parts: Sequence[tuple[int, Track | None]]) -> Track:
    """The track of parts of the given lengths, one after another."""
    known = [track for _, track in parts if track]
    ids = np.concatenate([track.rows if track else np.full(size, MADE_UP) for size, track in parts])
    return Track(
        ids,
        oldest(known).age,
        joined(track.path for track in known),
        all(track.random for track in known),
        NO_MARKS.union(*(track.marks for track in known)),
        {name: marks for track in known for name, marks in track.columns.items()},
    )


def _merge(run: Run, call: Call) -> Any:
    """The result has the rows of the oldest side that it holds no more than once each."""
    sides = {
        _POSITION.format(number): (frame, track)
        for number, frame in enumerate(call.inputs())
        if isinstance(frame, pd.DataFrame) and frame.columns.nlevels == 1
        if (track := run.tracks.rowed(frame))
    }
    numbered = call
    for column, (frame, _) in sides.items():
        numbered = numbered.swapped(frame, frame.assign(**{column: np.arange(len(frame))}))
    if len({id(frame) for frame, _ in sides.values()}) < len(sides):
        return following.bear(run, call, call.run())
    result = numbered.run()
    found = []
    for column, (_, track) in sides.items():
        positions = result.pop(column).fillna(MADE_UP).to_numpy(np.int64)
        if is_first(positions).sum() == (positions >= 0).sum() > len(positions) / 2:
            found.append(track.at(positions))
    return run.issue(call, result, oldest(found)) if found else following.bear(run, call, result)
