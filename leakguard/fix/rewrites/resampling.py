"""Moves a split above its sampler, so that code that shows the resampled rows still can."""

import ast
from collections.abc import Collection

from leakguard.fix.chains import chains
from leakguard.fix.draft import Draft
from leakguard.fix.imports import available
from leakguard.fix.program import Program, Statement
from leakguard.fix.rewrites.early_split import paragraph_start
from leakguard.fix.scorings import HoldOut
from leakguard.fix.syntax import NOT_MOVABLE, RefusedError, keyword, names_in
from leakguard.fix.uses import effect_of, reach

COMMENT = "# Split first, so that only the training rows are resampled."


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
    check_earlier_split(program, split, [step.statement], above)
    table, labels = draft.text(step.source), draft.text(step.fit.labels)
    swaps = {chain.table: table} | dict.fromkeys(chain.places(chain.labels), labels)
    if (strata := keyword(split.call, "stratify")) and names_in(strata) and strata not in swaps:
        raise RefusedError("the split is stratified by something other than its labels")
    swaps[split.call.func] = available(draft, split.call.func, above)
    draft.insert_before(above, COMMENT, draft.text(split.statement.node, swaps), apart=True)
    train, train_labels = (draft.text(split.parts[x][0]) for x in (chain.table, chain.labels))
    draft.replace(step.source, train)
    draft.replace(step.fit.labels, train_labels)
    resampled = f"{step.target.id}, {step.new_labels.id}"
    draft.replace(split.statement.node, f"{train}, {train_labels} = {resampled}")
    draft.repaired.add(cause)


def check_earlier_split(
    program: Program, split: HoldOut, resampling: list[Statement], above: Statement
) -> None:
    """Refuse unless the split can be made `above` the resampling, whose rows go nowhere else."""
    if split.statement.block is not above.block:
        raise RefusedError("the resampling and the split are in different blocks")
    for use in (use for each in resampling for use in reach(program, each, [split.call])):
        user = program.owner[use]
        if user is not split.statement and (effect := effect_of(program, use)):
            raise RefusedError(f"{user.place} {effect.value} `{use.id}`, which would change")
    for option in (each for each in split.call.keywords if each.arg != "stratify"):
        for each in program.disturbers(option, above, split.statement):
            raise RefusedError(f"`{option.arg}` is set after the resampling, at {each.place}")
    for name in split.statement.binds:
        users = [program.owner[each] for each in program.reads[name]] + program.writes[name]
        if any(above.order <= each.order < split.statement.order for each in users):
            raise RefusedError(f"`{name}` is used between the resampling and the split")
