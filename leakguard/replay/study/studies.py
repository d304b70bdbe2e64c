"""Claims that share their rows, folds and suspects are served by the same replays."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from leakguard.replay.events import Choice, Fit, Learning, Sampling, Search, Selection, Split
from leakguard.replay.plan import Fold, Plan
from leakguard.replay.rows.tracks import Step
from leakguard.replay.rows.values import Ints, digest, positions_of
from leakguard.replay.script.sites import Key, Node, Place
from leakguard.replay.study import designs
from leakguard.replay.study.claims import Claim, Claims
from leakguard.replay.study.designs import Design
from leakguard.replay.study.labels import Labels, labels_of
from leakguard.replay.study.obstacles import Obstacle, obstacles, unfollowed
from leakguard.replay.study.record import Record
from leakguard.replay.study.suspects import Inquiry, Suspect

Corrected = frozenset[Suspect]


@dataclass(eq=False)
class Study:
    """`constant` suspects are masked in leaky and honest runs alike.

    They only shape the label, or changed nothing on the fold where they were tried.
    """

    found: Claims
    claims: list[Claim]
    design: Design
    labels: Labels
    suspects: tuple[Suspect, ...]
    constant: Corrected = frozenset()
    sliced: bool = True
    causes: dict[Claim, set[Suspect]] = field(default_factory=dict)

    @property
    def record(self) -> Record:
        return self.found.record

    @cached_property
    def nodes(self) -> frozenset[Node]:
        return frozenset().union(*(claim.nodes for claim in self.claims))

    @cached_property
    def searches(self) -> list[Search]:
        found = {each: None for claim in self.claims for each in self.found.searches(claim)}
        return sorted(found, key=lambda each: each.time)

    @cached_property
    def lineage(self) -> frozenset[Step]:
        """The selections that the fitted and the scored rows went through."""
        scores = [score for claim in self.claims for score in claim.candidates]
        predictions = [each for score in scores for each in score.predictions]
        paths = [each.path for each in scores] + [each.path for each in predictions]
        paths += [each.path for each in self.record.among(Fit, self.nodes)]
        return frozenset(step for path in paths for step in path)

    def reach(self, claims: list[Claim]) -> Plan:
        """The plan that runs just enough of the script for these claims, and changes nothing."""
        is_open = any(claim.contest and claim.contest.adaptive for claim in claims)
        targets = frozenset().union(*(claim.targets for claim in claims))
        nodes = frozenset().union(*(claim.nodes for claim in claims))
        return Plan(
            skipped=self.record.dependence.spare(nodes) if self.sliced else frozenset(),
            targets=frozenset() if is_open else targets,
            tolerated=tuple(self.record.run.outcome.errors),
        )

    @cached_property
    def _base(self) -> Plan:
        is_resampled = any(each.code.startswith("LG3") for each in self.suspects)
        shares = {}
        if is_resampled and self.labels.discrete:
            counts = self.labels.by_id.reindex(self.design.rows).value_counts(normalize=True)
            shares = counts.to_dict()
        is_single = len(self.design.fixed) == 1
        is_ordered = is_single and self.design.can_refold
        block = round(len(self.design.fixed[0].test) ** (1 / 3)) if is_ordered else 1
        return replace(
            self.reach(self.claims),
            steady=self._steady(),
            splits=self.design.splits | self._rival_splits(),
            sides=self.design.sides,
            shares=shares,
            label_names=frozenset(self.labels.names),
            bootstrap=(self.record.options.seed, block) if is_single else None,
        )

    def _rival_splits(self) -> frozenset[Place]:
        """The splits of the candidates in a contest on these very rows, which get the same fold."""
        own = self.claims[0].division
        scores = (score for each in self.suspects if each.contest for score in each.contest.scores)
        rivals = filter(None, map(self.found.divisions.get, scores))
        return frozenset(
            each.split.place
            for each in rivals
            if each.split and own and np.array_equal(each.rows, own.rows)
        )

    def _steady(self) -> frozenset[Key]:
        """Slow calls that nothing fold-dependent comes before."""
        kinds = Learning | Sampling | Split | Fit | Choice
        varying = {each.node for each in self.record.journal.events if isinstance(each, kinds)}
        varying |= {
            each.node for each in self.record.journal.all(Selection) if each.kind != "filter"
        }
        slow, needed_by = self.record.journal.slow, self.record.dependence.needed_by
        return frozenset(key for key, node in slow.items() if needed_by([node]).isdisjoint(varying))

    def folds(self, repeat: int, corrected: Corrected) -> list[Fold]:
        folds = self.design.folds(repeat, self.record.options.seed)
        if any(each.kind == "folds" for each in set(self.suspects) - corrected):
            return [designs.shuffled(fold, self.record.options.seed) for fold in folds]
        return folds

    def plan(self, fold: Fold, corrected: Corrected) -> Plan:
        fixed = corrected | self.constant
        return replace(
            self._base,
            folds=(fold,),
            hidden=np.concatenate([fold.test, fold.unused]),
            deal=any(each.code in ("LG301", "LG302") for each in set(self.suspects) - corrected),
            masked=frozenset().union(*(each.places for each in fixed if each.kind != "stopping")),
            stopped_inside=frozenset().union(
                *(each.places for each in fixed if each.kind == "stopping")
            ),
            has_refits=any(each.code == "LG104" for each in fixed),
            blanks=tuple(each.blank for each in fixed if each.blank),
        )


class Planner:
    """Sorts claims into studies, and sets aside those that cannot have one."""

    def __init__(self, found: Claims) -> None:
        self.found, self.record = found, found.record
        self.stopped: dict[Claim, Obstacle] = {}

        self._labels: dict[Hashable, Labels] = {}

    def studies(self, claims: list[Claim], sliced: bool = True) -> list[Study]:
        alike: dict[Hashable, list[Study]] = defaultdict(list)
        for claim in claims:
            if study := self._study(claim):
                alike[_kinship(study, claim)].append(study)
        return [replace(_merged(studies), sliced=sliced) for studies in alike.values()]

    def labels(self, claim: Claim) -> Labels:
        assert claim.division
        fit = claim.division.fit
        same = fit.label_digest, digest(fit.ids, claim.division.scored)
        if same not in self._labels:
            self._labels[same] = labels_of(self.record, claim)
        return self._labels[same]

    def _study(self, claim: Claim) -> Study | None:
        if obstacle := unfollowed(claim):
            self.stopped[claim] = obstacle
            return None
        labels = self.labels(claim)
        inquiry = Inquiry(self.found, claim, labels)
        design = designs.design_of(
            self.record, inquiry.division, labels, inquiry.resampling.rows_before()
        )
        study = Study(self.found, [claim], design, labels, inquiry.suspects())
        if not design.can_refold and any(each.contest for each in study.suspects):
            study.design = designs.in_parts(design, self.record.options.seed)
        obstacle = self._regroup(study, claim) or next(
            obstacles(self.record, claim, study.design, labels, study.suspects), None
        )

        if obstacle:
            self.stopped[claim] = obstacle
        return None if obstacle else study

    def _regroup(self, study: Study, claim: Claim) -> Obstacle | None:
        """Apply `--groups` or `--time`: the honest folds respect the column, the leaky ones not."""
        options = self.record.options
        if (name := options.groups or options.time) is None:
            return None
        ids, values = self.record.column(name) or (np.arange(0), np.arange(0))
        at: Ints = positions_of(study.design.rows, ids)
        if (at < 0).any():
            return Obstacle("refused", f"the rows behind this score have no column {name!r}")
        if not study.design.can_refold or study.design.fixed or study.design.groups is not None:
            return None  # The script's own division is no random one, and stays.
        try:
            study.design = (designs.by_group if options.groups else designs.by_time)(
                study.design, values[at]
            )
        except ValueError as error:
            return Obstacle("refused", f"the column {name!r} gives no folds: {error}")
        assert claim.division
        split = claim.division.split or claim.division.sides[0]
        study.suspects += (Suspect("folds", "LG603" if options.groups else "LG601", split.span),)
        return None


def _kinship(study: Study, claim: Claim) -> Hashable:
    """Equal for claims that the same replays can serve."""
    assert claim.division
    own_search = claim.score.key if claim.score.is_search else None
    rows = study.design.identity, claim.division.scored_part
    return rows, study.suspects, claim.contest, own_search


def _merged(studies: list[Study]) -> Study:
    first = studies[0]
    splits = frozenset().union(*(each.design.splits for each in studies))
    sides = {step: side for each in studies for step, side in each.design.sides.items()}
    claims = [claim for each in studies for claim in each.claims]
    return replace(first, claims=claims, design=replace(first.design, splits=splits, sides=sides))
