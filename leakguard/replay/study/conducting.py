"""A whole audit, from the first run to the last repeat."""

import platform
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from importlib.metadata import version
from pathlib import Path

from leakguard import __version__
from leakguard.audits import Audit, Evaluation, Remark
from leakguard.replay.job import DEFAULT_REPEATS, Job, Progress
from leakguard.replay.plan import Outcome, Plan, Session
from leakguard.replay.replayer import Replayer
from leakguard.replay.rows.values import digest
from leakguard.replay.script.program import Script, Unit
from leakguard.replay.script.sites import Place
from leakguard.replay.study import figures
from leakguard.replay.study.claims import Claim, Claims
from leakguard.replay.study.errands import finish
from leakguard.replay.study.measuring import Measurer
from leakguard.replay.study.obstacles import Obstacle
from leakguard.replay.study.record import Record, touches
from leakguard.replay.study.studies import Planner
from leakguard.replay.study.suspects import columns_named_by
from leakguard.replay.study.suspicions import suspicions

Runner = Callable[[list[Plan]], list[Outcome]]
Pool = Callable[[Replayer, Record], AbstractContextManager[Runner]]
_VERSIONS = {
    "leakguard": __version__,
    "python": platform.python_version(),
    **{name: version(name) for name in ("numpy", "pandas", "scikit-learn")},
}
_UNFINISHED = Obstacle("refused", "the audit was stopped before its first repeat ended")


def conduct(job: Job, scratch: Path, pool: Pool) -> Iterator[Progress | Audit]:
    """Yield the audit as it stands after each repeat, so that stopping loses only the last."""
    start, options = time.monotonic(), job.options
    yield Progress("running the script")
    replayer, record = _recorded(job, scratch)
    found = Claims(record)
    claims = [claim for claim in found.listed() if _is_asked(record, claim)]
    measurer = Measurer(Planner(found))
    remarks = _suspicions(record, claims, measurer.planner)
    yield _audit(record, claims, measurer, remarks, 0)
    with pool(replayer, record) as run:
        yield Progress("proving the replay")
        finish(measurer.prove(claims), run)
        yield _audit(record, claims, measurer, remarks, 0)
        for repeat in range(total := options.repeats or DEFAULT_REPEATS):
            if not measurer.unfinished(repeat):
                break
            yield Progress("repeating the folds", repeat, total)
            began = time.monotonic()
            finish(measurer.repeat(repeat), run)
            yield _audit(record, claims, measurer, remarks, repeat + 1)
            next_end = 2 * time.monotonic() - began - start
            if options.repeats is None and next_end > options.budget:
                break


def _recorded(job: Job, scratch: Path) -> tuple[Replayer, Record]:
    """Record the script. Where a crash may be our doing, or rows were misread, try once more."""
    folder, draws_plots, look_ups = job.folder, False, frozenset[Place]()
    options = job.options
    wanted = [
        options.groups,
        options.time,
        *options.drop,
        *(name for each in job.findings for name in columns_named_by(each)),
    ]
    while True:
        units = [Unit(job.path, cell) for cell in job.cells]
        script = Script(job.path, units, job.is_notebook, options.arguments, folder)
        replayer = Replayer(Session(script, options.seed, look_ups), scratch)
        run = replayer.record(
            draws_plots=draws_plots or options.allow_side_effects,
            allows_side_effects=options.allow_side_effects,
            wanted_columns=frozenset(filter(None, wanted)),
        )
        record = Record(job, run)
        lacks_file = any(each.message.startswith("the file") for each in run.outcome.errors)
        crashed = record.dependence.needed_by(record.recording.crashes)
        if options.allow_side_effects:
            break
        if lacks_file and folder != job.path.parent:
            folder = job.path.parent
        elif not draws_plots and not crashed.isdisjoint(record.journal.plots):
            draws_plots = True
        elif not record.look_ups <= look_ups:
            look_ups |= record.look_ups
        else:
            break
    return replayer, record


def _is_asked(record: Record, claim: Claim) -> bool:
    """Whether `--at`, if given, names a line of this claim's statement."""
    if record.options.at is None:
        return True
    before, _, after = record.options.at.rpartition(":")
    cell, row = int(before) if before else None, int(after)
    statement = record.span(claim.score.node)
    spans = [claim.span, statement] if touches(claim.span, statement) else [claim.span]
    if record.job.is_notebook and claim.span.cell is not None and not cell:
        return claim.span.cell == row
    return any(each.cell == cell and each.row <= row <= each.end_row for each in spans)


def _suspicions(record: Record, claims: list[Claim], planner: Planner) -> tuple[Remark, ...]:
    by_rows = {digest(each.division.rows): each for each in reversed(claims) if each.division}
    found = (
        remark
        for each in by_rows.values()
        for remark in suspicions(record, each, planner.labels(each))
    )
    return tuple({(each.code, each.message.partition("(")[0]): each for each in found}.values())


def _audit(
    record: Record,
    claims: list[Claim],
    measurer: Measurer,
    remarks: tuple[Remark, ...],
    repeats: int,
) -> Audit:
    def evaluation(claim: Claim) -> Evaluation:
        if claim in measurer.stopped or not repeats:
            return figures.stopped(claim, measurer.stopped.get(claim, _UNFINISHED))
        return figures.measured(claim, measurer.tallies[claim], record.options.max_gap)

    units = record.run.program.script.units
    shell = [
        Remark("held back a shell command", unit.line(row))
        for unit in units
        for row in unit.cell.shell_rows
    ]
    suppressed = {each.span: each for each in (*record.journal.suppressed.values(), *shell)}
    return Audit(
        record.job.path,
        repeats,
        record.options.seed,
        tuple(map(evaluation, claims)),
        remarks,
        tuple(suppressed.values()),
        tuple(record.run.outcome.errors),
        versions=_VERSIONS,
    )
