"""The real store and claim code, under seeded schedules that stop workers between any two file operations.

A worker can be killed there, or frozen and wrongly given up for dead, and later go on as if nothing had
happened. The controller can fail to answer. As on NFS, a rename can succeed and report failure, and each
worker's node has caches of its own. Posts to the index get lost.
"""

import io
import json
import os
import random
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from greenlet import getcurrent, greenlet

from tests.support.made_up_runs import version_of
from tests.support.nfs import Client
from tuner.common.files import names_in
from tuner.common.state import Outcome
from tuner.metrics.files import append_records
from tuner.metrics.progress import restart_mark
from tuner.metrics.records import summarise
from tuner.search.history import New, Run
from tuner.search.policy import Policy
from tuner.space.sweep import Range, SearchSpec, Sweep
from tuner.store.paths import create_run_folder
from tuner.store.reading import read_snapshot
from tuner.store.records import Ending, Owner, Usage
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.sweeps.live import LiveSweep
from tuner.store.trials import attempt as attempt_module
from tuner.store.trials import claims
from tuner.store.trials import trial as trial_module
from tuner.store.trials.claims import Claimer
from tuner.store.trials.trial import Trial, TrialSpec

TRIALS, EPOCHS, WORKERS = 2, 2, 3
SCHEDULES = int(os.environ.get("TUNE_SCHEDULES", 2000))
OPERATIONS = ("stat", "listdir", "scandir", "mkdir", "rename", "replace", "unlink", "rmdir", "open")


class CountingSearch:
    """Proposes the same next point to everyone who has seen the same history."""

    def next_step(self, history):
        waiting = [trial.id for trial in history if trial.state == "pending"]
        if waiting:
            return Run(waiting[0])
        return New({"x": len(history)}) if len(history) < TRIALS else None


def policy_for(sweep, workers, **options):
    return CountingSearch() if sweep.ranges else Policy(sweep, workers)


