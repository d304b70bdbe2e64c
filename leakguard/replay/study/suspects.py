"""The steps before a score that saw its rows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from leakguard.findings import Finding, Span
from leakguard.replay.events import Edit, Event, Fit, Learning, Lookup, Value
from leakguard.replay.plan import Blank
from leakguard.replay.rows.matching import matching_columns
from leakguard.replay.rows.values import Ints
from leakguard.replay.script.sites import Place
from leakguard.replay.study.claims import Claim, Claims, Contest, spoils
from leakguard.replay.study.divisions import Division
from leakguard.replay.study.labels import Labels
from leakguard.replay.study.record import overlap, touches
from leakguard.replay.study.resamplings import Resamplings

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
        self.resampling = Resamplings(self.record, claim, self.division, labels)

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
            codes = {each.code for each in found if not self.labels.excuse(each)}
            code = "LG502" if "LG502" in codes else "LG103"
            yield Suspect("blinding", code, peeks[0].span, places, in_reserve=True)

    def _code_of(self, events: list[Learning]) -> str:
        trained, scored = self.division.fit.ids, self.division.scored
        if not any(overlap(trained, each.ids) and overlap(each.ids, scored) < 1 for each in events):
            return "LG104"
        kinds = {each.kind for each in events}
        if "label-transformer" in kinds:
            return "LG103"
        return "LG101" if "transformer" in kinds else "LG102"

    def _resampling(self) -> Iterator[Suspect]:
        for sampler in self.resampling.aside:
            yield Suspect("learning", "LG301", sampler.span, _places([sampler]))
        for trim in self.resampling.trims:
            yield Suspect("resampling", "LG103", trim.span, _places([trim]))
        # The rest is one suspect: `X` and `y` are often copied apart, and must agree.
        if steps := self.resampling.steps:
            before = steps[0].time < self.division.time
            code = "LG303" if not before else "LG302" if self.division.is_cv else "LG301"
            yield Suspect("resampling", code, steps[0].span, _places(steps))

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
            if contest is self.claim.contest or self._chose_by_scored(contest):
                yield Suspect("choice", "LG203", contest.choice.span, contest=contest)

    def _chose_by_scored(self, contest: Contest) -> bool:
        if contest.choice.node not in self.claim.nodes or contest.choice.time >= self.claim.time:
            return False
        divisions = filter(None, map(self.claims.divisions.get, contest.scores))
        return any(self._saw_scored(each.rows if each.is_cv else each.scored) for each in divisions)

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


def _places(events: Iterable[Event]) -> frozenset[Place]:
    return frozenset(each.place for each in events)
