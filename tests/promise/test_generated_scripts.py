"""Whatever a script does, its curves are those of a run by hand, and the user's files stay as they were.

TUNE_TEST_SEEDS=300 runs more scripts.
"""

import os

import pytest

from tests.promise.generated_sweep import GeneratedSweep

QUICK = 10
PLAIN = {"logs": "lines", "counts": "epoch", "per_epoch": 1, "before": None, "saves": "one file"}
PLAIN |= {"saves_every": 1, "saves_first": False, "out": "out", "tidies_up": False, "has_old_results": True}
# A rule: the lines that break it in the frozen worker, what a script must do to show that, and the complaint.
BROKEN = {
    "a trial gets copies": (
        "import os; from tuner.workspace import working_folder as w\n"
        "w.copy_file = lambda source, place, *_, **__: "
        "os.symlink(str(source).replace('runs/mine/sweeps/mine/code-1/project/', ''), place) "
        "or os.lstat(place)",
        {"faults": {}},
        "the user's files changed",
    ),
    "a value before training is not judged": (
        "from tuner.metrics.placement import Placement\nPlacement._is_before_training = lambda *_: False",
        {"faults": {}, "before": "zero"},
        "a curve differs",
    ),
    "a failed continuation falls back": (
        "from tuner.programs.pausing.pauser import Pauser\nPauser.note_failure = lambda _: False",
        {"faults": {4: "node dies"}},
        "is failed",
    ),
}


@pytest.mark.parametrize("seed", range(int(os.environ.get("TUNE_TEST_SEEDS", QUICK))))
def test_a_script_under_pauses_and_kills_gives_the_curves_of_a_run_by_hand(project, seed):
    sweep = GeneratedSweep(project, seed)
    sweep.run()
    sweep.check()
    if sweep.has_halted:
        assert seed >= QUICK, f"these scripts are known to need no halt\n{sweep}"
        pytest.skip(f"it halted: {project.snapshot().sweeps['mine'].end.detail}")


@pytest.mark.parametrize("rule", BROKEN)
def test_it_notices_a_rule_that_is_broken_on_purpose(project, rule):
    lines, needs, complaint = BROKEN[rule]
    sweep = GeneratedSweep(project, 0, stopping="none", **PLAIN | needs)
    worker = project.out / "sweeps/mine/code-1/tune/tune_worker.py"
    worker.write_text(f"{lines}\n{worker.read_text()}")
    sweep.run()
    with pytest.raises(AssertionError, match=complaint):
        sweep.check()
