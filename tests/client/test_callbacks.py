"""With the real libraries, a training that is paused twice ends as an undisturbed one does."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manual import OFFLINE

VARIANTS = {
    "lightning": ["by_hand", "plateau", "two_fits"],
    "transformers": ["only_model", "early_stopping"],
}


@pytest.mark.parametrize("library", VARIANTS)
def test_the_same_weights_schedule_best_checkpoint_and_reports(library, tmp_path):
    command = [sys.executable, Path(__file__).with_name("pausing_script.py"), library, *VARIANTS[library]]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | OFFLINE, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    results = json.loads((tmp_path / "results.json").read_text())
    for variant, (undisturbed, paused) in results.items():
        assert (undisturbed.pop("attempts"), paused.pop("attempts") > 1) == (1, True), variant
        assert paused == undisturbed and paused["has_best"], variant
    if library == "lightning":  # what the module logs at an epoch's end belongs to that epoch
        distances = [
            (epoch, value) for epoch, key, value in results["by_hand"][1]["reports"] if key == "distance"
        ]
        assert distances == [(1, 1), (2, 0), (3, 1), (4, 2), (5, 3), (6, 4)]
        assert results["by_hand"][1]["rate"] == 0.05 / 2**6
