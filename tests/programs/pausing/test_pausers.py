"""What every way of pausing must do. The test plays a real attempt's program, on its own clock."""

import json
import os
import time
from types import SimpleNamespace

import pytest

from tests.support.made_up_runs import FAR_WORKER, version_of
from tuner.common.state import Cause, Outcome, Reason
from tuner.programs.code import FrozenCode
from tuner.programs.pausing import pauser, saves, watched
from tuner.programs.pausing.continuation import Finding
from tuner.programs.pausing.pauser import FROM_OUTSIDE
from tuner.space.program import ProgramSpec
from tuner.space.sweep import SearchSpec, Sweep
from tuner.store.sweeps.continuing import Continuing
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.trials.claims import Claim
from tuner.store.trials.trial import Trial, TrialSpec, read_trial
from tuner.worker.attempts.diagnosis import Diagnosis
from tuner.worker.attempts.ending import finish
from tuner.worker.attempts.running import RunningAttempt

KILLED, CRASHED = Diagnosis(None, "killed"), Diagnosis(Cause.PROGRAM, "cannot load")
EPOCH = 60  # seconds


class Script:
    def __init__(self, out, clock, kind, pattern="{checkpoints}/*.pt"):
        program = ProgramSpec(checkpoint=pattern if kind == "WatchedCheckpoint" else None)
        self.sweep = Sweep("s", ["x"], search=SearchSpec(metric="v"), program=program)
        self.version, self.spec = version_of(self.sweep), TrialSpec("s", "n=1", {"epoch": 9})
        self.out, self.clock, self.kind, self.number = out, clock, kind, 0
        (out / "code/project").mkdir(parents=True)
        self.continuing = Continuing(SweepFolder(out), self.version)
        if kind == "Unpausable":
            self.continuing.record(Finding(False, "it was tried"))
        self.start()

    def start(self):
        self.number += 1
        trial, axis = Trial(self.out / self.spec.id), self.version.program.axis(self.spec.params)
        attempt = trial.claim(self.spec, self.number, FAR_WORKER, "s", 1, axis)
        self.run = RunningAttempt(
            Claim(self.spec, trial, attempt, self.version), FrozenCode(self.out / "code")
        )
        self.run.prepare()
        self.pauser, self.folder = self.run.pauser, self.run.files.checkpoints
        self.write(self.run.files.params, "{}")
        self.pauser.begin()

    def write(self, path, text, mode="w"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(text)
        self.clock.now += 0.01
        os.utime(path, (self.clock.now, self.clock.now))

    def wait(self, seconds):
        self.clock.now += seconds
        self.run.look(closely=True)

    def report(self, epoch, value=None):
        self.write(self.run.files.metrics, json.dumps({"epoch": epoch, "v": value or epoch}) + "\n", "a")
        self.run.look()

    def save(self, name, text):
        self.write(self.folder / name, str(text))
        self.run.look(closely=True)

    def train(self, *epochs, name="last.pt"):
        for epoch in epochs:
            self.wait(EPOCH)
            self.report(epoch)
            if name:
                self.save(name.format(epoch), epoch)

    def end(self, failure=None, *, exited=False):
        self.run.charge(10, 1)
        return finish(self.run, failure, exited=exited)

    def pause(self):
        self.run.ask_to_pause(is_probe=False)
        self.wait(10)
        assert self.pauser.is_to_be_ended() == (self.kind == "WatchedCheckpoint")
        assert self.end(exited=self.kind != "WatchedCheckpoint").outcome == Outcome.PAUSED
        self.start()

    def fail(self, times):
        for _ in range(times):
            assert self.end(CRASHED).retry
            self.start()

    @property
    def saved(self):
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.read_text() for path in files}


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.time() + 10, sleep=lambda _: None)
    clock.monotonic = lambda: clock.now
    for module in (pauser, saves, watched):
        monkeypatch.setattr(module, "time", clock)
    # A process that cannot be signalled stands for the program.
    monkeypatch.setattr(watched, "processes_of", lambda _: [SimpleNamespace(send_signal=id, open_files=list)])
    return clock


@pytest.fixture(params=["StopFile", "WatchedCheckpoint", "Unpausable"])
def script(request, tmp_path, clock):
    script = Script(tmp_path, clock, request.param)
    assert type(script.pauser).__name__ == request.param
    return script


@pytest.fixture(params=["StopFile", "WatchedCheckpoint"])
def pausable(request, tmp_path, clock):
    return Script(tmp_path, clock, request.param)


@pytest.mark.parametrize("reason", FROM_OUTSIDE)
def test_a_request_from_outside_creates_the_stop_file_and_ends_it_in_time(script, reason):
    script.train(1, 2)
    assert not script.pauser.is_to_be_ended() and not script.run.files.stop.exists()
    script.pauser.ask(reason, 30)
    assert script.run.files.stop.exists()
    script.wait(31)
    assert script.pauser.is_to_be_ended()
    assert script.end().outcome == reason.outcome


