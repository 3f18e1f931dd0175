import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli import options
from tuner.cli.views.files import write_file
from tuner.cli.views.text import note
from tuner.errors import UserError, did_you_mean

if TYPE_CHECKING:
    from tuner.report.analysis.ranking import Group

FORMATS = {
    "csv": (".csv",),
    "markdown": (".md",),
    "latex": (".tex",),
    "optuna": (".log", ".journal"),
    "weights": (".pt", ".pth"),
}


def export(
    outs: options.Outs = None,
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
    top: options.Top = None,
    selection: options.Selection = options.ALL_TRIALS,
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
    folders, groups = selection.load(outs)
    if not folders:
        raise UserError(options.NO_FOLDER)
    if kind == "weights" and output:
        from tuner.cli.commands.export_weights import export_winner

        export_winner(groups, output, selection.last)
        return
    text = _text(kind, groups, top, curves, selection.last)
    if not output:
        sys.stdout.buffer.write(text.encode(errors="replace"))
        return
    if kind == "csv" and not text.isascii():
        text = "\ufeff" + text  # without the mark, Excel reads accents as another alphabet
    write_file(output, text)
    hint = f"; open it with: optuna-dashboard {output}" if kind == "optuna" else ""
    note(f"Wrote {output}{hint}")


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
