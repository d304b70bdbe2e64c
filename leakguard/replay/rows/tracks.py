"""What is known about a value: which rows it holds, how they came, and what shaped it."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from leakguard.replay.identity import IdentityMap
from leakguard.replay.rows.values import Ints, Mask, length
from leakguard.replay.script.sites import Key

# A selection of rows, and which of its parts.
Step = tuple[Key, int]
Marks = frozenset[Any]

MADE_UP = -1
MIN_ROWS = 8
NO_MARKS: Marks = frozenset()


@dataclass(frozen=True, slots=True)
class View:
    """An accessor such as `df.str` or `df.groupby(...)`, which stands for its frame's rows.

    `remake` builds the same thing from fewer rows.
    """

    frame: Any
    remake: Callable[[Mask], Any] | None = None


@dataclass(frozen=True, slots=True)
class Track:
    """Where a value came from.

    `ids` has one identity a row, and is None for a value without rows. `age` orders sources, the
    oldest being the most trusted. `path` lists the selections that the rows went through, and
    `random` says that their order, or the value itself, was drawn. `marks` are the predictions,
    scores and statistics that it was computed from; a frame keeps them by column. A buffer of
    out-of-fold predictions is `filled` only in part. `side` is set on a splitter's indices.
    """

    ids: Ints | None = None
    age: int = 0
    path: tuple[Step, ...] = ()
    random: bool = False
    marks: Marks = NO_MARKS
    columns: Mapping[Hashable, Marks] = field(default_factory=dict)
    filled: Mask | None = None
    side: Step | None = None
    view: View | None = None

    @property
    def rows(self) -> Ints:
        assert self.ids is not None
        return self.ids

    @property
    def all_marks(self) -> Marks:
        return self.marks.union(*self.columns.values())

    def at(self, positions: Ints, *steps: Step, random: bool = False) -> "Track":
        """The track of some of the rows. A position of -1 is a row from nowhere."""
        ids = np.where(positions < 0, MADE_UP, self.rows[positions])
        filled = None if self.filled is None else self.filled[positions]
        path, random = (*self.path, *steps), self.random or random
        return Track(ids, self.age, path, random, self.marks, self.columns, filled)


def joined(paths: Iterable[tuple[Step, ...]]) -> tuple[Step, ...]:
    return tuple(dict.fromkeys(step for path in paths for step in path))


def oldest(tracks: Sequence[Track]) -> Track:
    return min(tracks, key=lambda track: track.age)


class Tracker:
    """Holds the tracks of one run, and gives identities to rows that come from nowhere.

    `X` and `y` are often born apart. The first run finds which sources are the same rows, from
    their use side by side. Later runs are handed the outcome as `known`.
    """

    def __init__(self, known: Mapping[Step, Ints] | None = None) -> None:
        self.table: IdentityMap[Track] = IdentityMap()
        self.births: dict[Step, Ints] = {}
        self._known = known
        self._walked: dict[int, Track] = {}
        self._starts = [0]
        self._same = np.arange(0)
        self._aligned: IdentityMap[bool] = IdentityMap()

    def of(self, value: Any) -> Track | None:
        track = self.table.get(value)
        if track and track.ids is not None and length(value) not in (None, len(track.ids)):
            return Track(marks=track.all_marks)
        return track

    def rowed(self, value: Any) -> Track | None:
        """The value's track, if it has rows."""
        track = self.of(value)
        return track if track and track.ids is not None else None

    def set(self, value: Any, track: Track) -> None:
        # Python shares one object between all small integers, and all equal short strings.
        if value is not None and not isinstance(value, int | str | bytes | np.bool_ | type):
            self.table.set(value, track)

    def mark(self, value: Any, marks: Marks) -> None:
        if marks:
            track = self.of(value) or Track()
            self.set(value, replace(track, marks=track.marks | marks))

    def walk(self, track: Track) -> None:
        """Note rows that are handled one by one: a list of their length is probably theirs."""
        self._walked[len(track.rows)] = replace(
            track, marks=track.all_marks, columns={}, view=None, side=None
        )

    def walked(self, count: int) -> Track | None:
        return self._walked.get(count)

    def bear(self, key: Step, count: int, random: bool = False) -> Track:
        if self._known is None:
            start = self._starts[-1]
            self._starts.append(start + count)
            self.births[key] = np.arange(start, start + count)
        ids = (self.births if self._known is None else self._known).get(key)
        if ids is None or len(ids) != count:
            ids = np.full(count, MADE_UP)
        self.births[key] = ids
        age = len(self.births) if ids[0] != MADE_UP else 2**62
        return Track(ids, age, random=random)

    def align(self, tracks: Sequence[Track]) -> None:
        """Note that these values, of one length, describe the same rows."""
        if self._known is not None:
            return
        first = oldest(tracks).rows
        for track in tracks:
            if track.ids is not first and not np.array_equal(track.rows, first):
                self._aligned.set(first, True)
                self._aligned.set(track.rows, True)
                one, other = self.canonical(first), self.canonical(track.rows)
                older, younger = np.minimum(one, other), np.maximum(one, other)
                sources = np.searchsorted(self._starts, [older, younger], side="right")
                apart = (sources[0] != sources[1]) & (older >= 0)
                self._same[younger[apart]] = older[apart]

    def was_aligned(self, track: Track) -> bool:
        """Whether these rows stood side by side with those of another source."""
        return bool(self._aligned.get(track.rows))

    def canonical(self, ids: Ints) -> Ints:
        """The identities that these rows have once all sources are matched."""
        if self._known is not None:
            return ids
        if len(self._same) < self.size:
            self._same = np.concatenate([self._same, np.arange(len(self._same), 2 * self.size)])
        while not np.array_equal(older := np.where(ids < 0, ids, self._same[ids]), ids):
            ids = older
        return ids

    @property
    def size(self) -> int:
        return self._starts[-1]
