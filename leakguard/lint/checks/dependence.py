"""LG6: do rows that depend on each other lie on both sides of the split?"""

from collections.abc import Iterator

from leakguard.flow import names
from leakguard.flow.events import Group, Window, among
from leakguard.flow.rows import contains
from leakguard.lint.checks.evidence import Evidence, HeldOut, Leak


def check(evidence: Evidence) -> Iterator[Leak]:
    groups = evidence.trace.of(Group)
    for held in evidence.held_out:
        if held.split is None or held.trained is None or held.split.cut.by_group:
            continue
        of_labels = [fit.label_marks for fit in held.score.prediction.fits]
        windows = among(held.score.marks, Window)
        for window in windows:
            if window.looks_ahead and not any(window in marks for marks in of_labels):
                message = f"`{window.name}` makes a feature from later rows"
                yield held.leak("LG602", window.site, message, "looks ahead here")
        cut = held.split.cut
        if windows and cut.shuffled:
            message = "Rows that share a time window are shuffled across the split"
            yield held.leak("LG601", windows[0].site, message, "made from neighbouring rows here")
        if cut.ignores_groups:
            message = "The groups are given to a splitter that ignores them"
            yield held.leak("LG603", cut.site, message, "split here")
        elif cut.shuffled:
            yield from _subjects_across_split(held, groups)


def _subjects_across_split(held: HeldOut, groups: list[Group]) -> Iterator[Leak]:
    for group in groups:
        subjects = sorted(filter(names.is_subject, group.columns))
        # The subject of a text is a topic, not a person.
        is_text = any("text" in source.seen_columns for source in group.rows.sources())
        if subjects and not is_text and contains(group.rows, held.rows):
            message = f"Rows of one `{subjects[0]}` land on both sides of the split"
            yield held.leak("LG603", group.site, message, "grouped here")
            return
