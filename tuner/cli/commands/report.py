from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tuner.cli import options
from tuner.cli.options import flag, option
from tuner.cli.views.files import write_file, writing
from tuner.cli.views.text import note
from tuner.common.errors import UserError
from tuner.common.wording import listing

if TYPE_CHECKING:
    from tuner.report.load.folders import Folder


def report(
    outs: options.Outs = None,
    output: Annotated[Path | None, option("FILE", "Default: report.html in OUT.", "--output", "-o")] = None,
    figures: Annotated[
        list[str] | None, option("png|pdf", "Also write each plot as a file, for a paper.")
    ] = None,
    watch: Annotated[bool, flag("--watch", "Keep the page current until the work is done.")] = False,
    selection: options.Selection = options.ALL_TRIALS,
) -> None:
    """Write one HTML file, with plots, that opens offline."""
    from tuner.cli.views.live_page import keep_current
    from tuner.report.analysis.findings import findings
    from tuner.report.load.folders import open_folders, short_path
    from tuner.report.render.html import page, view_of

    kinds = list(dict.fromkeys(kind.strip().lower() for each in figures or [] for kind in each.split(",")))
    if unknown := set(kinds) - {"png", "pdf"}:
        raise UserError(f"--figures: `{min(unknown)}` is neither png nor pdf")
    folders = open_folders(outs or [])
    if not folders:
        raise UserError(options.NO_FOLDER)
    output = output.expanduser() if output else _default_output(folders)

    if watch:
        standings, found = keep_current(output, folders, selection.standings)
    else:
        standings = selection.standings(folders)
        found = findings(standings)
        write_file(output, page(view_of(standings, found)))
        print(short_path(output))
    if not standings.chosen:
        note(standings.why_empty)
    if kinds:
        from tuner.report.figures.files import write_figures

        folder = output.with_name(f"{output.stem}-figures")
        with writing(folder / "figure"):
            written = write_figures(standings, found, folder, kinds)
        print("\n".join(map(short_path, written)) or "No figures: there is nothing to plot yet.")
        if others := sorted(path.name for path in folder.glob("[!.]*") if path not in written):
            note(f"Also in that folder, and not of this report: {listing(others)}.")


def _default_output(folders: "list[Folder]") -> Path:
    """Where the report goes: into the run folder if there is just one, but never into a classic one."""
    if len(folders) == 1 and not folders[0].is_standalone:
        return folders[0].path / "report.html"
    for folder in folders:
        if folder.is_standalone and Path.cwd().is_relative_to(folder.path.resolve()):
            raise UserError(f"{folder.path} is only read, never written to; say where with --output FILE")
    return Path("report.html")
