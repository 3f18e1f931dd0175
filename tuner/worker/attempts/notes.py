"""What an attempt has shown about the entry's `program` section, in words for its user."""

from collections.abc import Sequence

from tuner.metrics.records import Comma, comma_in, missing_metric
from tuner.metrics.sources.hints import suggestion
from tuner.programs.checkpoints import ENDINGS
from tuner.space.program import MetricsSpec, ProgramSpec
from tuner.space.schema.rules import shown
from tuner.worker.attempts.following import Follower

STARTED_OVER = (
    "the program was told to continue and started over, so its earlier hours were lost, and trials are no "
    "longer paused; check program.resume, or how it loads its checkpoint"
)
HIDDEN_CRASH = (
    "the program's output ends in a traceback, but its exit status was 0; a shell script that pipes it, as "
    "into tee, needs set -o pipefail"
)


def overran(follower: Follower) -> str:
    return (
        f"a continued trial trained its whole length, {follower.points.axis.end}, once more; what it "
        "reported past that length is left out, and trials are no longer paused; have the program count on "
        "to its length when it continues"
    )


def why_silent(follower: Follower, spec: ProgramSpec, printed: Sequence[str]) -> str:
    """For a program that has no value of the metric."""
    points = follower.points
    metric = points.axis.metric or ""
    if points.unreadable is not None:
        why = "which is not one number"
        if comma_in(points.unreadable) == Comma.UNCLEAR:
            why = "and nothing shows whether that comma marks decimals; capture another of its numbers too"
        return f"the program reported {metric} as {shown(points.unreadable)}, {why}"
    if spec.metrics.regex:
        why = f"no line that the program printed gave {metric} by program.metrics.regex"
    elif points.keys - {"epoch"}:
        return missing_metric(metric, points.keys)
    else:
        why = (
            "the program reported no metric"
            if spec.metrics == MetricsSpec()
            else "program.metrics found nothing"
        )
    hint = suggestion(follower.files, printed, metric)
    return f"{why}, but {hint}" if hint else why


def about_progress(follower: Follower) -> str:
    points = follower.points
    if remark := points.remark():
        return remark
    if follower.redid_first_point:
        return (
            f"the program was told to continue and reported its first {points.axis.key} again, with another "
            "result, so it may have trained for longer than it says; check how it loads its checkpoint"
        )
    return ""


def about_checkpoint(follower: Follower, *, has_ended: bool) -> str:
    """Until its end, a program that has saved nothing at all may merely save seldom."""
    if not follower.pattern or not follower.saves or follower.saves.count or follower.saves.newest:
        return ""
    files = follower.files
    written = (
        path for top in ("", "{output}/", "{checkpoints}/") for path in files.written_matches(top + "**/*")
    )
    saved = next((path for path in written if path.suffix in ENDINGS), None)
    if saved is None and not has_ended:
        return ""
    fix = f"the program saved {files.as_glob(saved)}, so name that" if saved else "the program saved nothing"
    return f"program.checkpoint, {follower.pattern}, found nothing, so trials are not paused; {fix}"