@pytest.mark.parametrize(
    ("last", "name", "is_complete"),
    [(2, "last.pt", False), (9, "last.pt", True), (6, None, True), (2, None, False)],
    ids=["saved and left", "at its end", "saved nothing and ended early", "left at once, far from its end"],
)
def test_what_exit_0_means_after_a_request(script, last, name, is_complete):
    script.train(1, name=name)
    script.pauser.ask(Reason.TIME_LIMIT, 1000)
    script.train(*range(2, last + 1), name=name)
    assert (script.end(exited=True).outcome == Outcome.COMPLETED) == is_complete


def test_a_pause_counts_although_the_launcher_is_slow_to_exit_after_the_kill(tmp_path, clock, monkeypatch):
    script = Script(tmp_path, clock, "WatchedCheckpoint")
    script.train(1, 2)
    script.run.ask_to_pause(is_probe=False)
    script.wait(10)
    assert script.pauser.is_to_be_ended()
    monkeypatch.setattr(watched, "processes_of", lambda _: [])
    assert script.pauser.is_to_be_ended()
    script.end()
    script.start()
    script.train(3)
    assert script.continuing.known() == Finding(True)


def test_one_that_saves_elsewhere_at_the_end_of_its_epoch_is_not_complete(tmp_path, clock):
    script = Script(tmp_path, clock, "StopFile")
    script.train(1, name=None)
    script.run.ask_to_pause(is_probe=False)
    script.train(1.2, 1.4, 1.6, 1.8, 2, name=None)
    script.write(script.run.files.output / "state.txt", "2")
    assert script.end(exited=True).outcome == Outcome.PAUSED


def test_a_torn_save_is_set_aside_after_two_failures_and_the_one_before_is_used(script):
    script.train(1, 2, 3, name="{}.pt")
    script.save("3.pt", "torn")
    script.end(KILLED)
    script.start()
    script.fail(1)
    assert "3.pt" in script.saved
    script.fail(1)
    assert script.saved == {"1.pt": "1", "2.pt": "2"}
    assert [path.read_text() for path in script.out.glob("*/s/saves/aside-*")] == ["torn"]
    script.train(*range(3, 10), name="{}.pt")
    assert script.end(exited=True).outcome == Outcome.COMPLETED
    assert list(read_trial(script.out, script.spec, script.sweep).curve) == [(n, n) for n in range(1, 10)]


def test_saves_are_put_back_when_the_start_fails_too(script):
    script.train(1, 2, 3, 4, 5, name="{}.pt")
    before = script.saved
    script.end(KILLED)
    script.start()
    script.fail(6)
    assert script.saved == {}
    assert not script.end(CRASHED).retry
    assert script.saved == before


def test_a_failure_after_a_report_is_not_blamed_on_the_save(script):
    script.train(1, 2)
    script.end(KILLED)
    script.start()
    script.train(3)
    assert not script.end(CRASHED).retry and script.saved == {"last.pt": "3"}


def test_a_save_whose_report_never_came_is_not_continued_from(script):
    for epoch in (1, 2, 3):
        script.wait(EPOCH)
        script.save("last.pt", epoch)
        script.wait(EPOCH / 4)
        if epoch < 3:
            script.report(epoch)
    script.end(KILLED)
    script.start()
    assert script.saved == {"last.pt": "2"}


def test_saves_within_an_epoch_are_continued_from(script):
    script.train(1)
    for step in range(5):
        script.wait(EPOCH / 6)
        script.wait(1)
        script.save("last.pt", f"step {step}")
    script.end(KILLED)
    script.start()
    assert script.saved == {"last.pt": "step 4"}


def test_work_that_is_done_again_counts_as_lost(script):
    script.train(1, 2, 3, name=None)
    script.end(KILLED)
    script.start()
    script.train(1, name=None)
    script.run.beat()
    assert read_trial(script.out, script.spec, script.sweep).redone_seconds == 10


def test_an_overwritten_file_goes_back_to_what_the_pause_left_with_the_files_beside_it(pausable):
    pausable.train(1, 2)
    pausable.save("optimizer", "2")
    pausable.save("last.pt", "2")
    pausable.pause()
    pausable.train(3, 4)
    pausable.save("optimizer", "4")
    pausable.save("last.pt", "torn")
    pausable.end(KILLED)
    pausable.start()
    pausable.fail(2)
    assert pausable.saved == {"last.pt": "2", "optimizer": "2"}


