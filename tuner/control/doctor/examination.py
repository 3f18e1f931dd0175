"""The checks in order, of what `tune submit` would run."""

from collections.abc import Iterator

from tuner.cluster.backend import Answer, Finding, backend_of, finding
from tuner.common.errors import UserError
from tuner.control.doctor import files
from tuner.control.submission.submit import Setup, SubmitOptions, set_up
from tuner.programs.kinds import load_sweep
from tuner.search.budget import most_trainings
from tuner.space.entries.overrides import COMMAND_LINE
from tuner.space.schema.validation import validate
from tuner.space.sweep import Resources, Sweep


def setup_for(options: SubmitOptions) -> Setup:
    """What `tune doctor` examines: an entry, or with an empty `model` the site's smallest request."""
    if options.model:
        sweep, _ = load_sweep(options.params, options.model, options.sub_conf, options.overrides)
        return set_up(sweep, options)
    resources = {}
    for key, value in options.overrides:
        section, _, name = key.partition(".")
        if section != "resources":
            raise UserError(f"--set {key} changes an entry; name one, as in `tune doctor ENTRY`")
        resources[name] = value
    sweep = Sweep("sweep", resources=validate(resources, Resources, COMMAND_LINE["resources"]))
    return set_up(sweep, options)


def examine(setup: Setup, *, has_entry: bool, job: Iterator[Finding] | None = None) -> Iterator[Finding]:
    """The findings, one by one. `job` runs a real job, but only if nothing else has failed."""
    has_failed = False
    for each in _without_a_job(setup, has_entry):
        has_failed |= each.status == "failed"
        yield each
    if job:
        yield from [Finding("job", "skipped", "mend what failed first")] if has_failed else job


def _without_a_job(setup: Setup, has_entry: bool) -> Iterator[Finding]:
    profile, parameters = setup.profile, None

    def image_starts() -> Answer:
        nonlocal parameters
        answer, parameters = files.image_starts(setup, has_entry=has_entry)
        return answer

    yield from backend_of(profile).examine(profile, setup.sweep.resources, setup.account, setup.folder.out)
    yield finding("modules", lambda: files.modules_load(setup))
    yield (image := finding("image", image_starts))
    if setup.program.executable:
        yield finding("program", lambda: files.program_is_there(setup))
    yield (binds := finding("binds", lambda: files.binds_work(setup), after=image))
    starts = image.status in ("ok", "warning") and binds.status != "failed"
    yield finding("data", lambda: files.data_readable(setup, has_entry=has_entry, image_works=starts))
    if (trainer := setup.program.trainer) and trainer.starts_from_weights:
        yield finding("weights", lambda: files.weights_load(setup, image_works=starts))
    trials = most_trainings(setup.sweep) if has_entry else None
    yield finding("output", lambda: files.output_fits(setup, trials, parameters))
    yield finding("group", lambda: files.group_right(setup))
