"""The checks in order. One that stands on a failed one is skipped, so that each fault is told once."""

from collections.abc import Callable, Iterator

from tuner.cluster.profiles.detection import choose_profile
from tuner.cluster.profiles.user_settings import load_settings
from tuner.control.doctor import files, scheduler
from tuner.control.doctor.findings import Answer, Finding, Setup, finding
from tuner.control.starting import absolute
from tuner.control.submit import SubmitOptions
from tuner.errors import UserError
from tuner.space.load import load_sweep
from tuner.space.names import escape
from tuner.space.quantities import parse_memory, parse_time
from tuner.space.sweep import Resources, Sweep
from tuner.store.paths import resolve_out


def setup_for(options: SubmitOptions) -> Setup:
    """With an empty `model`, the site is examined for its smallest request."""
    if options.model:
        sweep, _ = load_sweep(options.params, options.model, options.sub_conf, options.overrides)
    else:
        sweep = Sweep("sweep", resources=_resources(options))
    saved = load_settings()
    return Setup(
        profile=choose_profile(options.cluster),
        sweep=sweep,
        has_entry=bool(options.model),
        out=resolve_out(options.out or escape(sweep.name)),
        data=absolute(options.data or (None if sweep.command else sweep.fixed.get("data")) or saved.data),
        image=absolute(options.image or saved.image),
        account=options.account or saved.account,
    )


def _resources(options: SubmitOptions) -> Resources:
    given = dict(override.removeprefix("resources.").partition("=")[::2] for override in options.overrides)
    try:
        time = parse_time(given.pop("time")) if "time" in given else None
        memory = parse_memory(given.pop("memory")) if "memory" in given else None
        counts = {key: int(given.pop(key)) for key in ("gpus", "nodes", "parallel") if key in given}
    except ValueError as error:
        raise UserError(f"--set: {error}; give a whole number") from None
    if given:
        raise UserError(f"--set {next(iter(given))} changes an entry; name one, as in `tune doctor ENTRY`")
    return Resources(counts.get("gpus"), counts.get("nodes", 1), time, counts.get("parallel"), memory=memory)


def examine(setup: Setup, *, job_seconds: float | None, say: Callable[[str], None]) -> Iterator[Finding]:
    found: dict[str, Finding] = {}
    parameters = None

    def check(name: str, examine: Callable[[], Answer], *, after: str = "") -> Finding:
        if after and found[after].status == "failed":
            found[name] = Finding(name, "skipped", f"mend the {after} check first")
        else:
            found[name] = finding(name, examine)
        return found[name]

    def image() -> Answer:
        nonlocal parameters
        answer, parameters = files.image_starts(setup)
        return answer

    yield check("slurm", lambda: scheduler.slurm_answers(setup))
    yield check("request", lambda: scheduler.request_accepted(setup), after="slurm")
    yield check("fair share", lambda: scheduler.fair_share(setup), after="slurm")
    yield check("modules", lambda: files.modules_load(setup))
    yield check("image", image)
    if not setup.builtin:
        yield check("program", lambda: files.program_is_there(setup))
    yield check("binds", lambda: files.binds_work(setup), after="image")
    starts = found["image"].status in ("ok", "warning") and found["binds"].status != "failed"
    yield check("data", lambda: files.data_readable(setup, image_works=starts))
    yield check("output", lambda: files.output_fits(setup, parameters))
    yield check("group", lambda: files.group_right(setup))
    if job_seconds is None:
        return
    if any(each.status == "failed" for each in found.values()):
        yield Finding("job", "skipped", "mend what failed first")
        return
    from tuner.control.doctor.rehearsal import rehearse

    try:
        yield from rehearse(setup, job_seconds, say)
    except UserError as error:
        yield Finding("job", "failed", str(error).partition("\nThe sweep is saved")[0])
