"""Takes a column from the features by making it constant, so that every shape stays as it is."""

from typing import Any

import numpy as np
import pandas as pd

from leakguard.replay.calls import Call
from leakguard.replay.rows.matching import matching_columns
from leakguard.replay.rows.values import Ints, as_table, positions_of
from leakguard.replay.run import Run
from leakguard.replay.steps.estimators import features_and_labels


def columns_to_blank(run: Run, X: Any, ids: Ints, with_label: bool = True) -> tuple[int, ...]:
    if not run.plan.blanks or not isinstance(X, pd.DataFrame | np.ndarray) or X.ndim != 2:
        return ()
    table, found = as_table(X), set()
    for blank in run.plan.blanks:
        if blank.is_label and not with_label:
            continue
        at = positions_of(ids, blank.ids)
        columns = set(matching_columns(table[at >= 0], blank.values[at[at >= 0]]))
        if blank.name is not None:
            dummies = {f"{blank.name}_{value}" for value in pd.unique(blank.values)[:10_000]}
            columns |= {i for i, name in enumerate(table) if str(name) in {blank.name, *dummies}}
        if columns:
            run.outcome.blanked.add(blank.name)
        found |= columns
    return tuple(sorted(found))


def blanked(run: Run, X: Any, columns: tuple[int, ...]) -> Any:
    if not columns:
        return X
    result = X.copy()
    for column in columns:
        if isinstance(X, pd.DataFrame):
            is_number = X.dtypes.iloc[column].kind in "biuf"
            result.isetitem(column, np.full(len(X), 0 if is_number else "blank"))
        else:
            result[:, column] = 0
    if track := run.tracks.of(X):
        run.tracks.set(result, track)
    return result


def before_transformer(run: Run, call: Call) -> Call:
    """Blank a column before it is mixed with others. The label may only be passing through."""
    X = features_and_labels(call)[0]
    if not run.plan.blanks or (track := run.tracks.rowed(X)) is None:
        return call
    return call.swapped(X, blanked(run, X, columns_to_blank(run, X, track.rows, with_label=False)))
