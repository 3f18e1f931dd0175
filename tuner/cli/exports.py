"""`tune report` and `tune export`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli.output import note
from tuner.cli.selection import By, Goal, Last, MergeSeeds, Metric, Outs, Top, Where, load
from tuner.errors import UserError, did_you_mean

if TYPE_CHECKING:
    from tuner.report.analysis.ranking import Group
    from tuner.report.load.folders import Folder

FORMATS = {
    "csv": (".csv",),
    "markdown": (".md",),
    "latex": (".tex",),
    "optuna": (".log", ".journal"),
    "weights": (".pt", ".pth"),
}


def register(app: typer.Typer) -> None:
    app.command()(report)
    app.command()(export)


def report(
    outs: Outs = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: report.html in OUT.")
    ] = None,
    figures: Annotated[
        list[str] | None, typer.Option(metavar="png|pdf", help="Also write each plot as a file, for a paper.")
    ] = None,
    by: By = None,
    where: Where = None,
    last: Last = False,
    merge_seeds: MergeSeeds = False,
    metric: Metric = None,
    goal: Goal = None,
) -> None:
    """Write one HTML file, with plots, that opens offline."""
    from tuner.report.load.opening import short_path
    from tuner.report.render.html import render

    kinds = list(dict.fromkeys(kind.strip().lower() for each in figures or [] for kind in each.split(",")))
    if unknown := set(kinds) - {"png", "pdf"}:
        raise UserError(f"--figures: `{min(unknown)}` is neither png nor pdf")
    folders, groups = load(
        outs, where=where, by=by, last=last, merge_seeds=merge_seeds, metric=metric, goal=goal
    )
    _need(folders)
    output = output.expanduser() if output else _usual_place(folders)
    _write(output, render(folders, groups, last=last))
    print(short_path(output))
    if kinds:
        from tuner.report.render.figures import write_figures

        folder = output.with_name(f"{output.stem}-figures")
        with _writing(folder / "figure"):
            written = write_figures(groups, folder, kinds)
        print("\n".join(map(short_path, written)) or "No figures: there is nothing to plot yet.")


def export(
    outs: Outs = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    kind: Annotated[
        str | None,
        typer.Option(
            "--format", metavar="FORMAT", help=f"{', '.join(FORMATS)}. Default: by FILE's ending, or csv."
        ),
    ] = None,
    curves: Annotated[
        bool, typer.Option("--curves", help="CSV with a row per epoch, not per trial.")
    ] = False,
    top: Top = None,
    by: By = None,
    where: Where = None,
    last: Last = False,
    merge_seeds: MergeSeeds = False,
    metric: Metric = None,
    goal: Goal = None,
) -> None:
    """Export CSV, tables, an Optuna journal or the winner's weights."""
    output = output and output.expanduser()
    kind = _format(kind, output)
    if curves and kind != "csv":
        raise UserError(f"--curves is for CSV, not {kind}; leave it out or add --format csv")
    if top and kind in ("optuna", "weights"):
        raise UserError(f"--top is for tables, not {kind}; choose trials with --where")
    if kind == "weights" and not output:
        raise UserError("weights need a file; add --output winner.pt")
    folders, groups = load(
        outs, where=where, by=by, last=last, merge_seeds=merge_seeds, metric=metric, goal=goal
    )
    _need(folders)
    if kind == "weights" and output:
        _export_weights(groups, output, last)
    elif output:
        text = _text(kind, groups, top, curves, last)
        # Without the mark, Excel reads accents as another alphabet.
        _write(output, "\ufeff" * (kind == "csv" and not text.isascii()) + text)
        note(f"Wrote {output}" + (f"; open it with: optuna-dashboard {output}" if kind == "optuna" else ""))
    else:
        sys.stdout.buffer.write(_text(kind, groups, top, curves, last).encode(errors="replace"))


def _need(folders: "list[Folder]") -> None:
    if not folders:
        raise UserError("OUT: name a folder of results")


def _format(kind: str | None, output: Path | None) -> str:
    if kind is None:
        ending = output.suffix.lower() if output and output.suffix else ".csv"
        kind = next((name for name, endings in FORMATS.items() if ending in endings), None)
        if kind is None:
            raise UserError(
                f"{output}: the ending names no format; add --format with one of {', '.join(FORMATS)}"
            )
    if kind not in FORMATS:
        raise UserError(f"--format: `{kind}` is none of {', '.join(FORMATS)}{did_you_mean(kind, FORMATS)}")
    return kind


def _text(kind: str, groups: "Sequence[Group]", top: int | None, curves: bool, last: bool) -> str:
    if kind == "optuna":
        from tuner.report.render.optuna_journal import journal

        return journal(groups)
    if kind == "csv":
        from tuner.report.render.frames import curves_frame, to_csv, trials_frame

        return to_csv(curves_frame(groups, top) if curves else trials_frame(groups, top))
    from tuner.report.render.markup import tables

    return tables(kind, groups, top, last)


def _export_weights(groups: "Sequence[Group]", output: Path, last: bool) -> None:
    from importlib.util import find_spec

    from tuner.report.analysis.lookup import winner
    from tuner.report.render.commands import checkpoint

    best = winner(groups)
    source = checkpoint(best, last=last) if best.is_built_in else None
    if source is None:
        folder = best.folder.checkpoints(best.record)
        if folder:
            raise UserError(
                f"the winner left no checkpoint of the built-in trainer; copy its own from {folder}"
            )
        raise UserError(f"{best.record.id}: the winner has no checkpoint; `tune show` says how to retrain it")
    if find_spec("torch") is None:
        raise UserError("exporting weights needs torch; install it with: pip install 'tune-slurm[train]'")
    if output.resolve() == source.resolve():
        raise UserError(f"{output}: this is the checkpoint itself; choose another --output")
    from tuner.train.weights import export_weights

    with _writing(output):
        export_weights(source, output)
    note(f"Wrote {output}: the state dict of {best.record.id}")


def _usual_place(folders: "list[Folder]") -> Path:
    """In the run folder if there is just one, and never in a folder that the classic tuner owns."""
    from tuner.report.load.folders import LooseFolder

    if len(folders) == 1 and not isinstance(folders[0], LooseFolder):
        return folders[0].path / "report.html"
    for folder in folders:
        if isinstance(folder, LooseFolder) and Path.cwd().is_relative_to(folder.path.resolve()):
            raise UserError(f"{folder.path} is only read, never written to; say where with --output FILE")
    return Path("report.html")


def _write(path: Path, text: str) -> None:
    from tuner.files import replacing

    with _writing(path):
        content = text.encode(errors="replace")
        if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
            path.write_bytes(content)
        else:
            with replacing(path) as file:
                file.write(content)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise UserError(f"{path}: cannot write it ({error.strerror}); choose another --output FILE") from None
