"""Rows that the script handles one at a time, and gathers in Python lists."""

from dataclasses import replace
from typing import Any

import pandas as pd

from leakguard.replay.calls import PASS, Call
from leakguard.replay.rows.tracks import MIN_ROWS, Track
from leakguard.replay.rows.values import length
from leakguard.replay.run import Run
from leakguard.replay.steps import following, stacking


def walk(run: Run, items: Any, track: Track) -> None:
    if not isinstance(items, pd.DataFrame) and track.view is None:
        run.tracks.walk(track)


def recognise(run: Run, items: list[Any]) -> None:
    """A list as long as the rows that were just walked through is made of those rows."""
    if len(items) >= MIN_ROWS and (track := run.tracks.walked(len(items))):
        run.tracks.set(items, track)


def adopted(run: Run, call: Call, *values: Any) -> Call:
    """The call, once those of the values that are lists or arrays of unknown rows have some."""
    for part, value in enumerate(values):
        if length(value) and not run.tracks.rowed(value):
            run.tracks.table.values.pop(id(value), None)
            call = call.swapped(value, following.bear(run, call, value, -1 - part))
    return call


def step(run: Run, call: Call) -> Any:
    """Follow `append`, `extend` and `+=`. Other methods of containers only hand back items."""
    items = call.subject
    if type(items) is list and call.name in ("append", "extend", "iadd"):
        added = call.args[-1]
        before = run.tracks.rowed(items) if items else None
        track = run.tracks.rowed(added)
        grows = track and (call.name != "append" or len(track.rows) == 1)
        parts = [(len(items), before)] if items else []
        result = call.run()
        if track and grows and (before or not parts):
            whole = stacking.stacked([*parts, (len(track.rows), track)])
            run.tracks.set(items, replace(whole, side=None))
        else:
            recognise(run, items)
        return result
    if type(call.owner) in (list, dict, set) and not run.tracks.of(items):
        return call.run()
    return PASS