def test_the_sweep_knows_that_its_program_continues_once_it_has(pausable):
    pausable.train(1, 2)
    noted = pausable.folder / "last.pt"
    pausable.pause()
    assert pausable.continuing.known() is None and noted.read_text() == "2"
    pausable.train(3)
    assert pausable.continuing.known() == Finding(True)
    pausable.pause()
    assert noted.read_text() == "3"
    pausable.train(*range(4, 10))
    pausable.end(exited=True)
    assert not list(pausable.out.glob("*/s/saves"))


def test_a_program_that_counts_afresh_starts_again_without_its_weights(pausable):
    pausable.train(1, 2)
    pausable.pause()
    pausable.report(1, value=3)
    assert pausable.pauser.is_to_be_ended() and pausable.end().outcome == Outcome.INTERRUPTED
    pausable.start()
    assert pausable.saved == {} and "started over" in pausable.continuing.known().why_not


def test_a_program_that_can_only_start_is_not_paused_again(pausable):
    pausable.train(1, 2)
    pausable.pause()
    pausable.fail(2)
    pausable.train(1, 2)
    assert pausable.continuing.known() is None  # it may yet fail at the same epoch
    pausable.train(3)
    assert "failed whenever it was told to continue" in pausable.continuing.known().why_not


def unseen(script, *epochs, saves=True):
    """Brief epochs that pass while the worker is busy."""
    for epoch in epochs:
        script.clock.now += 0.2
        script.write(script.run.files.metrics, json.dumps({"epoch": epoch, "v": epoch}) + "\n", "a")
        if saves:
            script.write(script.folder / "last.pt", str(epoch))


def test_epochs_that_passed_while_the_search_decided_are_not_held_against_the_program(pausable):
    pausable.train(1)
    unseen(pausable, 2, 3, 4, 5)
    pausable.pause()
    pausable.train(6)
    assert pausable.continuing.known() == Finding(True)


@pytest.mark.parametrize("saves", [True, False])
def test_a_brief_training_that_outran_its_pause_is_blamed_only_if_it_was_seen_not_to_save(
    tmp_path, clock, saves
):
    script = Script(tmp_path, clock, "WatchedCheckpoint")
    unseen(script, 1, saves=saves)
    script.run.ask_to_pause(is_probe=True)
    unseen(script, 2, 3, 4, 5, saves=saves)
    script.run.look()
    unseen(script, 6, 7, 8, saves=saves)
    unseen(script, 9)
    script.run.look(closely=True)
    assert script.end(exited=True).outcome == Outcome.COMPLETED
    known = script.continuing.known()
    assert known is None if saves else "must save as it goes" in known.why_not


def test_a_brief_training_whose_lines_reach_us_late_is_not_said_to_save_too_seldom(tmp_path, clock):
    script = Script(tmp_path, clock, "WatchedCheckpoint")
    unseen(script, 1)
    script.run.look()
    script.run.ask_to_pause(is_probe=True)
    for epochs in ((2, 3, 4, 5), (6, 7, 8, 9)):  # the busy launcher passes them on after their saves
        clock.now += 1
        script.write(script.folder / "last.pt", str(epochs[-1]))
        clock.now += 3
        unseen(script, *epochs, saves=False)
        script.run.look(closely=True)
    assert script.end(exited=True).outcome == Outcome.COMPLETED
    assert script.continuing.known() is None


def test_a_folder_is_not_cut_between_its_files_however_long_it_rests(tmp_path, clock):
    script = Script(tmp_path, clock, "WatchedCheckpoint", "{checkpoints}/save-*")
    for epoch in (1, 2):
        script.train(epoch, name="save-{}/weights")
        script.run.ask_to_pause(is_probe=False)
        script.wait(5 * EPOCH)
        assert not script.pauser.is_to_be_ended()
        script.save(f"save-{epoch}/state", epoch)
        script.wait(10)
        assert script.pauser.is_to_be_ended() == (epoch == 2)


def test_a_save_beside_the_project_is_found_between_attempts(tmp_path, clock):
    script = Script(tmp_path, clock, "WatchedCheckpoint", "../results/*.pt")
    script.train(1, 2, name=None)
    script.write(script.run.files.work.parent / "results/last.pt", "torn")
    script.end(KILLED)
    script.start()
    assert script.end(CRASHED).retry


def test_no_name_makes_a_checkpoint_temporary(tmp_path, clock):
    script = Script(tmp_path, clock, "WatchedCheckpoint")
    script.train(1, 2, name="temp_0.0{}.pt")
    script.pause()
    assert script.pauser.checkpoint.name == "temp_0.02.pt"


def test_one_running_trial_is_the_probe(pausable):
    elect = pausable.continuing.elect
    assert [elect("a", ["a", "b"]), elect("b", ["a", "b"]), elect("a", ["a", "b"])] == [True, False, True]
    assert elect("b", ["b"])
