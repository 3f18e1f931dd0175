from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tuner.cli import options
from tuner.cli.options import option
from tuner.cli.views.files import write_file, writing
from tuner.errors import UserError

if TYPE_CHECKING:
    from tuner.report.load.folders import Folder


def report(
    outs: options.Outs = None,
    output: Annotated[Path | None, option("FILE", "Default: report.html in OUT.", "--output", "-o")] = None,
    figures: Annotated[
        list[str] | None, option("png|pdf", "Also write each plot as a file, for a paper.")
    ] = None,
    selection: options.Selection = options.ALL_TRIALS,
) -> None:
    """Write one HTML file, with plots, that opens offline."""
    from tuner.report.load.folders import short_path
    from tuner.report.render.html import render

    kinds = list(dict.fromkeys(kind.strip().lower() for each in figures or [] for kind in each.split(",")))
    if unknown := set(kinds) - {"png", "pdf"}:
        raise UserError(f"--figures: `{min(unknown)}` is neither png nor pdf")
    folders, groups = selection.load(outs)
    if not folders:
        raise UserError(options.NO_FOLDER)
    output = output.expanduser() if output else _default_output(folders)
    write_file(output, render(folders, groups, last=selection.last))
    print(short_path(output))
    if kinds:
        from tuner.report.render.figures import write_figures

        folder = output.with_name(f"{output.stem}-figures")
        with writing(folder / "figure"):
            written = write_figures(groups, folder, kinds)
        print("\n".join(map(short_path, written)) or "No figures: there is nothing to plot yet.")


def _default_output(folders: "list[Folder]") -> Path:
    """In the run folder if there is just one, and never in a folder that the classic tuner owns."""
    if len(folders) == 1 and not folders[0].is_standalone:
        return folders[0].path / "report.html"
    for folder in folders:
        if folder.is_standalone and Path.cwd().is_relative_to(folder.path.resolve()):
            raise UserError(f"{folder.path} is only read, never written to; say where with --output FILE")
    return Path("report.html")
