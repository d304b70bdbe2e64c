"""Moves a split above its sampler, so that code that shows the resampled rows still can."""

import ast
from collections.abc import Collection

from leakguard.fix.chains import chains
from leakguard.fix.draft import Draft
from leakguard.fix.imports import imported
from leakguard.fix.program import Program, Statement
from leakguard.fix.rewrites.early_split import paragraph_start
from leakguard.fix.scorings import HoldOut
from leakguard.fix.steps import Step
from leakguard.fix.syntax import NOT_MOVABLE, RefusedError, keyword, same
from leakguard.fix.uses import effect_of, reach


def split_first(draft: Draft, cause: ast.Call, causes: Collection[ast.Call]) -> None:
    program = draft.program
    match chains(program, [cause]):
        case [chain] if isinstance(split := chain.scoring, HoldOut) and len(chain.steps) == 1:
            step = chain.steps[0]
        case _:
            raise RefusedError(NOT_MOVABLE)
    if not (step.fit and step.fit.labels and step.target and step.new_labels and chain.labels):
        raise RefusedError(NOT_MOVABLE)
    above = paragraph_start(draft, step.statement, step.source)
    _check(program, step, split, above)
    table, labels = draft.text(step.source), draft.text(step.fit.labels)
    swaps = {chain.table: table, chain.labels: labels}
    if (strata := keyword(split.call, "stratify")) and same(strata, chain.labels):
        swaps[strata] = labels
    swaps[split.call.func] = imported(draft, "sklearn.model_selection.train_test_split", above)
    comment = "# Split first, so that only the training rows are resampled."
    draft.insert_before(above, comment, draft.text(split.statement.node, swaps), apart=True)
    train, train_labels = (draft.text(split.parts[x][0]) for x in (chain.table, chain.labels))
    draft.replace(step.source, train)
    draft.replace(step.fit.labels, train_labels)
    resampled = f"{step.target.id}, {step.new_labels.id}"
    draft.replace(split.statement.node, f"{train}, {train_labels} = {resampled}")
    draft.repaired.add(cause)


def _check(program: Program, step: Step, split: HoldOut, above: Statement) -> None:
    if split.statement.block is not step.statement.block:
        raise RefusedError("the sampler and the split are in different blocks")
    for use in reach(program, step.statement, [split.call]):
        user = program.owner[use]
        if user is not split.statement and (effect := effect_of(program, use)):
            raise RefusedError(f"{user.place} {effect.value} `{use.id}`, which would change")
    options = [each for each in split.call.keywords if not same(each.value, step.new_labels)]
    for option in options:
        for each in program.disturbers(option, above, split.statement):
            raise RefusedError(f"`{option.arg}` is set after the sampler, at {each.place}")
    for name in split.statement.binds:
        users = [program.owner[each] for each in program.reads[name]] + program.writes[name]
        if any(step.statement.order <= each.order < split.statement.order for each in users):
            raise RefusedError(f"`{name}` is used between the sampler and the split")