class World:
    def __init__(self, out, seed):
        self.out, self.random = out, random.Random(seed)
        self.scheduler = getcurrent()
        self.owners, self.killed, self.given_up, self.frozen_until = {}, set(), set(), {}
        self.clients = {}
        self.faults = self.random.randint(0, 4)
        self.calm = False
        self.claims = []  # (trial, attempt number, owner)
        self.ended = set()  # attempts that stopped cleanly before the end
        self.saved = Counter()  # the furthest epoch that a worker in good standing has saved
        self.folder = self._submit(adaptive=seed % 2)

    def _submit(self, adaptive):
        search = {"ranges": {"x": Range(0, 9)}, "search": SearchSpec("random")} if adaptive else {}
        sweep = Sweep("s", ["program"], **search)
        specs = [] if adaptive else [TrialSpec("s", f"x={x}", {"x": x}) for x in range(TRIALS)]
        create_run_folder(self.out)
        folder = SweepFolder.named(self.out, "s")
        folder.publish(version_of(sweep, parallel=WORKERS), "", specs)
        return folder

    def pause(self):
        if getcurrent() in self.owners:
            if self.owners[getcurrent()] not in self.killed:
                self.scheduler.switch()
            if self.owners[getcurrent()] in self.killed:
                raise Killed  # again at each operation, so that no `finally` can tidy up

    def dead_among(self, owners):
        owners = set(owners)
        self.pause()
        gone = {owner for worker, owner in self.owners.items() if worker.dead} | self.killed | self.given_up
        self.pause()
        return owners & gone if self.calm or self.random.random() < 0.8 else set()

    def work(self):
        me = self.owners[getcurrent()]
        claimer = Claimer(LiveSweep(self.folder, posts=True), self.dead_among, me)
        while me not in self.given_up:
            claimer.look()
            if (step := claimer.choose()) is None:
                return
            if claim := claimer.take(step):
                self._note(claim, me)
                try:
                    self._train(claim, me)
                except OSError:
                    assert me in self.given_up, "only a stale worker may find its files gone"
                if self.random.random() < 0.8:
                    claimer.tell(claim.spec.id)

    def _note(self, claim, me):
        for trial, number, owner in self.claims:
            if trial == claim.spec.id and me not in self.given_up:
                assert number != claim.attempt.number, "two workers hold one attempt"
                assert owner in self.killed | self.given_up or (trial, number) in self.ended, (
                    "a trial was taken from a live worker, or run twice"
                )
        self.claims.append((claim.spec.id, claim.attempt.number, me))

    def _train(self, claim, me):
        attempt, state = claim.attempt, claim.attempt.checkpoints / "state"
        if claim.hand_over():  # as a worker does
            append_records(attempt.earlier_metrics_file, [restart_mark()])
        done = int(state.read_text()) if state.exists() else 0
        assert me in self.given_up or done >= self.saved[claim.spec.id], "a checkpoint was lost"
        for epoch in range(done + 1, EPOCHS + 1):
            with attempt.metrics_file.open("a") as file:
                file.write(
                    json.dumps({"epoch": epoch, "val_top1": 10 * claim.spec.params["x"] + epoch}) + "\n"
                )
            state.with_name(".tmp-state").write_text(str(epoch))
            state.with_name(".tmp-state").replace(state)
            if me not in self.given_up:
                self.saved[claim.spec.id] = epoch
            if epoch < EPOCHS and self.random.random() < 0.3:
                self.ended.add((claim.spec.id, attempt.number))
                attempt.end(Ending(Outcome.INTERRUPTED), Usage(), summarise(attempt.rows()[0], "val_top1", 0))
                return
        attempt.end(Ending(Outcome.COMPLETED), Usage(), summarise(attempt.rows()[0], "val_top1", 0))

    def spawn(self):
        def life():
            try:  # noqa: SIM105
                self.work()
            except Killed:
                pass

        worker = greenlet(life)
        self.owners[worker] = Owner("slurm", f"{len(self.owners)}_0", 0, "", "", "")
        self.clients[worker] = Client(self.out)
        return worker

    def run(self):
        alive, clock = [self.spawn() for _ in range(WORKERS)], 0
        while alive:
            awake = [worker for worker in alive if self.frozen_until.get(worker, 0) <= clock]
            worker = self.random.choice(awake or alive)
            for _ in range(self.random.choice((1, 1, 3, 12))):
                if not worker.dead:
                    worker.switch()
                    clock += 1
            if not worker.dead and self.faults and self.random.random() < 0.04:
                self.faults -= 1
                self._strike(worker, clock)
                alive.append(self.spawn())
            alive = [worker for worker in alive if not worker.dead]
        self.calm = True
        follow_up = self.spawn()
        while not follow_up.dead:
            follow_up.switch()

    def _strike(self, worker, clock):
        if self.random.random() < 0.5:
            self.killed.add(self.owners[worker])
        else:
            self.given_up.add(self.owners[worker])
            self.frozen_until[worker] = clock + self.random.randint(0, 150)

    def check(self):
        trials = read_snapshot(self.out).trials
        assert sorted(trial.params["x"] for trial in trials) == list(range(TRIALS))
        for trial in trials:
            whole = [(epoch, 10 * trial.params["x"] + epoch) for epoch in range(1, EPOCHS + 1)]
            assert (trial.state, list(trial.curve)) == ("completed", whole)
            assert (Trial(self.out / trial.id).checkpoint_folder() / "state").read_text() == str(EPOCHS)


class Killed(BaseException):
    pass


