"""Gaps filled class by class. Corrected, the fill is handed classes that were dealt at random."""

from typing import Any

import numpy as np
import pandas as pd

from leakguard.replay.calls import PASS, Call
from leakguard.replay.events import Edit, Lookup
from leakguard.replay.rows.tracks import Track
from leakguard.replay.run import Run
from leakguard.replay.steps import following

MAX_NOTED_PER_PLACE = 100
_LOOKUPS = ("getitem", "getattr", "groupby")


def step(run: Run, call: Call) -> Any:
    track = run.tracks.rowed(call.subject)
    if track is None:
        return PASS
    frame = track.view.frame if track.view else call.subject
    if run.recording and (call.name == "fillna" or _overwrites(call, frame)):
        run.event(Edit, call, _names(call.args[1]) if call.name == "setitem" else ())
    if not isinstance(call.subject, pd.DataFrame) or call.name not in _LOOKUPS:
        return PASS
    key = call.option(0, "by")
    if run.recording and call.key[2] < MAX_NOTED_PER_PLACE:
        run.event(Lookup, call, _names(key))
    if call.place not in run.plan.masked or run.plan.label_names.isdisjoint(_names(key)):
        return PASS
    if call.name != "groupby":
        return run.issue(call, _dealt(call.run(), track), track) if type(key) is str else PASS
    keys = [
        _dealt(frame[each], track) if each in run.plan.label_names else each for each in _names(key)
    ]
    return following.step(run, call.swapped(key, keys))


def _names(key: Any) -> tuple[str, ...]:
    """The columns that a subscript or a grouping names."""
    if type(key) is tuple and key:
        key = key[-1]
    parts = key if type(key) is list else [key]
    return tuple(parts) if all(type(each) is str for each in parts) else ()


def _overwrites(call: Call, frame: Any) -> bool:
    if call.name != "setitem" or not isinstance(frame, pd.DataFrame):
        return False
    return any(name in frame.columns for name in _names(call.args[1]))


def _dealt(labels: pd.Series, track: Track) -> pd.Series:
    """Each row draws by its identity, so that every line gives it the same class."""
    classes = labels.dropna().drop_duplicates().sort_values()
    draws = pd.util.hash_array(track.rows) % np.uint64(len(classes))
    return classes.take(draws.astype(int)).set_axis(labels.index)
