"""The product's own searches, driven as a worker drives them."""

from dataclasses import replace

from benchmarks.replay.engine import Recordings, Setting, Training
from benchmarks.replay.tasks import Recording, Task
from tuner.common.state import State
from tuner.search.history import New, TrialView
from tuner.search.policy import Policy
from tuner.space.sweep import EarlierSweep, SearchSpec

# A search is measured by the final score of what it finds, so that is what each is told to judge.
SPECS = {
    "random": SearchSpec("random", judge="last"),
    "asha": SearchSpec("random", "asha", judge="last"),
    "tpe": SearchSpec("tpe", judge="last"),
    "auto": SearchSpec("auto", judge="last"),
}


class PolicySearcher:
    """The history holds the values that were really trained. A full training costs one GPU-hour."""

    def __init__(
        self, task: Task, search: SearchSpec, setting: Setting, earlier: EarlierSweep | None = None
    ) -> None:
        sweep = task.sweep(replace(search, metric="val_accuracy", gpu_hours=setting.budget))
        firsts = {key: values[0] for key, values in search.over.items()}
        self.sweep = replace(sweep, fixed=sweep.fixed | firsts, earlier=[earlier] if earlier else [])
        self._policy = Policy(self.sweep, setting.workers)
        self._recordings = Recordings(task)
        self._trainings: list[Training] = []
        self.history: list[TrialView] = []

    def pick(self) -> Training | None:
        step = self._policy.next_step(self.history)
        if step is None:
            return None
        if not isinstance(step, New):
            number = int(step.id)
            self.history[number] = replace(self.history[number], state=State.RUNNING)
            return self._trainings[number]
        training = Training(len(self._trainings), self.recording_for(step))
        self._trainings.append(training)
        params = step.params | training.recording.params
        self.history.append(TrialView(str(training.number), params, State.RUNNING, confirms=step.confirms))
        return training

    def recording_for(self, step: New) -> Recording:
        return self._recordings.start(step.params).recording

    def report(self, training: Training) -> bool:
        before, ending = self.history[training.number], training.ending
        curve = training.recording.curve_until(training.epochs)
        trial = TrialView(
            before.id, before.params, ending or State.RUNNING, curve, training.cost, confirms=before.confirms
        )
        self.history[training.number] = trial
        if ending or not self._policy.is_due(trial, training.epochs - 1):
            return not ending
        verdict = self._policy.review(self.history, trial.id)
        if verdict != "go":
            state = State.PAUSED if verdict == "pause" else State.STOPPED
            self.history[training.number] = replace(trial, state=state)
        return verdict == "go"
