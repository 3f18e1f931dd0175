"""From a sweep to the manifest of its project."""

import glob
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tuner.common.errors import UserError, did_you_mean
from tuner.common.files import names_in
from tuner.programs.code import FrozenCode
from tuner.programs.command.placeholders import fill_argument, keys_in
from tuner.programs.kinds import program_of
from tuner.space import grid
from tuner.space.spelling import spell
from tuner.space.sweep import Sweep
from tuner.store import format_1
from tuner.store.paths import output_root
from tuner.store.sweeps.folder import Version
from tuner.workspace.globs import Globs
from tuner.workspace.manifest import Manifest, Why, some_of
from tuner.workspace.planning import Rules, plan_manifest
from tuner.workspace.words import words_in

MOST_BYTES_OF_LINKED = 2 * 10**9  # an earlier release's entry could not say what to share, so more is copied
MOST_SPELLINGS = 100  # of one glob with `{key}` in it


def manifest_for(version: Version, out: Path) -> Manifest | None:
    """The manifest of `version.project` as it is now; None if trials need no project. It writes nothing."""
    if not version.program.needs_project:
        return None
    root = Path(version.project)
    if not root.is_dir():
        raise UserError(
            f"{root}: the project is no longer there; submit again from where it is, with --new-code"
        )
    if out.resolve() == root.resolve():
        raise UserError(f"{out}: the output cannot be the project's own folder; choose another --out")
    if root == (code := FrozenCode(root.parent)).project and code.package.is_dir():
        return code.manifest() or manifest_of_linked(code, version)  # as for `tune doctor` and `tune test`
    rules = _rules_of(version)
    for name in rules.share:
        if not glob.has_magic(name) and not os.path.lexists(path := root / name):
            fix = did_you_mean(path.name, names_in(path.parent)) or "; create it, or correct the path"
            raise UserError(f"{version.sweep.name}: program.share names {name}, which is not in {root}{fix}")
    # Where `runs` is a link, sharing it would put every trial's own `runs/...` into one folder.
    ours = [out, out.parent] if out.parent.is_symlink() and out.parent == root / output_root() else [out]
    places = dict.fromkeys(map(str, ours), Why.RUN_FOLDER) | dict(rules.places)
    return plan_manifest(root, replace(rules, places=places))


def manifest_of_linked(code: FrozenCode, version: Version) -> Manifest:
    """A manifest for a project that an earlier release froze in part, with links to the rest.

    Trials get copies of that rest too.
    """
    beside = format_1.neighbours(code.folder)
    rules = replace(_rules_of(version), shares_large=True, most_bytes=MOST_BYTES_OF_LINKED)
    links = (path for path in code.project.iterdir() if path.is_symlink())
    root = next((link.readlink().parent for link in links), Path(version.project))
    manifest = plan_manifest(root, rules, code.project, beside)
    return replace(manifest, depth=max((name.count("../") for name in beside), default=1))


def _rules_of(version: Version) -> Rules:
    places = {place: why for place, why in ((version.data, Why.DATA), (version.image, Why.IMAGE)) if place}
    places = {place: why for place, why in places.items() if Path(place).is_absolute()}
    return replace(rules_for(version.sweep, Path(version.project)), places=places)


def rules_for(sweep: Sweep, root: Path) -> Rules:
    program, spec = program_of(sweep), sweep.program

    def relative(names: list[str]) -> list[str]:
        """The names as paths within the project. Absolute paths that lie elsewhere are left out."""
        inside = (os.path.expanduser(name).removeprefix(f"{root}/") for name in names)  # noqa: PTH111
        return [os.path.normpath(name) for name in inside if not name.startswith("/")]

    values = [grid.values_of(sweep, key) for key in grid.all_keys(sweep)]
    words = relative(list(dict.fromkeys(words_in([sweep.command, spec.resume, sweep.env, values]))))
    return Rules(
        share=relative(spec.share),
        omit=relative(spec.omit),
        outputs=[each for pattern in program.output_patterns({}) for each in _spellings(pattern, sweep)],
        config=[glob.escape(spec.config)] if spec.config else [],
        named=[each for word in words for each in _spellings(glob.escape(word), sweep)],
        shares_large=not program.has_working_folder,
    )


def _spellings(pattern: str, sweep: Sweep) -> Iterator[str]:
    """The globs that `pattern` becomes in the trials. There are none for one with `{output}` in it."""
    options = {
        key: [glob.escape(spell(value)) for value in grid.values_of(sweep, key)]
        + ["[0-9-]*"] * bool(grid.range_of(sweep, key))
        for key in keys_in(pattern)
    }
    for values in itertools.islice(itertools.product(*options.values()), MOST_SPELLINGS):
        yield fill_argument(pattern, dict(zip(options, values, strict=True)))


def warnings_about(manifest: Manifest, sweep: Sweep) -> list[str]:
    """Where the entry seems to expect files that the manifest does not give it."""
    rules, notes = rules_for(sweep, Path(manifest.root)), []
    shared = Globs(f"{glob.escape(name)}/**" for name in manifest.shared)
    outside = (name for name in rules.named if re.match(r"(\.\./)+[^.]", name) and not shared.match(name))
    if missing := [name for name in outside if os.path.lexists(manifest.original(name))]:
        notes.append(
            f"The entry names {some_of(missing)}, outside the project, which trials start without. "
            "Add what they should read to program.share."
        )
    for key, patterns in (("share", rules.share), ("omit", rules.omit)):
        names = [*manifest.shared, *manifest.omitted]
        idle = [each for each in patterns if not any(map(Globs([each]).match, names))]
        if idle := [each for each in idle if not os.path.lexists(manifest.original(each))]:
            notes.append(f"program.{key}: nothing in the project matches {some_of(idle)}.")
    return notes
