from typing import TYPE_CHECKING, Annotated

from tuner.cli import options
from tuner.cli.options import flag
from tuner.cli.views.text import note, print_json, print_lines, stacked
from tuner.common.errors import UserError

if TYPE_CHECKING:
    from tuner.report.load.folders import Folder


def status(
    outs: options.Outs = None,
    keep_watching: Annotated[bool, flag("--watch", "Follow until the work is done.")] = False,
    where: options.Where = None,
    every: Annotated[bool, flag("--all", "List every trial.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show progress, the best so far, time left, and what failed."""
    from tuner.cli.views.status import note_notices, overview_lines, status_lines
    from tuner.report.analysis.problems import notices
    from tuner.report.load.filters import select
    from tuner.report.load.folders import nothing_yet, open_folders
    from tuner.report.standings.standings import Standings

    if keep_watching and as_json:
        raise UserError("--json prints one array, so it cannot --watch; leave one of them out")
    folders = open_folders(outs or [])
    if not folders:
        note(nothing_yet())
    if as_json:
        counted, earlier = (
            Standings(folders),
            Standings([each for folder in folders for each in folder.set_apart]),
        )
        results = counted.results
        owner = {each: standings for standings in (earlier, counted) for each in standings.results}
        print_json(
            owner[each].trial_json(each)
            | {"detail": each.record.detail, "damaged_lines": each.record.damaged_lines}
            | {"fingerprint": each.record.fingerprint, "set_apart": owner[each] is earlier}
            | {"gpu": each.record.gpu or None, "peak_memory_mb": each.record.peak_memory or None}
            for each in select(list(owner), where or [])
        )
        note_notices(notice for folder in folders for notice in notices(folder, results))
        return

    def view(folders: "list[Folder]") -> list[str]:
        if len(folders) > 1 and not (outs or where or every):
            return overview_lines(folders)
        return stacked([status_lines(folder, where=where or [], every=every) for folder in folders])

    if keep_watching:
        from tuner.cli.views.watch import follow

        folders = follow(folders, None, view)
    print_lines(view(folders))
