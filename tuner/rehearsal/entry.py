"""Rehearses an entry that is written already. It changes nothing, and gives the lines to add."""

import json
from collections.abc import Iterator

from tuner.common.errors import UserError
from tuner.common.state import Cause
from tuner.control.doctor.files import first_point
from tuner.metrics.discovery.choice import candidates, shown_source, suggestion
from tuner.rehearsal.checks.check import Check, RunFailed
from tuner.rehearsal.checks.continuing import ways_to_continue
from tuner.rehearsal.checks.cost import cost_check, full_seconds
from tuner.rehearsal.checks.files import files_check, remove_own_outputs
from tuner.rehearsal.drafting.settings import settings_of
from tuner.rehearsal.job import Job
from tuner.rehearsal.proving import ENOUGH_POINTS, NOT_IN_TIME, SHORT_RUN, Proof
from tuner.rehearsal.run import Run
from tuner.space.sweep import Params, Sweep

SHARE_WITH_POINTS, SHARE_WITHOUT = 0.35, 0.8  # of the rehearsal's time, for the undisturbed run


def has_had_its_time(job: Job, run: Run, points: int) -> bool:
    return run.seconds > job.seconds_left * (SHARE_WITH_POINTS if points else SHARE_WITHOUT)


def run_undisturbed(job: Job, sweep: Sweep, point: Params, at_least: float = SHORT_RUN) -> Run:
    """Raises RunFailed if the program fails."""

    def is_enough(run: Run) -> bool:
        run.note_progress(run.record.epochs)
        points = len(run.record.curve)
        if not points and run.seconds > at_least:  # it may give the number where the entry does not look
            points = max(
                (len(each.values) for each in candidates(run.numbers, sweep.search.metric)), default=0
            )
        return (points > ENOUGH_POINTS and run.seconds > at_least) or has_had_its_time(job, run, points)

    run = job.run(sweep, point, is_enough)
    if run.has_failed and run.record.cause != Cause.NO_METRIC:
        remove_own_outputs(run)
        raise RunFailed(run, "The program failed" if run.record.cause != Cause.ENTRY else "A value was lost")
    return run


def metric_check(run: Run) -> Check:
    metric, curve = run.version.sweep.search.metric, run.record.curve
    if not curve:
        hint = suggestion(run.files, run.printed, metric)
        if not run.was_stopped or candidates(run.numbers, metric):
            why = run.record.detail if run.record.cause is None and run.values() else hint
            return Check(
                "metric", False, f"the entry read no {metric}{', but ' * bool(why)}{why}", blocks=True
            )
        return Check("metric", None, f"{metric} was {NOT_IN_TIME}")
    sources = [each for each in run.numbers if curve[-1][1] in each.values]
    meant = candidates(run.numbers, metric)
    if (
        meant
        and sources
        and not any(curve[-1][1] in each.values for each in meant)
        and sources[0].kind == "regex"
    ):
        wrong = f"the entry reads {sources[0].name} as {metric}: {suggestion(run.files, run.printed, metric)}"
        return Check("metric", False, wrong, blocks=True)
    where = f" in {shown_source(sources[0])}" if sources else ""
    value = sources[0].values[-1] if sources else curve[-1][1]
    return Check("metric", True, f"{metric} = {value:.6g}{where}")


def rehearse_entry(job: Job, at_least: float = SHORT_RUN) -> Iterator[Check]:
    """The checks of an existing entry. The undisturbed run goes on for `at_least` seconds."""
    sweep = job.setup.sweep
    if job.setup.program.trainer:
        raise UserError(
            f"{sweep.name} runs the built-in trainer; try it with `tune doctor {sweep.name} --job`"
        )
    point = first_point(sweep)
    run = run_undisturbed(job, sweep, point, at_least)
    if sweep.command:
        yield Check("command", True, run.arguments)
    yield (metric := metric_check(run))
    yield (files := files_check(run))
    if metric.blocks or files.blocks:
        return
    proof = Proof(job, sweep, point, run, run.values())
    proof.seed = (
        run.received.seed_spelling() if sweep.program.args != "none" and "seed" not in point else None
    )
    yield proof.values_check(proof.values())
    own: list[dict] = [{}] if sweep.program.checkpoint else []
    check, way = proof.continuing(
        own or ways_to_continue(run, settings_of(sweep.command or [""], run.received))
    )
    if way and check.ok is not False:
        check = Check(
            check.check,
            check.ok,
            f'{check.detail}; to have trials paused, add "program": {json.dumps(way)}',
        )
    elif check.ok is False and way == {} and sweep.program.pauses and sweep.search.stops_early:
        check = Check(
            check.check, False, f'{check.detail}. Mend that, or add "pauses": false to "program"', True
        )
    yield check
    yield proof.seed_check()
    seconds = full_seconds(run, run.version.program.length(point))
    yield cost_check(job.setup, sweep, run, seconds, continues=way == {})
