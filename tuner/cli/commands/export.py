import shutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tuner.cli import options
from tuner.cli.options import flag, option
from tuner.cli.views.files import write_file, writing
from tuner.cli.views.text import note
from tuner.common.errors import UserError, did_you_mean
from tuner.common.files import replacing
from tuner.report.trackers import TRACKERS

if TYPE_CHECKING:
    from tuner.report.load.folders import Folder
    from tuner.report.standings.standings import Standings

FORMATS = {
    "csv": (".csv",),
    "markdown": (".md",),
    "latex": (".tex",),
    "optuna": (".log", ".journal"),
    "weights": (".pt", ".pth"),
    **dict.fromkeys(TRACKERS, ()),
}


def export(
    outs: options.Outs = None,
    output: Annotated[
        Path | None,
        option(
            "FILE", "Default: standard output, or for a tracker the folder FORMAT-runs.", "--output", "-o"
        ),
    ] = None,
    kind: Annotated[
        str | None,
        option("FORMAT", f"{', '.join(FORMATS)}. Default: by FILE's ending, or csv.", "--format"),
    ] = None,
    curves: Annotated[bool, flag("--curves", "CSV with a row per epoch, not per trial.")] = False,
    follow: Annotated[bool, flag("--follow", "Keep a tracker up to date until the sweep ends.")] = False,
    top: options.Top = None,
    selection: options.Selection = options.ALL_TRIALS,
) -> None:
    """Export CSV, tables, a tracker's runs or the winner's weights."""
    output = output and output.expanduser()
    kind = format_of(kind, output)
    if curves and kind != "csv":
        raise UserError(f"--curves is for CSV, not {kind}; leave it out or add --format csv")
    if follow and kind not in TRACKERS:
        raise UserError(
            f"--follow is for a tracker, not {kind}; add --format with one of {', '.join(TRACKERS)}"
        )
    if top and kind in ("optuna", "weights", *TRACKERS):
        raise UserError(f"--top is for tables, not {kind}; choose trials with --where")
    if kind == "weights" and not output:
        raise UserError("weights need a file; add --output winner.pt")
    standings = selection.load(outs)
    if not standings.folders:
        raise UserError(options.NO_FOLDER)
    if kind in TRACKERS:
        _feed(kind, output or Path(f"{kind}-runs"), standings.folders, selection, follow)
        return
    if kind == "weights" and output:
        _export_weights(standings, output)
        return
    text = _text(kind, standings, top, curves)
    if not output:
        sys.stdout.buffer.write(text.encode(errors="replace"))
        return
    if kind == "csv" and not text.isascii():
        text = "\ufeff" + text  # without the mark, Excel reads accents as another alphabet
    write_file(output, text)
    hint = f"; open it with: optuna-dashboard {output}" if kind == "optuna" else ""
    note(f"Wrote {output}{hint}")


def format_of(kind: str | None, output: Path | None) -> str:
    known = ", ".join(FORMATS)
    if kind is None:
        ending = output.suffix.lower() if output and output.suffix else ".csv"
        kind = next((name for name, endings in FORMATS.items() if ending in endings), None)
        if kind is None:
            raise UserError(f"{output}: the ending names no format; add --format with one of {known}")
    if kind not in FORMATS:
        raise UserError(f"--format: `{kind}` is none of {known}{did_you_mean(kind, FORMATS)}")
    return kind


def _text(kind: str, standings: "Standings", top: int | None, curves: bool) -> str:
    groups = standings.groups
    if kind == "optuna":
        from tuner.report.render.optuna_journal import journal

        return journal(groups)
    if kind == "csv":
        from tuner.report.render.frames import curves_frame, to_csv, trials_frame

        return to_csv(curves_frame(standings, top) if curves else trials_frame(standings, top))
    from tuner.report.render.markup import tables

    if groups and not any(group.ranked for group in groups):
        note("No trial is ranked, so there is no table; `tune best` says why.")
    return tables(kind, standings, top)


def _feed(
    kind: str, output: Path, folders: "Sequence[Folder]", selection: options.Selection, follow: bool
) -> None:
    from tuner.cli.views.watch import looks_at
    from tuner.common.wording import count
    from tuner.report.trackers import tracker

    with writing(output):
        fed = tracker.open_tracker(kind, output)
    for fresh, _ in looks_at(folders) if follow else [(folders, False)]:
        runs, points = tracker.export(fed, selection.standings(fresh).chosen)
        if runs or not follow:
            note(f"Added {count(points, 'point')} to {count(runs, 'run')}.")
    note(f"To look at them: {fed.how_to_look}")


def _copy_checkpoint(source: Path, output: Path) -> None:
    """Copy the checkpoint file or folder of a user's program as it is, since its format is unknown."""
    if output.resolve().is_relative_to(source.resolve()):
        raise UserError(f"{output}: this is the checkpoint itself; choose another --output")
    with writing(output):
        if source.is_dir():
            shutil.copytree(source, output)
        else:
            with source.open("rb") as saved, replacing(output, mode=source.stat().st_mode & 0o777) as copy:
                shutil.copyfileobj(saved, copy)


def _export_weights(standings: "Standings", output: Path) -> None:
    from tuner.report.render.commands import checkpoint
    from tuner.store.trials.named_checkpoints import named_checkpoints
    from tuner.workspace.manifest import some_of

    best = standings.winner()
    source = checkpoint(best)
    if source is None and (named := list(named_checkpoints(best.folder.path, best.record, best.program))):
        _copy_checkpoint(named[-1], output)
        others = f" Its others are {some_of([path.name for path in named[:-1]])}." if named[:-1] else ""
        note(f"Wrote {output}: a copy of {named[-1]}, the newest checkpoint of the winner.{others}")
        return
    if source is None:
        if folder := best.checkpoints:
            problem = "the winner left no checkpoint of the built-in trainer"
            raise UserError(f"{problem}; copy its own from {folder}")
        raise UserError(f"{best.record.id}: the winner has no checkpoint; `tune show` says how to retrain it")
    if find_spec("torch") is None:
        raise UserError("exporting weights needs torch; install it with: pip install 'tune-slurm[train]'")
    if output.resolve() == source.resolve():
        raise UserError(f"{output}: this is the checkpoint itself; choose another --output")
    from tuner.train.weights import export_weights

    with writing(output):
        export_weights(source, output)
    note(f"Wrote {output}: the state dict of {best.record.id}")
