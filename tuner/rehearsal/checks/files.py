"""What a run read and wrote, and the `share`, `omit` and `{output}` that follow from it."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from tuner.common.errors import UserError
from tuner.common.state import Cause
from tuner.control.submission.manifests import rules_for
from tuner.metrics.discovery.files import glob_of, written_files
from tuner.programs.command.config import FORMATS
from tuner.programs.pausing.checkpoints import ENDINGS, is_log
from tuner.rehearsal.checks.check import Check
from tuner.rehearsal.drafting.draft import Draft
from tuner.rehearsal.drafting.outputs import FOR_OUTPUT, is_shared, redirect, shared_write
from tuner.rehearsal.drafting.settings import settings_of
from tuner.rehearsal.run import Run
from tuner.workspace.manifest import Why, some_of
from tuner.workspace.planning import plan_manifest

_WEIGHTS = re.compile(r"\.(pt|pth|pth\.tar|ckpt|keras)$")
_LATEST_SAVE = re.compile(r"(?i)(?<![a-z])(last|latest)(?![a-z])|^(checkpoint|ckpt)[\W\d_]")
_OLD_RESULTS = re.compile(
    r"(?i)(.*[/_])?(out|outputs?|checkpoints?|ckpts?|logs?|wandb|runs|results?|mlruns|experiments?)([-_/].*)?"
)


def prepare_files(draft: Draft, project: Path) -> None:
    """Before the first run: keep it from the user's own results, and give it what the command names."""
    for setting in settings_of(draft.start.command, None):
        is_place = isinstance(setting.value, str) and not setting.value.startswith("{")
        if is_place and setting.is_called(FOR_OUTPUT) and not is_shared(setting, draft.sweep()):
            path = os.path.relpath(project / setting.value, project)
            is_apart = path.startswith("..") or setting.value.startswith(("/", "~")) or "$" in setting.value
            if is_apart or (project / path).resolve() != project.resolve() / path:
                redirect(draft, setting)
            elif path != "." and (project / path).is_dir() and not any((project / path).glob("*.py")):
                draft.add("omit", [glob.escape(path)])
    draft.add("share", list(_beside(" ".join([*draft.start.command, *draft.start.setup]), project)))
    rules = replace(rules_for(draft.sweep(), project), shares_large=True)
    large = [
        glob.escape(name) for name, why in plan_manifest(project, rules).shared.items() if why == Why.LARGE
    ]
    for name in (
        large if len(large) < 10 else dict.fromkeys(re.sub(r"[^/]*(\.\w+)$", r"*\1", each) for each in large)
    ):
        is_old = _OLD_RESULTS.fullmatch(name) and name.split("/")[0] not in " ".join(draft.start.command)
        draft.add("omit" if is_old else "share", [name])


def _beside(text: str, project: Path) -> Iterator[str]:
    """The paths beside the project that the text names, and that a trial would lack."""
    for name in dict.fromkeys(re.findall(r"(?<![\w./])(?:\.\./)+\w[\w.-]*", text)):
        is_data = name in ("../data", "../dataset", "../datasets")
        if (path := project / name).exists() and not is_data and not project.is_relative_to(path.resolve()):
            yield glob.escape(name)


def mend_files(draft: Draft, run: Run, project: Path, *, has_numbers: bool) -> bool:
    """Change the draft by what the run touched. True if it must run again."""
    if _mend_writes_outside(draft, run, project):
        return True
    read, written = names_read(run), {os.path.relpath(path, run.work) for path in written_files(run.files)}
    had = [
        name for name in read if name in run.manifest.copied and Path(name).suffix not in (".py", *FORMATS)
    ]
    kinds = {glob_of(run.work / name, run.files) for name in written}
    is_amiss = run.record.cause == Cause.ISOLATION or (run.is_complete and not has_numbers)
    named = " ".join(draft.start.command)
    stale = [
        name
        for name in [*had, *(name for name in read if name.endswith(".json") and name in written)]
        if name in run.manifest.copied
        and (glob_of(run.work / name, run.files) in kinds or (is_amiss and name.endswith(ENDINGS)))
        and (is_amiss or name not in named or name in written)
        and (is_amiss or name in written or name.endswith(ENDINGS))
    ]
    if run.is_complete and not any(each.values[1:] for each in run.numbers if each.is_result):
        # It may have found a finished training of the user's, and only tested that.
        stale += [name for name in had if _LATEST_SAVE.search(Path(name).name) and name not in named]
    added_to = (name for name in written if name in run.manifest.copied)
    stale += [
        name for name in added_to if is_log(Path(name)) or (name.endswith(".json") and name not in read)
    ]
    if draft.add(
        "omit", [name for name in map(glob.escape, stale) if name not in draft.program.get("share", ())]
    ):
        return True
    if not run.has_failed:
        return False
    missing = [name for name in read if (project / name).exists() and not (run.work / name).exists()]
    omitted = [
        each for each in draft.program.get("omit", []) if any(name.startswith(each) for name in missing)
    ]
    code = "\n".join([*missing, *run.last_lines(), run.manifest.code_text(project)])
    inputs = [each for each in omitted if not any(name.startswith(each) for name in written)]
    files = [
        glob.escape(name) for name in missing if name.startswith(tuple(inputs)) and (project / name).is_file()
    ]
    return draft.add("share", [*files, *_beside(code, project)])


