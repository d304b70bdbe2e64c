"""LG3: were the scored rows copied, invented or rebalanced?"""

from collections.abc import Iterator

from leakguard.flow.events import Augment, Scoring, among
from leakguard.flow.rows import By, Part, Step
from leakguard.lint.checks.evidence import Evidence, HeldOut, Leak, population, quoted


def check(evidence: Evidence) -> Iterator[Leak]:
    for held in evidence.held_out:
        steps = {step: part for part in held.rows.parts for step in part.steps}
        for step, part in steps.items():
            balances = _balances(held, part, step)
            if not balances and step.cut.by is not By.COPY:
                continue
            name = quoted(step.cut.name, "A sampler")
            if held.is_before_split(step):
                yield _before_split(evidence, held, step, name)
            elif step.cut.by is By.COPY and (
                balances
                or step.cut.name
                not in ("resample", "sample", "choice", "randint", "integers", "choices")
            ):
                message = f"The rows that are scored were resampled by {name}"
                yield held.leak("LG303", step.cut.site, message, "resampled here")
        for augment in among(held.score.prediction.inputs, Augment):
            if augment.on_read:
                message = f"The rows that are scored are altered at random by `{augment.name}`"
                yield held.leak("LG303", augment.site, message, "augmented here")


def _balances(held: HeldOut, part: Part, step: Step) -> bool:
    """Whether a step changes the share of the classes: a sampler, or a draw from one class."""
    if step.cut.by_label:
        return True
    if step.cut.by not in (By.SAMPLE, By.COPY, By.SLICE) or step.cut.loop:
        return False
    is_pooled, position = len(held.rows.parts) > 1, part.steps.index(step)
    if step.cut.to_length and step.cut.by is not By.SLICE and is_pooled:
        return True
    before = part.steps[position - 1] if position else None
    if before is None or before.cut.by is not By.MASK:
        return False
    is_class = before.cut.name in ("==", "group")
    if before.cut.columns & held.labels:
        return is_class or is_pooled
    is_drawn = step.cut.by is not By.SLICE or step.cut.to_length
    return is_class and is_pooled and is_drawn and not (held.labels and before.cut.columns)


def _before_split(evidence: Evidence, held: HeldOut, step: Step, name: str) -> Leak:
    site, score = step.cut.site, held.score
    unreported = score.scoring is Scoring.LOG or score not in evidence.shown
    rows = population(held.rows)
    is_note = unreported and (
        evidence.is_tested_later(rows, score) or evidence.comes_from_caller(rows)
    )
    if held.split and held.split.cut.by is By.FOLD:
        message = f"Rows are resampled by {name} once, and then cross-validated"
        return held.leak("LG302", site, message, "resampled here", is_note)
    message = f"Rows are resampled by {name} before they are split"
    return held.leak("LG301", site, message, "resampled here", is_note)
