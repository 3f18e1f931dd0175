"""What an attempt has shown about the entry's `program` section, in words for its user."""

from collections.abc import Sequence

from tuner.metrics import missing_metric
from tuner.programs.checkpoints import ENDINGS
from tuner.programs.sources.hints import suggestion
from tuner.space.program import MetricsSpec, ProgramSpec
from tuner.space.rules import shown
from tuner.worker.following import Follower

STARTED_OVER = (
    "the program was told to continue and started over, so its earlier hours were lost, and trials are no "
    "longer paused; check program.resume, or how it loads its checkpoint"
)


def why_silent(follower: Follower, spec: ProgramSpec, printed: Sequence[str]) -> str:
    """For a program that has no value of the metric."""
    points = follower.points
    metric = points.axis.metric or ""
    if points.unreadable is not None:
        return f"the program reported {metric} as {shown(points.unreadable)}, which is not one number"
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
    if points and points.is_counted and points.axis.key != "epoch":
        reported = ", ".join(sorted(points.keys))
        return f"the program never reported {points.axis.key}, which program.progress names, only {reported}"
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


def wrote_to_shared(names: Sequence[str]) -> str:
    return (
        f"{', '.join(names[:3])} changed while the trial ran, and all trials share that file, so its result "
        "cannot be trusted; if the program writes it, take the old one out of the project"
    )
