"""What a run folder's searches over `search.scales` have measured so far."""

from tuner.report.load.folders import Folder
from tuner.search.scales.prediction import Predictor
from tuner.search.stages import measured
from tuner.search.study import Study
from tuner.space.stages import own_part, stage_names
from tuner.space.sweep import Training
from tuner.store.records import Snapshot
from tuner.store.sweeps.history import history


def predictors(folder: Folder) -> dict[str, Predictor]:
    """A predictor for each entry that has scales, by the entry's name."""
    sweeps = [record.sweep for record in folder.snapshot.sweeps.values()]
    return {
        sweep.name: Predictor(sweep, [_trainings(folder.snapshot, name) for name in stage_names(sweep)])
        for sweep in sweeps
        if sweep.search.scales and not sweep.stage
    }


def _trainings(snapshot: Snapshot, name: str) -> list[Training]:
    if name not in snapshot.sweeps:  # that scale has not begun
        return []
    sweep = snapshot.sweeps[name].sweep
    return measured(sweep, Study(own_part(sweep), history(snapshot, name))).trainings
