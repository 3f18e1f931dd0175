"""What a program saves, how it may be told to continue, and whether it then goes on as if undisturbed."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.metrics.discovery.files import glob_of, written_files
from tuner.programs.pausing.checkpoints import ENDINGS, is_log
from tuner.rehearsal.checks.files import names_read
from tuner.rehearsal.drafting.settings import Setting
from tuner.rehearsal.run import Run, without_repeats
from tuner.workspace.globs import Globs

_SAVE = re.compile(r"(?i)ckpt|checkpoint|state|snapshot|last|resume|save|weights|model")
_NO_SAVE = re.compile(
    r"(?i).*\.(ya?ml|png|jpe?g|pdf|svg|py|mp4|html|md|tmp)|(args|config|hparams|opts?)\.\w+"
)
_NUMBERED_FOLDER = re.compile(r"(?i)(checkpoint|ckpt|step|epoch|iter|global_step)[-_=]?\d+")
# The names of options that continue a training, the likeliest first.
_RESUMES = (
    r"(auto_?)?resume(_(from|path|file|dir|ckpt|checkpoint|training|run))*",
    r"ckpt_path|(continue|restore|restart)(_(from|path|train|training|ckpt|checkpoint))*",
    r"(load|from|init)_(from|ckpt|checkpoint|path)|load|checkpoint(_path|_file)?|ckpt",
)
WITHIN_NOISE = 2  # times the difference between two undisturbed runs


def saved_globs(run: Run) -> list[str]:
    """Globs for what looks like the run's checkpoints, the likeliest first."""
    found = {}
    for path in written_files(run.files):
        relative = Path(os.path.relpath(path, run.trial.folder))
        folder = next(
            (up for up in path.parents[: len(relative.parts) - 1] if _NUMBERED_FOLDER.fullmatch(up.name)),
            None,
        )
        is_save = path.suffix in ENDINGS or _SAVE.search(
            f"{path.parent.name * (path.parent != run.work)}/{path.name}"
        )
        if (folder or is_save) and not is_log(path) and not _NO_SAVE.fullmatch(path.name):
            name = (folder or path).name.lower()
            is_latest = re.search("last|latest|ckpt|checkpoint|state", name) is not None
            rank = ("best" in name or "final" in name, not folder, not is_latest, "last" not in name)
            found[glob_of(folder or path, run.files)] = rank
    return sorted(found, key=found.__getitem__)


def resume_options(settings: Sequence[Setting]) -> list[Setting]:
    unset = [each for each in settings if not each.config and (not each.value or each.value == "scratch")]
    return [each for names in _RESUMES for each in unset if each.is_called(names)]


def ways_to_continue(
    run: Run, settings: Sequence[Setting], foreseen: Sequence[str] = ()
) -> Iterator[dict[str, Any]]:
    """Keys of `program` that may make it continue, the likeliest first.

    `foreseen`: globs for its saves by its source. They count where it has an option to resume.
    """
    globs = saved_globs(run)
    if not globs and run.was_stopped and resume_options(settings):
        inputs = names_read(run)  # a trial starts without what matches
        globs = [each for each in foreseen if not any(map(Globs([each]).match, inputs))]
    if any(run.files.checkpoints.glob("*")) and "{checkpoints}" not in " ".join(
        run.version.sweep.command or ()
    ):
        yield {}  # it knows of tune, and so of the stop file
    for pattern in globs[:1]:
        ways: list[list[str]] = []
        for option in resume_options(settings)[:2]:
            if isinstance(option.spelling, dict):
                ways.append(shlex.split(option.spelling.get("true", "")))
            else:
                values = ["resume"] if option.value == "scratch" else ["{checkpoint}"]
                ways += [
                    [word.replace("{}", each) for word in shlex.split(option.spelling)] for each in values
                ]
        yield from ({"checkpoint": pattern, "resume": way} for way in [*filter(None, ways), []])


@dataclass(frozen=True)
class Comparison:
    """A continued run beside the undisturbed one."""

    got: float  # the value at which they differ most after the kill
    expected: float
    noise: float  # how far they differed before it
    index: int  # of `expected`
    started_over: bool  # its values are more like the first than like those that were due

    @property
    def gap(self) -> float:
        return abs(self.got - self.expected)

    @property
    def is_exact(self) -> bool:
        return self.gap <= 1e-6 * abs(self.expected)


def compare(undisturbed: list[float], before: list[float], after: list[float]) -> Comparison | None:
    """How a continued run's values compare with the undisturbed run's; None if they share no point.

    A continued run may repeat some points, and may begin with a value that it takes before training.
    """
    undisturbed, before, after = map(without_repeats, (undisturbed, before, after))
    noise = max((abs(one - other) for one, other in zip(before, undisturbed, strict=False)), default=0.0)

    def worst(start: int, skipped: int) -> tuple[float, int, float]:
        pairs = list(zip(after[skipped:], undisturbed[start:], strict=False))
        return max((abs(got - due), start + at, got) for at, (got, due) in enumerate(pairs))

    fits = [
        (worst(start, skipped), skipped)
        for skipped in (0, 1)
        for start in range(1, min(len(before) + 2, len(undisturbed)))
        if len(after) > 2 * skipped and start + len(after) - skipped > min(len(before), len(undisturbed) - 1)
    ]
    if not fits:
        return None
    (gap, index, got), _ = min(fits)
    from_start = min(worst(skipped, skipped)[0] for skipped in (0, 1) if after[skipped:])
    is_telling = abs(undisturbed[0] - undisturbed[index]) > WITHIN_NOISE * noise
    return Comparison(got, undisturbed[index], noise, index, is_telling and from_start <= gap)
