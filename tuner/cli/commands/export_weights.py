"""`tune export --format weights`, which needs the built-in trainer."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from tuner.cli.views.files import writing
from tuner.cli.views.text import note
from tuner.errors import UserError
from tuner.report.analysis.lookup import winner
from tuner.report.analysis.ranking import Group
from tuner.report.render.commands import checkpoint


def export_winner(groups: Sequence[Group], output: Path, last: bool) -> None:
    best = winner(groups)
    source = checkpoint(best, last=last)
    if source is None:
        if folder := best.folder.checkpoints(best.record):
            raise UserError(
                f"the winner left no checkpoint of the built-in trainer; copy its own from {folder}"
            )
        raise UserError(f"{best.record.id}: the winner has no checkpoint; `tune show` says how to retrain it")
    if find_spec("torch") is None:
        raise UserError("exporting weights needs torch; install it with: pip install 'tune-slurm[train]'")
    if output.resolve() == source.resolve():
        raise UserError(f"{output}: this is the checkpoint itself; choose another --output")
    from tuner.train.weights import export_weights

    with writing(output):
        export_weights(source, output)
    note(f"Wrote {output}: the state dict of {best.record.id}")
