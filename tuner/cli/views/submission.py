"""What `tune submit`, `resume` and `confirm` say that they started."""

from tuner.cli.views.text import note, paragraph, print_lines
from tuner.cluster.backend import backend_of
from tuner.common.wording import count
from tuner.control.submission.starting import Submitted
from tuner.report.load.folders import as_typed, short_path
from tuner.search.budget import most_cost, most_trainings, most_trials
from tuner.space.outline import about_runs
from tuner.space.schema.quantities import format_time
from tuner.space.stages import in_words, stage_values, what_follows


def announce(submitted: Submitted, *, hints: bool) -> None:
    note(*submitted.notes)
    lines = [f"{submitted.sweep.name}: {_what(submitted)}, in {short_path(submitted.folder)}"]
    lines += [_who(submitted), *_what_follows(submitted), *_cost(submitted)]
    print_lines(wrapped for line in lines for wrapped in paragraph(line, hang=2))
    if not hints:
        return
    if _has_work(submitted):
        print("You can log out now.")
        steps = {"status": "progress", "logs": "what a trial prints", "best": "the ranking", "cancel": "stop"}
    else:
        steps = {"best": "the ranking"}
    out = as_typed(submitted.folder)
    print_lines(["", *(f"  tune {name:<6} {out}   # {what}" for name, what in steps.items())])


def _has_work(submitted: Submitted) -> bool:
    return bool(submitted.waiting or submitted.running)


def _what(submitted: Submitted) -> str:
    search = submitted.sweep.search
    if search.confirm and submitted.version.only_confirms:
        return f"confirming the best {search.confirm.top} on {search.confirm.seeds} fresh seeds"
    if search.scales:
        return f"a search over {len(search.scales)} scales, now at {in_words(stage_values(submitted.sweep))}"
    noun = "configuration" if search.over else "trial"
    if not search.is_exhaustive:
        trials = most_trials(submitted.sweep)
        return f"{search.method} search" + (f" of up to {count(trials, noun)}" if trials else "")
    if submitted.version.number == 1 and submitted.added:
        return f"a grid of {count(submitted.added, noun)}"
    added = f"{count(submitted.added, 'trial')} added, " if submitted.added else ""
    return f"{added}{count(submitted.waiting, 'trial')} to start"


def _who(submitted: Submitted) -> str:
    version = submitted.version
    if not submitted.job_id:
        if _has_work(submitted):
            return "No new job is needed: its workers will see to it."
        return "Nothing is left to run."
    workers = f"{count(submitted.workers, 'worker')} with "
    workers += count(version.gpus, "GPU") if version.gpus else "no GPU"
    if (nodes := version.request.nodes) > 1:
        workers += f" on {nodes} nodes"
    if submitted.workers > 1 and version.gpus:
        workers += " each"
    if not backend_of(version.profile).has_queue:
        return f"Started job {submitted.job_id} on this machine: {workers}"
    limit = format_time(version.request.time)
    return f"Submitted job {submitted.job_id} to {version.profile.name}: {workers}, {limit} at a time"


def _what_follows(submitted: Submitted) -> list[str]:
    sentences = [*about_runs(submitted.sweep), what_follows(submitted.sweep)]
    return list(filter(None, sentences)) if _has_work(submitted) else []


def _cost(submitted: Submitted) -> list[str]:
    if not _has_work(submitted) or submitted.version.only_confirms:
        return []
    if (hours := most_cost(submitted.sweep)) is not None:
        return [f"It costs at most {hours:g} GPU-hours."]
    trainings = most_trainings(submitted.sweep)
    search = submitted.sweep.search
    if (search.is_exhaustive and not (search.confirm or search.over)) or trainings is None:
        return []
    return [f"It costs at most {trainings + len(submitted.version.added)} full trainings."]
