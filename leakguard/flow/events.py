"""What the interpreter records. An event that shapes a value travels with it, as a mark."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import libcst as cst

from leakguard.flow.columns import Columns
from leakguard.flow.rows import Loop, Rows, Source, Step
from leakguard.source.document import Cell

if TYPE_CHECKING:
    from leakguard.flow.values import Estimator


@dataclass(frozen=True, eq=False, slots=True)
class Unit:
    """A top-level statement of a parsed cell."""

    path: Path
    cell: Cell
    tree: cst.Module
    statement: cst.CSTNode


class Site(NamedTuple):
    unit: Unit
    node: cst.CSTNode


@dataclass(eq=False, slots=True)
class Event:
    """`order` grows with each event, as the program runs."""

    site: Site
    order: int = field(default_factory=count().__next__, init=False)


Marks = frozenset[Event]
NO_MARKS: Marks = frozenset()
E = TypeVar("E", bound=Event)


def among(marks: Marks, kind: type[E]) -> list[E]:
    """The marks of one kind, oldest first."""
    found = [mark for mark in marks if isinstance(mark, kind)]
    return sorted(found, key=lambda mark: mark.order) if len(found) > 1 else found


def only(marks: Marks, *kinds: type[Event]) -> Marks:
    return frozenset([mark for mark in marks if isinstance(mark, kinds)]) if marks else marks


def without(marks: Marks, *kinds: type[Event]) -> Marks:
    return frozenset([mark for mark in marks if not isinstance(mark, kinds)]) if marks else marks


class Learner(Enum):
    TRANSFORMER = auto()
    STATISTIC = auto()
    ENCODER = auto()


@dataclass(eq=False, slots=True)
class Learn(Event):
    """State learnt from several rows. `columns` are those that it read, where known."""

    learner: Learner
    name: str
    rows: Rows
    columns: frozenset[str] = frozenset()
    saw_labels: bool = False
    per_group: bool = False
    picks_columns: bool = False
    pending: bool = False


@dataclass(eq=False, slots=True)
class Window(Event):
    """A value made from neighbouring rows."""

    name: str
    looks_ahead: bool = False


@dataclass(eq=False, slots=True)
class Augment(Event):
    """An altered version of a row. `on_read` means that it is altered whenever it is read."""

    name: str
    on_read: bool = False


@dataclass(eq=False, slots=True)
class Fit(Event):
    """A model's training. `carried` holds the keys of the folds that it kept training across."""

    rows: Rows
    features: Columns
    label: Columns
    label_marks: Marks = NO_MARKS
    same_table: bool = False
    carried: frozenset[int] = frozenset()


@dataclass(eq=False, slots=True)
class Predict(Event):
    """A model's output. `marks` holds all that shaped the model, and `inputs` what it was given."""

    model: Estimator
    rows: Rows
    fits: tuple[Fit, ...]
    marks: Marks
    inputs: Marks


class Scoring(Enum):
    SCORE = auto()  # the code computes it
    CROSS_VALIDATION = auto()
    SEARCH = auto()  # a search computes it for each candidate
    LOG = auto()  # a library logs it while it trains
    TRAINING = auto()  # it is a loss that trains the model


@dataclass(eq=False, slots=True)
class Evaluate(Event):
    """A score. `is_sweep` means that it holds the scores of many candidates at once.

    `caller` is the call that led here from the file being checked, if this is another file.
    """

    scoring: Scoring
    prediction: Predict
    rows: Rows
    marks: Marks
    loops: tuple[Loop, ...]
    caller: Site | None
    is_sweep: bool = False


class Chooser(Enum):
    SEARCH = auto()
    COMPARISON = auto()
    STOPPING = auto()


@dataclass(eq=False, slots=True)
class Choose(Event):
    """A choice made by comparing scores, inside the given loops."""

    chooser: Chooser
    name: str
    scores: tuple[Evaluate, ...]
    loops: tuple[Loop, ...]


@dataclass(eq=False, slots=True)
class Show(Event):
    """A value that is printed, logged or handed back. `conditions` are the marks it depends on."""

    marks: Marks
    loops: tuple[Loop, ...]
    conditions: Marks
    is_returned: bool = False


@dataclass(eq=False, slots=True)
class Group(Event):
    """Rows grouped by some columns."""

    rows: Rows
    columns: frozenset[str]


@dataclass(frozen=True)
class Trace:
    """The events of one run, and what the code's names say of its sources and steps.

    It `hands_on_winner` if an unseen caller gets a model, or settings that were chosen.
    """

    events: list[Event]
    names: dict[Source | Step, str]
    hands_on_winner: bool = True

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]

    def purposes(self, rows: Rows) -> set[str]:
        return rows.purposes(self.names)
