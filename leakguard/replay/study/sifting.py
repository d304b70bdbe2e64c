"""Tells causes from innocent suspects: a step leaks if unmasking it alone breaks the seal."""

from dataclasses import replace

from leakguard.replay.plan import Plan
from leakguard.replay.study.claims import Claim
from leakguard.replay.study.errands import Errand, together
from leakguard.replay.study.failures import ReplayFailure
from leakguard.replay.study.proofs import Seal
from leakguard.replay.study.studies import Study
from leakguard.replay.study.suspects import Suspect


def sift(study: Study, seals: list[Seal]) -> Errand[None]:
    """Leave the study with its true causes, each under its right code."""
    verdicts = yield from together(_effects(study, seals, each) for each in study.suspects)
    study.causes = {claim: set() for claim in study.claims}
    causes = []
    for suspect, moved in verdicts:
        spoilt = [claim for claim, what in moved.items() if what in ("model", "predictions")]
        if spoilt:
            causes.append(suspect)
        else:
            study.constant |= {suspect}
        for claim in spoilt:
            study.causes[claim].add(suspect)
    study.suspects = tuple(causes)


def _effects(
    study: Study, seals: list[Seal], suspect: Suspect
) -> Errand[tuple[Suspect, dict[Claim, str | None]]]:
    # A tuned setting often stays the same on one fold, and still changes on others.
    if suspect.kind != "learning" or suspect.code == "LG202":
        return suspect, dict.fromkeys(study.claims, "model")
    moved = yield from _unmasked(seals[0], seals[0].plan, suspect)
    if not all(moved.values()):
        # A seal keeps the outcome of row filters, and so hides a step that only steers one.
        plain = yield from _unmasked(seals[0], seals[0].trial.plan, suspect)
        return suspect, {claim: what or plain[claim] for claim, what in moved.items()}
    may_use_labels = suspect.code in ("LG101", "LG102") and seals[-1].target == "labels"
    if may_use_labels and (yield from _uses_labels(seals[1], suspect)):
        suspect = replace(suspect, code="LG103")
    return suspect, moved


def _without(plan: Plan, suspect: Suspect) -> Plan:
    return replace(plan.bare, masked=plan.masked - suspect.places)


def _unmasked(seal: Seal, plan: Plan, suspect: Suspect) -> Errand[dict[Claim, str | None]]:
    (outcome,) = yield [_without(plan, suspect)]
    moved: dict[Claim, str | None] = {}
    for claim in seal.study.claims:
        try:
            moved[claim] = seal.moved(claim, outcome)
        except ReplayFailure:
            moved[claim] = "model"
    return moved


def _uses_labels(seal: Seal, suspect: Suspect) -> Errand[bool]:
    plain = replace(seal.plan, poison=None)
    before, after = yield [_without(plain, suspect), _without(seal.plan, suspect)]
    both = before.scores.keys() & after.scores.keys()
    return any(before.scores[name].training != after.scores[name].training for name in both)
