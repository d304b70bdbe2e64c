"""One file a kind of step: how a run notes it, and how a replay corrects it."""

from typing import Any

from leakguard.replay.calls import PASS, Call
from leakguard.replay.run import Run
from leakguard.replay.steps import (
    blinding,
    changes,
    choices,
    following,
    lists,
    loads,
    models,
    outside,
    randomness,
    samplers,
    scores,
    searches,
    selections,
    splits,
    stacking,
    statistics,
    transformers,
    validation,
)
from leakguard.replay.steps.estimators import is_estimator_call

# The first step to answer has the call. `following` answers to all.
_ON_ESTIMATORS = (searches.step, samplers.step, transformers.step, models.step, following.step)
_ON_VALUES = (
    searches.read,
    lists.step,
    loads.step,
    splits.step,
    validation.step,
    scores.step,
    models.train,
    blinding.step,
    selections.step,
    stacking.step,
    statistics.step,
    following.step,
)


def perform(run: Run, call: Call) -> Any:
    if run.frames:
        following.adopt_groups(run, call)
    on_estimator = is_estimator_call(run, call)
    own = not on_estimator and run.program.owns(call.function)
    if run.recording:
        changes.note_call(run, run.recording.dependence, call, own)
    if own:
        return scores.own_metric(run, call)
    with choices.watching(run, call):
        return outside.guarded(run, call, _on_estimator if on_estimator else _on_values)


def _on_estimator(run: Run, call: Call) -> Any:
    with randomness.repeatable(run, call), run.unwatched():
        return _first_answer(_ON_ESTIMATORS, run, call)


def _on_values(run: Run, call: Call) -> Any:
    with randomness.repeatable(run, call):
        return loads.remembered(run, randomness.seeded(run, call), _answer)


def _answer(run: Run, call: Call) -> Any:
    return _first_answer(_ON_VALUES, run, call)


def _first_answer(steps: Any, run: Run, call: Call) -> Any:
    for step in steps:
        if (result := step(run, call)) is not PASS:
            break
    return result
