"""Changes held-out rows beyond recognition, to show that nothing learnt from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from leakguard.replay.rows.tracks import Step
from leakguard.replay.rows.values import SPARSE, Ints, Mask, as_table, interleave, take

FEW_VALUES = 20


@dataclass(frozen=True)
class Poison:
    """Which rows to change, with the training rows as `donors` of valid values.

    With `columns`, only that column of those values changes; without, every source does. A
    `gentle` poison redraws numbers too, for code that cannot take any outside their range.
    """

    victims: Ints
    donors: Ints
    columns: Mapping[Step, int] | None = None
    gentle: bool = False

    def apply(self, step: Step, value: Any, ids: Ints, is_source: bool) -> Any:
        if not (is_source if self.columns is None else step in self.columns):
            return value
        victims, donors = np.isin(ids, self.victims), np.isin(ids, self.donors)
        if not victims.any() or isinstance(value, pd.Index):
            return value
        if isinstance(value, SPARSE):
            return interleave(take(value, ~victims), take(value, victims) * 3, victims)
        column = None if self.columns is None else self.columns[step]
        if isinstance(value, pd.DataFrame):
            changed = value.copy()
            for number in range(value.shape[1]) if column is None else [column]:
                changed.isetitem(number, self._column(value.iloc[:, number], victims, donors))
            return changed
        if isinstance(value, np.ndarray):
            return self._array(value, column, victims, donors)
        if isinstance(value, list):
            return self._column(pd.Series(value, dtype=object), victims, donors).tolist()
        changed = self._column(pd.Series(value), victims, donors)
        return changed if isinstance(value, pd.Series) else changed.array

    def _array(self, array: NDArray[Any], column: int | None, victims: Mask, donors: Mask) -> Any:
        table = array.reshape(len(array), -1).copy()
        numbers = np.arange(table.shape[1]) if column is None else np.array([column])
        if not self.gentle and table.dtype.kind == "f":
            # Wide arrays are shifted at once. Sorting counts the values of every column.
            varied = (np.diff(np.sort(table, axis=0), axis=0) > 0).sum(axis=0) > FEW_VALUES
            block = np.ix_(victims, numbers[varied[numbers]])
            table[block] = _shifted(table[block], np.nanstd(table, axis=0)[block[1][0]])
            numbers = numbers[~varied[numbers]]
        for number in numbers:
            table[:, number] = self._column(as_table(table[:, number])[0], victims, donors)
        return np.array(table.reshape(array.shape), order="F" if np.isfortran(array) else "C")

    def _column(self, column: pd.Series, victims: Mask, donors: Mask) -> pd.Series:
        if column.dtype.kind in "mM":
            return column
        try:
            codes, distinct = pd.factorize(column)
        except TypeError:
            codes, distinct = pd.factorize(column.map(repr))
        kind = column.dtype.kind
        has_room = kind == "f" or (kind in "iu" and column.dtype.itemsize >= 4)
        if has_room and not self.gentle and len(distinct) > FEW_VALUES:
            shifted = _shifted(column.astype(float), column.std())
            rounded = shifted if kind == "f" else shifted.round()
            return column.mask(victims, rounded.astype(column.dtype))
        return column.take(_redrawn(codes, victims, donors)).set_axis(column.index)


def _shifted(numbers: Any, spread: Any) -> Any:
    return numbers * 1.5 + 2 * spread


def _redrawn(codes: Ints, victims: Mask, donors: Mask) -> Ints:
    """For each row, the row to take its value from.

    Gaps stay, and so do the set of values and their order of appearance, which encoders keep.
    """
    source = np.arange(len(codes))
    kept = source[(victims | donors) & (codes >= 0)]
    pool = source[donors & (codes >= 0)] if donors.any() else kept
    firsts = kept[np.unique(codes[kept], return_index=True)[1]]
    movable = np.setdiff1d(kept[victims[kept] & np.isin(codes[kept], codes[pool])], firsts)
    # One row of each value, so that rare values become as likely as common ones.
    pool = pool[np.unique(codes[pool], return_index=True)[1]]
    pool = pool[np.argsort(pool)]
    if len(pool) and len(movable):
        # Only values that have appeared by then, unless a sorted table leaves no choice.
        known = np.searchsorted(pool, movable)
        known = np.where(known < 2, len(pool), known)
        draws = np.random.default_rng(0).integers(known)
        draws = np.where(codes[pool[draws]] == codes[movable], (draws + 1) % known, draws)
        source[movable] = pool[draws]
    return source
