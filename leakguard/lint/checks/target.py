"""LG5: is the label, or something that gives it away, among the features?"""

from collections.abc import Iterator

from leakguard.flow import names
from leakguard.flow.events import Fit
from leakguard.lint.checks.evidence import Evidence, Leak

_Verdict = tuple[str, str]


def check(evidence: Evidence) -> Iterator[Leak]:
    for held in evidence.held_out:
        for fit in held.score.prediction.fits:
            site = fit.features.site or fit.site
            verdicts = [
                *_label_leaks(fit),
                *_unavailable(fit, evidence.declared.unavailable_columns),
            ]
            for code, message in verdicts:
                yield held.leak(code, site, message, "features taken here")


def _label_leaks(fit: Fit) -> Iterator[_Verdict]:
    features, name = fit.features, fit.label.only
    if name is None or not features.exact or not fit.same_table:
        return
    label = fit.label.blend()
    if name and (own := features.certain(name)) and own.origins & label.origins:
        yield "LG501", f"The label `{name}` is among the features"
        return
    if fit.label_marks:  # A label made from other rows may share its source with the features.
        return
    roots = frozenset(root for root in label.roots if not names.is_key(root))
    read = {column for source, _ in fit.rows.parts for column in source.seen_columns}
    read.update(features.named)
    sources = [features.certain(root) if root in read else None for root in roots]
    if sources and all(source and source.roots & roots for source in sources):
        listed = ", ".join(f"`{root}`" for root in sorted(roots))
        yield "LG502", f"The label is made from {listed}, which the features still hold"
        return
    telling = roots if len(roots) == 1 else label.origins & {name}
    for other, column in features.named.items():
        if column.origins & telling and other:
            yield "LG502", f"The feature `{other}` is made from the label"
            return


def _unavailable(fit: Fit, unavailable: tuple[str, ...]) -> Iterator[_Verdict]:
    features = fit.features
    for name in unavailable:
        made = features.exact and any(name in column.origins for column in features.named.values())
        if made or features.certain(name):
            yield "LG504", f"`{name}` is not known at prediction time, but is among the features"
