"""Seeded programs that count, report, save and are interrupted in every way, against a real attempt."""

import json
import random
from dataclasses import dataclass

import pytest

from tests.support.made_up_runs import FAR_WORKER, version_of
from tuner.common.state import Outcome, Reason
from tuner.programs.code import FrozenCode
from tuner.space.program import ProgramSpec, ProgressSpec
from tuner.space.sweep import SearchSpec, Sweep
from tuner.store.trials.claims import Claim
from tuner.store.trials.trial import Trial, TrialSpec, read_trial
from tuner.worker.attempts.diagnosis import Diagnosis
from tuner.worker.attempts.ending import finish
from tuner.worker.attempts.running import RunningAttempt

PER_EPOCH = 4  # steps
COUNTS = {
    "from 1": lambda step: {"epoch": step // PER_EPOCH},
    "from 0": lambda step: {"epoch": step // PER_EPOCH - 1},
    "fraction": lambda step: {"epoch": step / PER_EPOCH},
    "epoch from 1 and step": lambda step: {"epoch": (step - 1) // PER_EPOCH + 1, "step": step},
    "epoch from 0 and batch": lambda step: {
        "epoch": (step - 1) // PER_EPOCH,
        "batch": (step - 1) % PER_EPOCH,
    },
    "step": lambda step: {"step": step},
    "nothing": lambda step: {},
}


@dataclass
class Habits:
    count: str
    epochs: int
    report_every: int
    save_every: int

    @classmethod
    def draw(cls, chance):
        count = chance.choice(list(COUNTS))
        report_every = PER_EPOCH if count.startswith("from") else chance.choice([1, 2, PER_EPOCH])
        return cls(count, chance.randint(1, 5), report_every, chance.choice([1, 3, PER_EPOCH, 2 * PER_EPOCH]))


def run_attempt(run, habits, chance, *, is_disturbed):
    """Returns whether the program reached its end."""
    files, last = run.files, habits.epochs * PER_EPOCH
    state = files.checkpoints / "state"
    # Without a count in the reports, only the times of the saves could tell what a kill will repeat.
    troubles = ["ask"] if habits.count == "nothing" else ["ask", "kill", "terminate", "lose"]
    trouble, when = chance.choice(troubles), chance.randint(1, last) if is_disturbed else None
    reason = chance.choice([Reason.PAUSE, Reason.CANCEL, Reason.TIME_LIMIT, Reason.PREEMPTED])
    for step in range(int(state.read_text()) + 1 if state.exists() else 1, last + 1):
        if step % habits.report_every == 0:
            with files.metrics.open("a") as file:
                print(json.dumps(COUNTS[habits.count](step) | {"v": step}), file=file)
        if chance.random() < 0.5:
            run.look()
        if step == when and trouble != "ask":
            if trouble == "terminate":
                run.pauser.ask(reason, patience=0)
            if trouble != "lose":
                finish(run, Diagnosis(None, "killed") if trouble == "kill" else None)
            return False
        if step == when:
            run.pauser.ask(reason, patience=100)
        if step % habits.save_every == 0:
            state.write_text(str(step))
            if files.stop.exists() and step < last:
                finish(run, None, exited=True)
                return False
    state.write_text(str(last))
    finish(run, None, exited=True)
    return True


@pytest.mark.parametrize("seed", range(10))
def test_none_completes_early_and_each_point_counts_once(tmp_path, seed):
    chance = random.Random(seed)
    (tmp_path / "code/project").mkdir(parents=True)
    for number in range(15):
        habits = Habits.draw(chance)
        last = habits.epochs * PER_EPOCH
        progress = ProgressSpec("step", last) if habits.count == "step" else ProgressSpec()
        sweep = Sweep("s", ["x"], search=SearchSpec(metric="v"), program=ProgramSpec(progress=progress))
        version, spec = version_of(sweep), TrialSpec("s", f"n={number}", {"epoch": habits.epochs})
        trial = Trial(tmp_path / spec.id)
        for attempt in range(1, 7):
            claimed = trial.claim(spec, attempt, FAR_WORKER, "s", 1, version.program.axis(spec.params))
            run = RunningAttempt(Claim(spec, trial, claimed, version), FrozenCode(tmp_path / "code"))
            run.prepare()
            run.files.params.touch()
            run.pauser.begin()
            has_ended = run_attempt(run, habits, chance, is_disturbed=attempt < 4)
            record = read_trial(tmp_path, spec, sweep)
            if record.outcome == Outcome.COMPLETED:
                break
        assert has_ended and record.outcome == Outcome.COMPLETED, habits
        steps = list(range(habits.report_every, last + 1, habits.report_every))
        assert [value for _, value in record.curve] == steps == [row["v"] for row in trial.rows()], habits
        scale = {"step": 1, "nothing": habits.report_every}.get(habits.count, PER_EPOCH)
        assert [progress for progress, _ in record.curve] == [step / scale for step in steps], habits