def omit_unread_saves(draft: Draft, run: Run, project: Path) -> None:
    """Unshare the large checkpoints that a cut-short run did not read. A later save could replace them."""
    read, named = names_read(run), " ".join([*draft.start.command, *draft.start.setup])
    for pattern in list(draft.program.get("share", [])):
        tops = [project / name for name in glob.glob(pattern, root_dir=project)]  # noqa: PTH207
        files = (path for top in tops for path in [top, *islice(top.rglob("*"), 1000)])
        is_read = any(
            Path(name).is_relative_to(os.path.relpath(top, project)) for top in tops for name in read
        )
        if not is_read and pattern not in named and any(_WEIGHTS.search(path.name) for path in files):
            draft.add("omit", [pattern])


def names_read(run: Run) -> list[str]:
    """Relative to the project."""
    work = run.work.resolve()
    paths = (path for path in run.received.all("read") if "/work/" in path)
    return [os.path.relpath(path, work if path.startswith(str(work)) else run.work) for path in paths]


def common_outputs(run: Run) -> list[str]:
    """Files outside the trial that the program tried to replace, or saves again and again."""
    written = [each["path"] for each in run.received.all("wrote") if not each["only_adds"]]
    kinds = Counter(re.sub(r"\d+", "", path) for path in written)
    repeated = (path for path in written if kinds[re.sub(r"\d+", "", path)] > 1 and not _is_cache(path))
    is_temporary = re.compile(r"/(tmp|pymp-|torch-shm)[^/]{6,}(/|$)").search
    lasting = [path for path in repeated if os.path.exists(path) or not is_temporary(path)]  # noqa: PTH110
    return list(dict.fromkeys([*run.received.all("refused"), *lasting]))


def _is_cache(path: str) -> bool:
    """Downloads and prepared data, which trials are meant to share."""
    is_save = re.search(r"(?i)(ckpt|checkpoint|last|best|state)[^/]*$", path)
    return not is_save and re.search(r"(?i)/[^/]*(data|cache)[^/]*/", path) is not None


def remove_own_outputs(run: Run) -> None:
    """The saves that the rehearsal itself created outside, from which a later run could continue."""
    new = {each["path"] for each in run.received.all("wrote") if each["is_new"]}
    for path in new.intersection(common_outputs(run)):
        with suppress(OSError):
            Path(path).unlink()


def _mend_writes_outside(draft: Draft, run: Run, project: Path) -> bool:
    common = common_outputs(run)
    remove_own_outputs(run)
    once = [each["path"] for each in run.received.all("wrote") if not each["only_adds"]]
    settings = [
        each for each in settings_of(draft.start.command, run.received) if isinstance(each.value, str)
    ]
    for path in [*common, *(once if run.record.cause == Cause.ISOLATION else ())]:
        places = {
            each.key: (project / Path(each.value).expanduser()).resolve()
            for each in settings
            if each.value and "\0" not in each.value and each.value[0] != "~" or each.value.startswith("~/")
        }
        above = [
            each
            for each in settings
            if Path(path).is_relative_to(places.get(each.key, "-"))
            and not project.resolve().is_relative_to(places[each.key])
        ]
        setting = max(above, key=lambda each: len(str(places[each.key])), default=None)
        large = [
            each
            for each in draft.program.get("share", [])
            if Path(path).is_relative_to((project / each).resolve())
        ]
        if setting and path not in common and setting.is_called(r".*(data|cache|root).*"):
            return draft.add("share", [glob.escape(setting.value)])
        if setting and (setting.words or setting.aliases) and not setting.is_called(".*data.*"):
            redirect(draft, setting)
            return True
        if large:
            return draft.add("omit", large)
        if path in common:
            raise UserError(shared_write(path))
    return False


def configs_read(run: Run, command: list[str]) -> list[Path]:
    """The project's config files that the command names, or else those that the program read."""
    named = [os.path.normpath(word.rpartition("=")[2]) for word in command]
    names = (name for name in [*named, *names_read(run)] if name in run.manifest.copied)
    found = [Path(name) for name in dict.fromkeys(names) if Path(name).suffix in FORMATS]
    return [path for path in found if run.manifest.copied[str(path)] < 10**5][:5]


def files_check(run: Run) -> Check:
    if common := common_outputs(run):
        remove_own_outputs(run)
        return Check("files", False, shared_write(common[0]), blocks=True)
    spec = run.version.sweep.program
    written = list(dict.fromkeys(glob_of(path, run.files) for path in written_files(run.files)))
    wrote = [each["path"] for each in run.received.all("wrote")]
    outside = [path for path in dict.fromkeys(wrote) if os.path.exists(path)]  # noqa: PTH110
    shared = [name for name, why in run.manifest.shared.items() if why not in (Why.ENVIRONMENT, Why.IMAGE)]
    parts = [f"writes {some_of(written, 5)} in its own copy of the project" if written else "writes none"]
    parts += [f"all trials share {some_of(shared, 5)}"] * bool(shared)
    parts += [f"they start without {some_of(spec.omit, 5)}"] * bool(spec.omit)
    parts += [f"outside that copy it wrote {some_of(outside, 3)}"] * bool(outside)
    return Check("files", True, "; ".join(parts))
