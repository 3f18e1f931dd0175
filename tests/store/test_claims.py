"""Claiming the trials of a grid, through the real store and policy."""

import subprocess
import sys
from dataclasses import replace

import pytest

from tests.support.made_up_runs import version_of
from tuner.common.state import Outcome
from tuner.metrics.records import summarise
from tuner.space.sweep import Confirm, SearchSpec, Sweep
from tuner.store.paths import create_run_folder
from tuner.store.records import Ending, Owner, Usage
from tuner.store.sweeps import live
from tuner.store.sweeps.folder import SweepFolder
from tuner.store.trials.claims import Claimer
from tuner.store.trials.trial import Trial, TrialSpec

ME = Owner("slurm", "1_0", 0, "", "", "")


def submit(out, size, **search):
    create_run_folder(out)
    folder = SweepFolder.named(out, "s")
    sweep = Sweep("s", ["program"], choices={"x": list(range(size))}, search=SearchSpec(**search))
    specs = [TrialSpec("s", f"x={x}", {"x": x}) for x in range(size)]
    folder.publish(version_of(sweep, parallel=2), "", specs)
    return folder


def worker(folder, job="1_0", dead=()):
    return Claimer(
        live.LiveSweep(folder, posts=True), lambda owners: set(dead) & set(owners), replace(ME, job=job)
    )


def claim(claimer):
    claimer.look()
    step = claimer.choose()
    assert step == claimer.policy.next_step(claimer.history())
    return step and claimer.take(step)


def complete(claimed):
    rows = [{"epoch": 1, "val_top1": claimed.spec.params["x"]}]
    claimed.attempt.end(Ending(Outcome.COMPLETED), Usage(), summarise(rows, "val_top1", 0))
    return claimed.spec.params


def test_starting_points_go_first_then_the_rest_in_order_and_then_the_repeats(tmp_path):
    folder = submit(tmp_path / "out", 4, start=[{"x": 2}], confirm=Confirm(1, 1))
    workers = [worker(folder, "1_0"), worker(folder, "1_1")]
    order = [complete(claim(workers[turn % 2])) for turn in range(5)]
    assert order == [{"x": 2}, {"x": 0}, {"x": 1}, {"x": 3}, {"x": 3, "seed": 1001}]
    assert [(claim(each), each.demand()) for each in workers] == [(None, 0)] * 2


def test_a_dead_workers_trial_goes_before_the_queue(tmp_path):
    folder = submit(tmp_path / "out", 3)
    claim(worker(folder))
    heir = worker(folder, "2_0", dead=[ME])
    heir.look()
    assert heir.demand() == 3
    taken = claim(heir)
    assert (taken.spec.params, taken.attempt.number) == ({"x": 0}, 2)


def test_a_trial_that_was_started_out_of_its_turn_is_not_asked_for_again(tmp_path):
    folder = submit(tmp_path / "out", 3, method="random", trials=3, start=[{"x": 2}])
    claimer = worker(folder)
    spec = claimer.live.specs["x=0/s"]
    Trial(folder.out / spec.id).claim(spec, 1, replace(ME, job="2_0"), "s", 1)
    assert claim(claimer) is None
    assert claim(claimer).spec.params == {"x": 1}


@pytest.mark.parametrize("search", [{}, {"stopping": "asha"}, {"gpu_hours": 9}])
def test_a_claim_reads_only_the_head_of_the_queue(tmp_path, monkeypatch, search):
    claimer = worker(submit(tmp_path / "out", 200, **search))
    complete(claim(claimer))
    read, real = [], live.read_trial
    monkeypatch.setattr(live, "read_trial", lambda *given: read.append(given[1].id) or real(*given))
    claim(claimer)
    assert set(read) == {"x=0/s", "x=1/s"}


def test_a_plain_grid_needs_no_numerical_library(tmp_path):
    script = """
import sys, pathlib
from tests.store.test_claims import claim, complete, submit, worker
claimer = worker(submit(pathlib.Path(sys.argv[1]), 3))
while claimed := claim(claimer):
    complete(claimed)
assert (len(claimer.live.settled), claimer.demand(), claimer.finish().detail) == (3, 0, "")
assert not {"numpy", "scipy", "optuna"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "out"], check=True)