@pytest.fixture
def simulate(monkeypatch):
    worlds = []

    def interleaved(operation, name):
        def wrapper(*arguments, **options):
            if worlds:
                worlds[-1].pause()
            client = worlds[-1].clients.get(getcurrent()) if worlds else None
            if client is None:
                return operation(*arguments, **options)
            result = client.call(name, operation, arguments, options)
            is_ours = name in ("rename", "replace") and Path(arguments[1]).name != "state"
            if is_ours and worlds[-1].random.random() < 0.1:
                raise FileNotFoundError("the repeat of a rename that went through")
            return result

        return wrapper

    for name in OPERATIONS:
        monkeypatch.setattr(os, name, interleaved(getattr(os, name), name))
    monkeypatch.setattr(io, "open", interleaved(io.open, "open"))
    monkeypatch.setattr("builtins.open", io.open)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(claims, "Policy", policy_for)

    def run(seeds):
        root = Path(tempfile.mkdtemp(dir="/dev/shm" if Path("/dev/shm").is_dir() else None))
        struck = Counter()
        try:
            for seed in seeds:
                worlds[:] = [World(root / "out", seed)]
                worlds[0].run()
                worlds[0].check()
                struck.update(killed=len(worlds[0].killed), frozen=len(worlds[0].given_up))
                shutil.rmtree(root / "out")
        except AssertionError as error:
            raise AssertionError(f"schedule {seed}: {error}") from error
        finally:
            shutil.rmtree(root)
        return struck

    return run


@pytest.mark.parametrize("part", range(4))
def test_no_schedule_loses_or_doubles_a_trial(simulate, part):
    seeds = range(part * SCHEDULES // 4, (part + 1) * SCHEDULES // 4)
    struck = simulate(seeds)
    assert min(struck["killed"], struck["frozen"]) > len(seeds) / 4


def test_it_catches_a_claim_that_looks_before_it_creates(simulate, monkeypatch):
    def publish_unsafely(path, texts):
        if path.exists():
            return False
        staging = path.with_name(f".tmp-{os.urandom(4).hex()}")
        staging.mkdir(parents=True)
        for name, text in texts.items():
            (staging / name).write_text(text)
        try:  # noqa: SIM105
            staging.rename(path)
        except OSError:
            pass
        return True

    monkeypatch.setattr(trial_module, "publish_folder", publish_unsafely)
    with pytest.raises(AssertionError, match="two workers hold one attempt"):
        simulate(range(200))


def test_it_catches_the_first_releases_loser_that_looks_the_winners_folder_up(simulate, monkeypatch):
    def publish_and_look_up(path, texts):
        staging = path.with_name(f".tmp-{os.urandom(4).hex()}")
        staging.mkdir(parents=True)
        for name, text in (texts | {staging.name: ""}).items():
            (staging / name).write_text(text)
        try:
            staging.rename(path)
        except OSError:
            assert path.is_dir(), "the loser crashed"
            return (path / staging.name).exists()
        return True

    monkeypatch.setattr(trial_module, "publish_folder", publish_and_look_up)
    with pytest.raises(AssertionError, match="the loser crashed"):
        simulate(range(200))


def test_it_catches_the_first_releases_trust_in_a_failed_look_up(simulate, monkeypatch):
    def by_look_ups(folder):
        if not Path(folder).name.startswith("attempt-"):
            return names_in(folder)
        names = ("claim.json", "end.json", "checkpoints", "metrics.jsonl")
        return [name for name in names if Path(folder, name).exists()]

    def keeping_claims(path, **options):
        return path.name == "claim.json" or unlink(path, **options)

    unlink = Path.unlink
    monkeypatch.setattr(Path, "unlink", keeping_claims)
    for module in (attempt_module, trial_module):
        monkeypatch.setattr(module, "names_in", by_look_ups)
    with pytest.raises(AssertionError, match="run twice|checkpoint was lost"):
        simulate(range(400))


def test_it_catches_a_claim_that_does_not_read_again_after_the_evidence(simulate, monkeypatch):
    def look(self, **options):
        self.live.refresh(**options)
        dead = self._dead_among(trial.owner for trial in self.live.running())
        self._given_up = frozenset(trial.id for trial in self.live.running() if trial.owner in dead)

    monkeypatch.setattr(Claimer, "look", look)
    with pytest.raises(AssertionError, match="run twice"):
        simulate(range(SCHEDULES))
