"""Moves steps below a hold-out split, and into the pipeline of a cross-validation or search."""

import ast
from collections.abc import Collection

from leakguard.fix.chains import Chain, chains
from leakguard.fix.detaching import Detachment
from leakguard.fix.draft import Draft
from leakguard.fix.learners import Fit, ready_for_new_rows
from leakguard.fix.rewrites.pipelines import Pipelines
from leakguard.fix.scorings import HoldOut
from leakguard.fix.steps import Step
from leakguard.fix.syntax import NOT_MOVABLE, RefusedError, keyword

# More steps than this read better where they are than repeated for each part.
_FEW_STEPS = 3


def move(draft: Draft, cause: ast.Call, causes: Collection[ast.Call]) -> None:
    group = _sharing(chains(draft.program, causes), cause)
    detachment, pipelines = Detachment(draft, group), Pipelines(draft)
    for step in detachment.steps:
        draft.repaired |= step.causes
        if step.fit:
            ready_for_new_rows(draft, step.fit)
    detachment.run()
    for chain in group:
        if isinstance(chain.scoring, HoldOut):
            _below_split(draft, chain, chain.scoring, detachment.moved)
        else:
            comments = [x for step in chain.steps for x in detachment.moved.pop(step, ())]
            pipelines.wrap(chain.scoring, chain.steps, comments)
    pipelines.rename_grids()


def _sharing(found: list[Chain], cause: ast.Call) -> list[Chain]:
    """The chains through a cause, and those that share a step with them."""
    steps = {step for chain in found for step in chain.steps if cause in step.causes}
    group: list[Chain] = []
    while more := [x for x in found if x not in group and steps.intersection(x.steps)]:
        group += more
        steps.update(step for chain in more for step in chain.steps)
    if not group:
        raise RefusedError(NOT_MOVABLE)
    return sorted(group, key=lambda chain: chain.scoring.statement.order)


def _below_split(draft: Draft, chain: Chain, split: HoldOut, moved: dict[Step, list[str]]) -> None:
    train, test = map(draft.text, split.parts[chain.table])
    labels = draft.text(split.parts[chain.labels][0]) if chain.labels else ""
    lines: list[str] = []
    for step in chain.steps:
        above = moved.pop(step, [])
        is_paragraph = not lines or any(each.startswith("#") for each in above)
        lines += [""] * (is_paragraph and draft.ends_paragraph(split.statement)) + above
        if step.fit and step.fit.is_sampler:
            sampler = step.fit.unfitted(draft)
            lines.append(f"{train}, {labels} = {sampler}.{step.fit.method}({train}, {labels})")
        elif step.fit:
            lines += _transformed(draft, step, step.fit, (train, test), labels)
        else:
            lines += _computed(draft, step, (train, test))
    draft.insert_after(split.statement, *lines)
    draft.is_untidy |= len(chain.steps) > _FEW_STEPS or bool(chain.early)


def _transformed(
    draft: Draft, step: Step, fit: Fit, parts: tuple[str, str], labels: str
) -> list[str]:
    name, lines = (step.fitted_name, []) if step.fitted_name else fit.named(draft)
    assert step.applying
    for part, method in zip(parts, ("fit_transform", "transform"), strict=True):
        swaps = dict.fromkeys(step.mentions, part)
        table = draft.text((step.applying.args or [fit.table])[0], swaps)
        given = f"{table}, {labels}" if fit.labels and part == parts[0] else table
        swaps[step.applying] = f"{name}.{method}({given})"
        if step.frame and not keyword(step.frame, "index"):
            last = [*step.frame.args, *(each.value for each in step.frame.keywords)][-1]
            swaps[last] = f"{draft.text(last, swaps)}, index={part}.index"
        lines.append(_line(draft, step, part, swaps))
    return lines


def _computed(draft: Draft, step: Step, parts: tuple[str, str]) -> list[str]:
    """Each statistic is learnt once, from the training rows, and used on both parts."""
    names: dict[str, str] = {}
    learnt = {}
    for statistic in sorted(step.statistics, key=lambda each: each.call.col_offset):
        whole = statistic.whole(draft.program)
        text = draft.text(whole, dict.fromkeys(step.mentions, parts[0]))
        names[text] = names.get(text) or draft.fresh(statistic.nickname, whole)
        learnt[whole] = names[text]
    uses = [_line(draft, step, x, dict.fromkeys(step.mentions, x) | learnt) for x in parts]
    return [f"{name} = {text}" for text, name in names.items()] + uses


def _line(draft: Draft, step: Step, part: str, swaps: dict[ast.expr, str]) -> str:
    text = draft.text(step.root, swaps)
    return text if step.target else f"{part} = {text}"
