"""The folds of an audit: as close to the script's own division as can be repeated."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold, TimeSeriesSplit

from leakguard.replay.events import Selection, Split
from leakguard.replay.plan import Fold
from leakguard.replay.rows.tracks import Step
from leakguard.replay.rows.values import Ints, digest, is_first, positions_of
from leakguard.replay.script.sites import Place
from leakguard.replay.study.divisions import Division
from leakguard.replay.study.labels import Labels
from leakguard.replay.study.record import Record

MAX_FOLDS = 20
MAX_INNER_FOLDS = 5
TIME_FOLDS = 10
# Above this correlation between neighbouring rows, shuffling them would be a leak of our own.
MAX_SERIAL_CORRELATION = 0.3


@dataclass(frozen=True, eq=False)
class Design:
    """`k` random folds of the `rows`, unless there are `fixed` ones.

    An `inverted` design trains on one fold and scores the others. `splits` and `sides` are the
    operations of the script that have to yield the folds.
    """

    rows: Ints
    k: int
    strata: Ints | None = None
    groups: Ints | None = None
    fixed: tuple[Fold, ...] = ()
    inverted: bool = False
    is_cv: bool = False
    splits: frozenset[Place] = frozenset()
    sides: Mapping[Step, int] = field(default_factory=dict)

    @property
    def identity(self) -> bytes:
        """Equal for designs whose folds are."""
        labels = [each for each in (self.strata, self.groups) if each is not None]
        sizes = np.array([self.k, self.inverted, self.strata is None])
        return digest(self.rows, sizes, *labels, *(fold.test for fold in self.fixed))

    @property
    def can_refold(self) -> bool:
        return bool(self.splits or self.sides)

    def folds(self, repeat: int, seed: int) -> list[Fold]:
        """Without groups, these are the folds of scikit-learn's `Repeated(Stratified)KFold`."""
        if self.fixed:
            return list(self.fixed)
        folds = []
        for number, test in enumerate(self._tests(repeat, seed)):
            held = np.isin(np.arange(len(self.rows)), test)
            lots = number / self.k, (number + 1) / self.k
            if self.inverted:
                held, lots = ~held, (1 / self.k, 1)
            folds.append(Fold(self.rows[~held], self.rows[held], lots=lots, seed=seed + repeat))
        return folds

    def _tests(self, repeat: int, seed: int) -> list[Ints]:
        if self.groups is not None:
            order = np.random.default_rng([seed, repeat]).permutation(self.groups.max() + 1)
            return [np.flatnonzero(order[self.groups] % self.k == each) for each in range(self.k)]
        kind = RepeatedKFold if self.strata is None else RepeatedStratifiedKFold
        splitter = kind(n_splits=self.k, n_repeats=repeat + 1, random_state=seed)
        return [
            test
            for _, test in islice(splitter.split(self.rows, self.strata), repeat * self.k, None)
        ]

    def inner(self, hidden: Ints, seed: int) -> list[Fold]:
        """Folds of the rows that an outer fold leaves."""
        left = ~np.isin(self.rows, hidden)
        rows = self.rows[left]
        if self.fixed:
            share = len(self.fixed[0].test) / len(self.rows)
            cut = int(len(rows) * (1 - min(share, 0.5)))
            return [Fold(rows[:cut], rows[cut:], hidden)]
        strata, groups = (
            None if each is None else _codes(each[left]) for each in (self.strata, self.groups)
        )
        units = len(rows) if groups is None else groups.max() + 1
        k = min(self.k, MAX_FOLDS if self.is_cv else MAX_INNER_FOLDS, units)
        design = replace(self, rows=rows, k=k, strata=strata, groups=groups)
        return [replace(fold, unused=hidden) for fold in design.folds(0, seed)]


def _codes(values: Any) -> Ints:
    return np.asarray(pd.factorize(values, use_na_sentinel=False)[0])


def design_of(record: Record, division: Division, labels: Labels, before: list[Ints]) -> Design:
    """`before` are the rows that went into each resampling on the way to the division."""
    train, test = _first_sides(division)
    divided = division.rows[np.isin(division.rows, np.concatenate([train, test]))]
    ids = np.concatenate([*before, divided])
    rows, share = ids[is_first(ids)], len(test) / (len(train) + len(test))
    design = Design(rows, _fold_count(division.split, share), inverted=share > 0.6)
    if split := division.split:
        design = replace(design, splits=frozenset([split.place]), is_cv=split.is_cv)
        if before or _is_exchangeable(split, division, labels):
            return _like(design, split, labels)
        return replace(design, fixed=_own_folds(split, rows))
    design = replace(design, sides=_twin_sides(record, division.sides))
    spare = np.setdiff1d(division.rows, rows)
    is_random = bool(before) or any(side.random for side in division.sides)
    if division.sides and is_random and not len(spare):
        return design
    rest = rows[~np.isin(rows, test)]
    return replace(design, fixed=(Fold(rest, np.unique(test[test >= 0]), spare),))


