"""The steps before a score that saw its rows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.stats import chi2_contingency

from leakguard.findings import Finding, Span
from leakguard.replay.events import Edit, Event, Fit, Learning, Lookup, Sampling, Selection, Value
from leakguard.replay.plan import Blank
from leakguard.replay.rows.matching import matching_columns
from leakguard.replay.rows.values import Ints, is_first
from leakguard.replay.script.sites import Place
from leakguard.replay.study.claims import Claim, Claims, Contest, spoils
from leakguard.replay.study.divisions import Division
from leakguard.replay.study.labels import Labels
from leakguard.replay.study.record import overlap, touches

Kind = Literal[
    "learning", "blinding", "resampling", "fit", "stopping", "search", "choice", "column", "folds"
]


@dataclass(frozen=True)
class Suspect:
    """One line that may have leaked, and what corrects it.

    One `in_reserve` is corrected only if the seal breaks without it.
    """

    kind: Kind
    code: str
    span: Span
    places: frozenset[Place] = frozenset()
    contest: Contest | None = None
    blank: Blank | None = field(default=None, compare=False)
    name: str | None = None
    in_reserve: bool = False


class Inquiry:
    """Looks through the events that one claim depends on."""

    def __init__(self, claims: Claims, claim: Claim, labels: Labels) -> None:
        assert claim.division
        self.claims, self.record, self.claim, self.labels = claims, claims.record, claim, labels
        self.division: Division = claim.division

    def suspects(self) -> tuple[Suspect, ...]:
        found = (
            self._learners(),
            self._fills_by_class(),
            self._resampling(),
            self._fits(),
            self._selection(),
            self._columns(),
        )
        return tuple(suspect for each in found for suspect in each)

    def _saw_scored(self, ids: Ints | None) -> bool:
        return ids is not None and overlap(self.division.scored, ids) > 0

    def _learners(self) -> Iterator[Suspect]:
        lines: dict[tuple[int, bool], list[Learning]] = defaultdict(list)
        for event in self.record.among(Learning, self.claim.nodes, self.claim.time):
            if event.kind != "encoder" and self._saw_scored(event.ids):
                lines[event.node[1], event.kind in ("tally", "fill")].append(event)
        for (_, is_reserve), events in lines.items():
            code = self._code_of(events)
            yield Suspect("learning", code, events[0].span, _places(events), in_reserve=is_reserve)
        for aside in self._samplers(on_path=False):
            if self._saw_scored(aside.ids):
                yield Suspect("learning", "LG301", aside.span, _places([aside]))
        for trim in self.label_filters():
            yield Suspect("resampling", "LG103", trim.span, _places([trim]))

    @cached_property
    def _peeks(self) -> list[Lookup]:
        """Where a statement looks at the classes while it changes a feature."""
        names, nodes = self.labels.names, self.claim.nodes
        edits = list(self.record.among(Edit, nodes, self.claim.time))
        editing = {each.node for each in edits}
        editing -= {each.node for each in edits if not names.isdisjoint(each.columns)}
        lookups = self.record.among(Lookup, frozenset(editing))
        return [
            each for each in lookups if self.labels.discrete and names.intersection(each.columns)
        ]

    def _is_fill_by_class(self, finding: Finding) -> bool:
        spans = [finding.span, *(each.span for each in finding.related)]
        return any(touches(span, each.span) for span in spans for each in self._peeks)

    def _fills_by_class(self) -> Iterator[Suspect]:
        if peeks := self._peeks:
            learners = self.record.among(Learning, frozenset(each.node for each in peeks))
            places = _places([*peeks, *learners])
            found = filter(self._is_fill_by_class, self.record.job.findings)
            code = (
                "LG502"
                if any(each.code == "LG502" and not self.labels.excuse(each) for each in found)
                else "LG103"
            )
            yield Suspect("blinding", code, peeks[0].span, places, in_reserve=True)

    def _code_of(self, events: list[Learning]) -> str:
        trained, scored = self.division.fit.ids, self.division.scored
        if not any(overlap(trained, each.ids) and overlap(each.ids, scored) < 1 for each in events):
            return "LG104"
        kinds = {each.kind for each in events}
        if "label-transformer" in kinds:
            return "LG103"
        return "LG101" if "transformer" in kinds else "LG102"

    def _selections(self) -> Iterator[Selection]:
        steps = dict.fromkeys((*self.division.fit.path, *self.division.path))
        found = (self.record.selections.get(step) for step in steps)
        return (each for each in found if each and each not in self.division.sides)

    def label_filters(self) -> list[Selection]:
        """Filters that drop the label's outliers, by limits learnt from the label."""

        def on_label(event: Selection) -> bool:
            learnt = (mark for mark in event.marks if isinstance(mark, Learning))
            return any(not self.labels.names.isdisjoint(each.columns) for each in learnt)

        trims = (each for each in self._selections() if len(each.ids) > 0.5 * len(each.from_ids))
        return [
            each
            for each in trims
            if not self.labels.discrete and on_label(each) and self._saw_scored(each.from_ids)
        ]

    def _samplers(self, on_path: bool) -> list[Sampling]:
        """Those whose rows reach the model or the score, or else those whose rows do not."""
        path = {*self.division.fit.path, *self.division.path}
        found = self.record.among(Sampling, self.claim.nodes, self.claim.time)
        return [each for each in found if ((each.key, 0) in path) == on_path]

    def resamplings(self) -> list[Sampling | Selection]:
        events: list[Sampling | Selection] = [
            *self._samplers(on_path=True),
            *filter(self._resamples, self._selections()),
        ]
        scored = self.division.scored
        # Made-up rows have no identity, so a side of nothing else is known by its table.
        rows = scored if (scored >= 0).any() else self.division.rows
        return sorted(
            (each for each in events if overlap(rows, _given(each))), key=lambda each: each.time
        )

    def _resamples(self, event: Selection) -> bool:
        copies, copies_before = (
            (~is_first(ids) & (ids >= 0)).sum() for ids in (event.ids, event.from_ids)
        )
        if copies > copies_before:
            return True
        is_before = (
            event.time < self.division.time and overlap(self.division.fit.ids, event.from_ids) > 0
        )
        is_after = overlap(event.from_ids, self.division.fit.ids) == 0
        if (
            event.kind != "pick"
            or not self.labels.discrete
            or len(event.ids) == len(event.from_ids)
        ):
            return False
        return (is_after or (is_before and self._is_shared(event))) and self._unbalances(event)

    def _is_shared(self, event: Selection) -> bool:
        step = event.key, event.part
        return step in self.division.fit.path and step in self.division.path

    def _unbalances(self, event: Selection) -> bool:
        """Whether a pick thins one class and not the others."""
        classes = self.labels.classes(event.from_ids)
        kept = np.isin(event.from_ids, event.ids)[classes >= 0]
        classes = classes[classes >= 0]
        if not len(classes) or not classes.any():
            return len(classes) > 0
        counts = np.array([np.bincount(classes, kept), np.bincount(classes, ~kept)])
        rates = counts[0] / counts.sum(axis=0)
        if not event.random or not counts[1].any() or rates.min() == 0:
            return False
        return bool(rates.max() > 1.25 * rates.min() and chi2_contingency(counts).pvalue < 1e-4)

    def _resampling(self) -> Iterator[Suspect]:
        """All resampling is one suspect: `X` and `y` are often copied apart, and must agree."""
        if events := self.resamplings():
            split = self.division.split
            before = events[0].time < self.division.time
            code = "LG303" if not before else "LG302" if split and split.is_cv else "LG301"
            yield Suspect("resampling", code, events[0].span, _places(events))

    def rows_before_resampling(self) -> list[Ints]:
        events = sorted([*self.resamplings(), *self.label_filters()], key=lambda each: each.time)
        return [_given(each) for each in events if each.time < self.division.time]

    def _fits(self) -> Iterator[Suspect]:
        own, searches = self.division.fit, {each.key for each in self.claims.searches(self.claim)}
        fits = {
            each.place: each for each in self.record.among(Fit, self.claim.nodes, self.claim.time)
        }
        for fit in (fits | {own.place: own}).values():
            if self._saw_scored(fit.watched_ids):
                yield Suspect("stopping", "LG204", fit.span, _places([fit]))
            if fit.key in searches or fit.key in self.record.splits:
                continue
            if fit is own and self.division.trained_on_scored:
                yield Suspect("fit", "LG401", fit.span, _places([fit]))
            elif fit is not own and self._saw_scored(fit.ids):
                code = "LG202" if fit.model.endswith("CV") and fit.model != own.model else "LG103"
                yield Suspect("learning", code, fit.span, _places([fit]))

    def _selection(self) -> Iterator[Suspect]:
        score, searches = self.claim.score, self.claims.searches(self.claim)
        # Cross-validating a search starts it afresh, whatever it was fitted on before.
        is_nested = not score.is_search and any(each.key == score.key for each in searches)
        for search in {
            each.place: each for each in searches if self._saw_scored(each.ids)
        }.values():
            if not is_nested and not (score.is_search and search.place == score.place):
                yield Suspect("search", "LG202", search.span, _places([search]))
        if score.is_search:
            span = self.division.fit.span
            yield Suspect("search", "LG201", span, frozenset([score.place]))
        for contest in self.claims.contests:
            earlier = (
                contest.choice.node in self.claim.nodes and contest.choice.time < self.claim.time
            )
            divisions = filter(None, map(self.claims.divisions.get, contest.scores))
            rows = (
                each.rows if each.split and each.split.is_cv else each.scored for each in divisions
            )
            if contest is self.claim.contest or (earlier and any(map(self._saw_scored, rows))):
                yield Suspect("choice", "LG203", contest.choice.span, contest=contest)

    def _columns(self) -> Iterator[Suspect]:
        fit = self.division.fit
        if _has_label_as_feature(fit):
            label = Blank(
                None, self.labels.by_id.index.to_numpy(), self.labels.by_id.to_numpy(), True
            )
            yield Suspect("column", "LG501", fit.span, blank=label, in_reserve=True)
        named = {name: ("LG503", self._loaded_at()) for name in self.record.options.drop}
        for finding in self.record.job.findings:
            is_excused = self.labels.excuse(finding) or self._is_fill_by_class(finding)
            if spoils(self.record, finding, self.claim.score) and not is_excused:
                named |= dict.fromkeys(columns_named_by(finding), (finding.code, finding.span))
        for name, (code, span) in named.items():
            ids, values = self.record.column(name) or (np.arange(0), np.arange(0))
            yield Suspect("column", code, span, blank=Blank(name, ids, values), name=name)

    def _loaded_at(self) -> Span:
        sources = self.record.among(Value, self.claim.nodes)
        return next((each.span for each in sources if self._saw_scored(each.ids)), self.claim.span)


def columns_named_by(finding: Finding) -> list[str]:
    """The features that a finding says are not to be had at prediction time."""
    return re.findall("`([^`]+)`", finding.message) if finding.code in ("LG502", "LG504") else []


def _has_label_as_feature(fit: Fit) -> bool:
    if fit.sample is None or fit.labels is None or fit.sample.shape[1] < 2:
        return False
    return bool(list(matching_columns(fit.sample, fit.labels[: len(fit.sample)])))


def _given(event: Sampling | Selection) -> Ints:
    return event.ids if isinstance(event, Sampling) else event.from_ids


def _places(events: Iterable[Event]) -> frozenset[Place]:
    return frozenset(each.place for each in events)
