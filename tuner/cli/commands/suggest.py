from tuner.cli import options
from tuner.cli.views.text import note, print_json
from tuner.common.errors import UserError, did_you_mean


def suggest(out: options.Out, entry: options.Entry = None, as_json: options.Json = False) -> None:
    """Print an entry for the next round.

    It is narrower where values clearly lost, and wider where the best lies on an edge.
    """
    from tuner.report.load.folders import as_typed, open_folders
    from tuner.search import suggest as suggesting
    from tuner.search.next_entry import as_entry, entries_as_text
    from tuner.space.text.document import printable
    from tuner.store.sweeps.history import history

    snapshot = open_folders([out])[0].snapshot
    if entry is not None and entry not in snapshot.sweeps:
        hint = did_you_mean(entry, snapshot.sweeps) or f"; it has {', '.join(snapshot.sweeps)}"
        raise UserError(f"{snapshot.folder}: no sweep named {entry}{hint}")

    suggestions, refusals = [], []
    latest_rounds = [name for name in snapshot.sweeps if name + suggesting.NEXT not in snapshot.sweeps]
    for name in latest_rounds if entry is None else [entry]:
        try:
            suggestions.append(suggesting.suggest(snapshot.sweeps[name].sweep, history(snapshot, name)))
        except UserError as refusal:
            refusals.append(str(refusal))
    if not suggestions:
        raise UserError("\n".join(refusals) or f"{snapshot.folder}: holds no sweep yet; submit one first")
    note(*refusals)
    if as_json:
        print_json(
            {"name": s.sweep.name, "entry": as_entry(s.sweep), "reasons": s.reasons} for s in suggestions
        )
        return
    print(entries_as_text({suggestion.sweep.name: as_entry(suggestion.sweep) for suggestion in suggestions}))
    for suggestion in suggestions:
        for reason in suggestion.reasons:
            note(printable(f"{suggestion.sweep.name}: {reason}" if len(suggestions) > 1 else reason))
    note(f"Submit it with --out {as_typed(snapshot.folder)} to build on the trials that are there.")