def _first_sides(division: Division) -> tuple[Ints, Ints]:
    if division.split:
        return division.split.train_ids[0], division.split.test_ids[0]
    if division.sides:
        return division.sides[0].ids, division.sides[1].ids
    return division.fit.ids, division.scored


def _fold_count(split: Split | None, share: float) -> int:
    if split and split.is_cv and sum(map(len, split.test_ids)) == len(split.ids):
        return min(len(split.test_ids), MAX_FOLDS)
    return int(np.clip(round(1 / (1 - share if share > 0.6 else share)), 2, MAX_FOLDS))


def _like(design: Design, split: Split, labels: Labels) -> Design:
    """Keep the script's stratification and groups."""
    at = positions_of(design.rows, split.ids)
    if split.groups is not None:
        groups = _codes(np.where(at < 0, -1, _codes(split.groups)[at]))
        return replace(design, groups=groups, k=min(design.k, int(groups.max()) + 1))
    if split.strata is None:
        return design
    strata = _codes(split.strata[at] if (at >= 0).all() else labels.classes(design.rows))
    return replace(design, strata=strata) if np.bincount(strata).max() >= design.k else design


def _is_exchangeable(split: Split, division: Division, labels: Labels) -> bool:
    if split.order != "blocked" or split.groups is not None or len(split.test_ids) > MAX_FOLDS:
        return split.order != "fixed"
    sample, ids = division.fit.sample, division.fit.sample_ids
    if sample is None or ids is None or len(sample) < 30:
        return True
    numbers = sample.select_dtypes("number").astype(float).reset_index(drop=True)
    if labels.discrete:
        # Rows that are only sorted by class are still exchangeable within it.
        numbers -= numbers.groupby(labels.classes(ids)).transform("mean")
    return not numbers.corrwith(numbers.shift()).median() > MAX_SERIAL_CORRELATION


def _own_folds(split: Split, rows: Ints) -> tuple[Fold, ...]:
    pairs = zip(split.train_ids, split.test_ids, strict=False)
    return tuple(
        Fold(train, test, np.setdiff1d(split.ids, [*train, *test])) for train, test in pairs
    )


def _twin_sides(record: Record, sides: tuple[Selection, ...]) -> dict[Step, int]:
    """Every selection that does what a side does, as for `X` and again for `y`."""
    return {
        step: number
        for number, side in enumerate(sides)
        for step, each in record.selections.items()
        if np.array_equal(each.ids, side.ids) and np.array_equal(each.from_ids, side.from_ids)
    }


def by_group(design: Design, values: Any) -> Design:
    groups = _codes(values)
    return replace(
        design, groups=groups, strata=None, fixed=(), k=min(design.k, int(groups.max()) + 1)
    )


def by_time(design: Design, values: Any) -> Design:
    """Each fold trains on the past and scores what comes next. Equal times stay together."""
    times = pd.Series(values)
    moments = pd.factorize(
        times if times.dtype.kind in "iufM" else pd.to_datetime(times), sort=True
    )[0]
    folds, in_order = [], np.argsort(moments, kind="stable")
    splitter = TimeSeriesSplit(min(TIME_FOLDS, moments.max()))
    for past, present in splitter.split(np.arange(moments.max() + 1)):
        train, test = (
            design.rows[in_order][np.isin(moments[in_order], each)] for each in (past, present)
        )
        folds.append(Fold(train, test, np.setdiff1d(design.rows, [*train, *test])))
    return replace(design, fixed=tuple(folds), strata=None, groups=None)


def in_parts(design: Design, seed: int) -> Design:
    """A separate test set has no split to move, so its parts take turns to choose and to score."""
    (fold,) = design.fixed
    parts = np.array_split(
        np.random.default_rng(seed).permutation(fold.test),
        MAX_INNER_FOLDS if len(fold.test) >= 100 else 2,
    )
    return replace(design, fixed=tuple(replace(fold, judged=np.sort(part)) for part in parts))


def shuffled(fold: Fold, seed: int) -> Fold:
    """A fold of the same rows and sizes, with no regard to groups or time."""
    rows = np.random.default_rng([seed, fold.seed, len(fold.train), fold.test[0]]).permutation(
        [*fold.train, *fold.test]
    )
    return replace(fold, train=rows[len(fold.test) :], test=rows[: len(fold.test)])
