"""Statistics by group. Masked, a group with no training rows gets the other groups' mean."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from leakguard.replay.calls import PASS, Call
from leakguard.replay.events import Learning
from leakguard.replay.rows.tracks import Track
from leakguard.replay.rows.values import PANDAS, Mask
from leakguard.replay.run import Run
from leakguard.replay.steps import following, twins

_COUNTS = {"count", "size", "sum", "nunique"}
_PER_GROUP = {
    "mean",
    "median",
    "std",
    "var",
    "min",
    "max",
    "skew",
    "sem",
    "first",
    "last",
    *_COUNTS,
}


def step(run: Run, call: Call, track: Track) -> Any:
    how = call.argument(0, "func")
    if call.name == "transform":
        # The script's own function is followed group by group.
        if (
            how if isinstance(how, str) else getattr(how, "__name__", "").removeprefix("nan")
        ) not in _PER_GROUP:
            return PASS
    elif call.role not in ("statistic", "group-statistic") and call.name not in (
        "agg",
        "aggregate",
    ):
        return PASS
    groups = call.subject
    assert track.view and track.view.remake
    remake, data = track.view.remake, groups.head(0)
    kind = "tally" if call.name in ("size", "count", "value_counts") else "statistic"
    event = run.event(Learning, call, track.rows, kind, twins.columns_of(data))
    summary = replace(call, name="agg", function=groups.agg) if call.name == "transform" else call

    def on(keep: Mask | None) -> Any:
        with run.unwatched():
            return (summary if keep is None else summary.on(remake(keep))).run()

    if run.hidden_from(call, track.rows) is None:
        if run.plan.has_refits:
            twins.learnt(run, call, track, data, on)
        with run.unwatched():
            result = call.run()
    else:
        result = _for_all_groups(
            twins.learnt(run, call, track, data, on), on(None), groups, how or call.name
        )
        if call.name == "transform":
            result = _for_each_row(result, groups)
    if call.name == "transform":
        return run.issue(
            call, result, replace(track, view=None, marks=frozenset([event]), columns={})
        )
    return following.bear(run, call, result)


def _for_all_groups(learnt: Any, every: Any, groups: Any, how: Any) -> Any:
    if not isinstance(learnt, PANDAS) or not learnt.index.is_unique:
        return learnt
    if not groups.as_index:
        keys = list(every.columns[: groups.size().shape[1] - 1])
        indexed = _filled(learnt.set_index(keys), every.set_index(keys).index, how)
        return indexed.reset_index()
    return _filled(learnt, every.index, how)


def _filled(learnt: Any, index: pd.Index, how: Any) -> Any:
    unseen = ~index.isin(learnt.index)
    result = learnt.reindex(index)
    if unseen.any():
        usual = learnt.mean(numeric_only=True) if learnt.ndim == 2 else _usual(learnt)
        result.loc[unseen] = result.loc[unseen].fillna(0 if str(how) in _COUNTS else usual)
    return result


def _usual(values: pd.Series) -> Any:
    return values.mean() if values.dtype.kind in "biuf" else values.mode().iloc[0]


def _for_each_row(by_group: Any, groups: Any) -> Any:
    numbers = groups.ngroup()
    present = (
        by_group[np.asarray(groups.size() > 0)] if len(by_group) > numbers.nunique() else by_group
    )
    ranks = numbers.rank(method="dense") - 1
    return present.reset_index(drop=True).reindex(ranks).set_axis(numbers.index)
