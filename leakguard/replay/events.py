"""What the first run notes down. Every field named `ids` or `*_ids` holds row identities."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal, TypeVar

import pandas as pd

from leakguard.audits import Remark
from leakguard.findings import Span
from leakguard.replay.rows.tracks import Marks, Step
from leakguard.replay.rows.values import Hashes, Ints
from leakguard.replay.script.sites import Key, Node, Place, place_of

# One call can report several metrics.
ScoreId = tuple[Key, str]
_clock = count()


@dataclass(eq=False)
class Event:
    key: Key
    node: Node
    span: Span
    time: int = field(default_factory=_clock.__next__, kw_only=True)

    @property
    def place(self) -> Place:
        return place_of(self.key)

    def renumber(self, canonical: Callable[[Ints], Ints]) -> None:
        for name, ids in vars(self).items():
            if name.endswith("ids") and ids is not None:
                renumbered = list(map(canonical, ids)) if isinstance(ids, list) else canonical(ids)
                setattr(self, name, renumbered)


@dataclass(eq=False)
class Value(Event):
    """Rows as they came from a source, or one column on its way to being the label."""

    part: int
    ids: Ints
    data: Any
    is_source: bool
    is_loaded: bool = False
    is_drawn: bool = False


@dataclass(eq=False)
class Learning(Event):
    """Something was learnt from rows. A `tally` or a `fill` is innocent until a seal breaks."""

    ids: Ints
    kind: Literal["transformer", "label-transformer", "encoder", "statistic", "tally", "fill"]
    columns: tuple[Hashable, ...] = ()


@dataclass(eq=False)
class Lookup(Event):
    """Columns of a frame were read, or grouped by."""

    columns: tuple[str, ...]


@dataclass(eq=False)
class Edit(Event):
    """Values of a frame were replaced, in these columns if they are known."""

    columns: tuple[str, ...]


@dataclass(eq=False)
class Sampling(Event):
    ids: Ints


@dataclass(eq=False)
class Selection(Event):
    """Rows were picked or stacked. `marks` are those of the mask or the indices."""

    part: int
    from_ids: Ints
    ids: Ints
    kind: Literal["filter", "pick", "stack"]
    random: bool
    marks: Marks


@dataclass(eq=False)
class Split(Event):
    """A library divided rows, into one pair of parts or into folds.

    `shuffled` folds were dealt at random, `blocked` ones were not but could have been, and
    `fixed` ones have to stay as they are.
    """

    ids: Ints
    train_ids: list[Ints]
    test_ids: list[Ints]
    order: Literal["shuffled", "blocked", "fixed"]
    is_cv: bool
    strata: Any = None
    groups: Any = None
    in_fold_loop: bool = False


@dataclass(eq=False)
class Fit(Event):
    """A model was fitted. It `watched` rows to stop early. `sample` is some of its features."""

    ids: Ints
    path: tuple[Step, ...]
    model: str
    digest: bytes = b""
    label_digest: bytes = b""
    settings: tuple[tuple[str, str], ...] = ()
    labels: Any = None
    watched_ids: Ints | None = None
    sample: pd.DataFrame | None = None
    sample_ids: Ints | None = None
    blanked: tuple[int, ...] = ()
    winner: str | None = None


@dataclass(eq=False)
class Prediction(Event):
    fit: Fit | None
    ids: Ints
    path: tuple[Step, ...]
    inputs: Hashes | None


@dataclass(eq=False)
class Search(Event):
    """A search ran. `splitter` is None where its folds cannot be made again on fewer rows."""

    ids: Ints
    test_ids: list[Ints]
    splitter: Any
    labels: Any
    groups: Any


@dataclass(eq=False)
class Score(Event):
    """A metric was computed: once, or once a pass in a loop over folds.

    An `implied` score is part of a table or curve, and a `latent` one counts only if it is shown.
    """

    metric: str
    greater_is_better: bool
    values: list[float]
    returned: Any
    ids: Ints | None
    path: tuple[Step, ...]
    predictions: list[Prediction]
    labels: Any = None
    implied: bool = False
    latent: bool = False
    is_curve: bool = False
    is_search: bool = False
    shown: bool = False
    roots: list[float] = field(default_factory=list)

    @property
    def id(self) -> ScoreId:
        return self.key, self.metric

    @property
    def value(self) -> float:
        return sum(self.values) / len(self.values)


@dataclass(eq=False)
class Choice(Event):
    """The code compared scores. It `ranks` them against each other, or else against a bar."""

    scores: dict[Score, None]
    ranks: bool
    adaptive: bool = False


E = TypeVar("E", bound=Event)


@dataclass
class Journal:
    events: list[Event] = field(default_factory=list)
    prints: set[Node] = field(default_factory=set)
    plots: set[Node] = field(default_factory=set)
    slow: dict[Key, Node] = field(default_factory=dict)
    suppressed: dict[Node, Remark] = field(default_factory=dict)
    choices: dict[Place, Choice] = field(default_factory=dict)
    scores: dict[ScoreId, Score] = field(default_factory=dict)
    kept_cells: int = 0

    def all(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]
