"""Whatever a script does, its curves are those of a run by hand, and the user's files stay as they were.

TUNE_TEST_SEEDS=300 runs more scripts.
"""

import os

import pytest

from tests.promise.generated_sweep import GeneratedSweep

QUICK = 10


@pytest.mark.parametrize("seed", range(int(os.environ.get("TUNE_TEST_SEEDS", QUICK))))
def test_a_script_under_pauses_and_kills_gives_the_curves_of_a_run_by_hand(project, seed):
    sweep = GeneratedSweep(project, seed)
    sweep.run()
    sweep.check()
    if sweep.has_halted:
        assert seed >= QUICK, f"these scripts are known to need no halt\n{sweep}"
        pytest.skip(f"it halted: {project.snapshot().sweeps['mine'].end.detail}")
