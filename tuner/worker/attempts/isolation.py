"""Gives an attempt its own copy of the project, and notices when it has used files that are not its own."""

import glob
import os
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

from tuner.cluster.containers.images import describe_image
from tuner.metrics.records import plain
from tuner.programs.code import FrozenCode
from tuner.programs.command.config import read_config
from tuner.programs.command.placeholders import fill_argument, keys_in
from tuner.space import grid
from tuner.space.program import ProgressSpec
from tuner.store.paths import is_run_folder
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.trials.attempt import Attempt, read_facts
from tuner.store.trials.claims import Claim
from tuner.workspace.common_writes import CommonPlaces
from tuner.workspace.globs import Globs
from tuner.workspace.manifest import Manifest
from tuner.workspace.redirect import Redirect
from tuner.workspace.words import words_in
from tuner.workspace.working_folder import WorkingFolder

T = TypeVar("T")

SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")


def is_mid_curve(labels: Sequence[float], progress: ProgressSpec) -> bool:
    """True if more lies before the first report than between two: 4, 5, 6, but not 5, 10, 15."""
    gaps = [after - before for before, after in pairwise(labels)]
    if labels[0] < 2 or not (gaps[1:] or gaps == [1]) or min(gaps) <= 0:
        return False
    before = labels[0] if progress.start is None else labels[0] - progress.start + max(gaps)
    is_regular = max(gaps) < 1.1 * min(gaps)  # episodes, for one, are not
    return before > max(gaps) * (1.5 if is_regular else 10)


class Isolation:
    """Keeps a trial's writes in its own working folder. The built-in trainer has none, and needs nothing."""

    def __init__(self, claim: Claim, code: FrozenCode) -> None:
        self._claim, self._code, version = claim, code, claim.version
        self._is_needed = version.program.has_working_folder
        self._manifest = (self._is_needed and code.manifest()) or Manifest(version.project)
        self._working = WorkingFolder(claim.trial.folder, self._manifest.working_name)
        self.path = self._working.path
        variables = dict(os.environ) | version.profile.env | version.sweep.env
        self._redirect = Redirect(self._manifest, self.path, variables)
        self._places: CommonPlaces | None = None

    def tidy(self, before: Attempt | None) -> None:
        """Leave only what earlier attempts wrote, in the place where this one looks for it."""
        if not self._is_needed or self._claim.attempt.number == 1:
            return
        facts, version = before and read_facts(before.folder), self._claim.version
        if facts and facts.sweep == version.sweep.name and facts.version != version.number:
            # New code may come from a project that has been renamed, or that reaches further up.
            folder = SweepFolder(self._code.folder.parent)
            then = folder.version(facts.version)
            manifest = folder.code(then.code).manifest() or Manifest(then.project)
            self._working.take_over(WorkingFolder(self._claim.trial.folder, manifest.working_name))
        self._working.clear()  # after an attempt that was killed

    def prepare(self) -> None:
        if not self._is_needed:
            return
        claim = self._claim
        self._places = CommonPlaces(self._common_places(), self._may_write_in())
        if claim.spec.parent:
            self._working.inherit(WorkingFolder(claim.trial.out / claim.spec.parent, self._working.inner))
        outputs = Globs(claim.version.program.output_patterns(claim.spec.params))
        self._working.fill(self._manifest, self._code.project, outputs, self._redirect.script)

    def clear(self) -> None:
        """Remove the unchanged copies, unless a successor is using the folder by now."""
        if self._places and not self._claim.attempt.is_superseded():
            self._working.clear()

    def redirected(self, value: T) -> T:
        """Arguments or values, with their paths into the project redirected to the trial's copy."""
        return self._redirect.value(value) if self._is_needed else value

    def setup(self) -> str:
        """The lines of `program.setup`, with their paths into the project redirected."""
        return self._redirect.shell("\n".join(self._claim.version.sweep.program.setup))

    def variables(self, given: dict[str, str]) -> dict[str, str]:
        """`given`, and those that it inherits, with their paths into the project redirected."""
        if not self._is_needed:
            return given
        version, own = self._claim.version, str(self.path)
        inherits = describe_image(version.image, version.profile) == "none"
        variables = {
            name: moved
            for name, value in ((dict(os.environ) if inherits else {}) | given).items()
            if (moved := value if name == "HOME" else self._redirect.text(value)) != value or name in given
        }
        places = {"PWD": own, "SLURM_SUBMIT_DIR": own, "TUNE_WORK_DIR": own}
        return variables | places | {"TUNE_PROJECT_DIR": self._manifest.root}

    def breach(self, first_labels: Sequence[float] | None) -> str:
        """Why the results may be another run's, or nothing. `first_labels`: the trial's first progress."""
        if self._places and (written := self._places.written()):
            return (
                f"{written[1]} was written while the trial ran, and the entry gives all trials the same "
                f"{written[0]}, so one may continue from another. Use a relative path or {{output}} there; "
                "if they are meant to share it, as a cache, add it to program.share"
            )
        claim, progress = self._claim, self._claim.version.sweep.program.progress
        if (
            not (self._is_needed and first_labels and is_mid_curve(first_labels, progress))
            or claim.spec.parent
        ):
            return ""
        if claim.attempt.number > 1 and not claim.trial.attempts()[0].position:
            return ""  # its first attempt may have saved, and been killed before it could report
        start = plain(first_labels[0])
        return (
            f"its first attempt began at {progress.key} {start}, as if it continued another run. "
            "Add that run's checkpoint to program.omit, or have the program save to a relative path. "
            f'If it is meant to begin there, add "start": {start} to program.progress'
        )

    def _common_places(self) -> list[str]:
        """The absolute paths in the entry and its config that mean the same for all trials."""
        sweep = self._claim.version.sweep
        varying = set(grid.varying(sweep))
        alike = {key: value for key, value in self._claim.spec.params.items() if key not in varying}
        others = [value for name, value in sweep.env.items() if name not in SEARCH_PATHS]
        if sweep.program.config:
            texts = read_config(self._code.project / sweep.program.config).texts()
            others += [text for key, text in texts.items() if key not in self._claim.spec.params]
        arguments = [fill_argument(word, alike) for word in (sweep.command or [])[1:]]
        words = map(os.path.expandvars, map(os.path.expanduser, words_in([arguments, alike, others])))
        paths = (os.path.normpath(word) for word in words if word.startswith("/") and not keys_in(word))
        return [path for path in dict.fromkeys(paths) if not self._redirect.path(path)]

    def _may_write_in(self) -> Callable[[str], bool]:
        """A test for what is shared, and for the folders in which tune and the user themselves write."""
        version, manifest = self._claim.version, self._manifest
        exempt = [str(self._claim.trial.out), *map(manifest.original, manifest.shared)]
        exempt += filter(None, [version.data, version.image])
        patterns = [glob.escape(each) for path in exempt for each in (path, os.path.realpath(path))]
        patterns += [os.path.expandvars(os.path.expanduser(each)) for each in version.sweep.program.share]  # noqa: PTH111
        shared = Globs(f"{pattern}/**" for pattern in patterns)

        def is_exempt(path: str) -> bool:
            is_other_run = Path(path).parent == self._claim.trial.out.parent and is_run_folder(Path(path))
            return path == manifest.root or shared.match(path) or is_other_run

        return is_exempt
