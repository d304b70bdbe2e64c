"""Scores some folds with some suspects corrected: first the choices, then the final run."""

from dataclasses import dataclass, field, replace

import numpy as np

from leakguard.replay.events import ScoreId
from leakguard.replay.plan import Fold, Outcome, Plan, Scored
from leakguard.replay.study import choosing, tuning
from leakguard.replay.study.claims import Claim
from leakguard.replay.study.errands import Errand
from leakguard.replay.study.failures import ReplayFailure, failure
from leakguard.replay.study.studies import Corrected, Study


@dataclass
class Trial:
    """One fold's final plan and outcome. `standings` decide each contest in it."""

    plan: Plan
    outcome: Outcome = field(default_factory=Outcome)
    standings: dict[ScoreId, float] = field(default_factory=dict)
    winner: str | None = None

    def scored(self, claim: Claim, outcome: Outcome | None = None) -> Scored:
        """The claim's score in this trial, or in another outcome of its plan."""
        found = (outcome or self.outcome).scores.get(self.target(claim))
        if found is None:
            raise failure(outcome or self.outcome, claim.span)
        if not np.isfinite(found.value):
            raise ReplayFailure("the score is not a number in some folds")
        return replace(found, winner=self.winner or found.winner)

    def target(self, claim: Claim) -> ScoreId:
        if not claim.contest or claim.contest.over_seeds:
            return claim.score.id
        standings = self.standings or {
            name: each.value for name, each in self.outcome.scores.items()
        }
        entrants = [name for name in standings if choosing.takes_part(claim.contest, name)]
        pick = max if claim.score.greater_is_better else min
        return pick(entrants, key=standings.__getitem__, default=claim.score.id)


def trials(
    study: Study, folds: list[Fold], corrected: Corrected, proving: bool = False
) -> Errand[list[Trial]]:
    results = [Trial(study.plan(fold, corrected)) for fold in folds]
    for suspect in study.suspects:
        if suspect.contest:
            plans = [each.plan for each in results]
            decided = yield from choosing.decide(
                study, suspect.contest, plans, suspect in corrected
            )
            for trial, (fed, standings) in zip(results, decided, strict=True):
                trial.plan = replace(trial.plan, fed={**trial.plan.fed, **fed})
                trial.standings |= standings
                trial.winner = suspect.contest.name(standings)
    plans = yield from tuning.tuned(study, [each.plan for each in results], corrected)
    if proving:
        plans = [replace(plan, proving=True, lineage=study.lineage) for plan in plans]
    for trial, plan, outcome in zip(results, plans, (yield plans), strict=True):
        trial.plan, trial.outcome = replace(plan, searched=outcome.searched), outcome
    yield from _reach_the_rest(study, results)
    return results


def _reach_the_rest(study: Study, results: list[Trial]) -> Errand[None]:
    """Where one claim's code raised, the others get a run of their own."""
    retries = []
    for trial in results:
        if trial.outcome.errors:
            missed = [
                each for each in study.claims if not each.targets <= trial.outcome.scores.keys()
            ]
            for nodes in {each.nodes for each in missed} - {study.nodes}:
                alone = study.reach([each for each in missed if each.nodes == nodes])
                retries.append(
                    (trial, replace(trial.plan, skipped=alone.skipped, targets=alone.targets))
                )
    if retries:
        for (trial, _), outcome in zip(retries, (yield [plan for _, plan in retries]), strict=True):
            trial.outcome.scores |= outcome.scores
