"""A later release needs only a higher format number to take over today's sweeps."""

import shutil

from tests.release.user import ROOT, Tune
from tests.support.slurm import wait_until
from tuner.store.paths import FORMAT

CHANGES = {
    "store/paths.py": (f"FORMAT = {FORMAT} ", f"FORMAT = {FORMAT + 1} "),
    "space/sweep.py": ("    reduction:", "    patience: Count = 5\n    reduction:"),
    "space/program.py": ("    resume:", "    quiet: bool = False\n    resume:"),
}


def later_release(root):
    for folder in ("tuner", "templates", "models"):
        shutil.copytree(ROOT / folder, root / folder)
    for name, (old, new) in CHANGES.items():
        file = root / "tuner" / name
        assert file.read_text().count(old) == 1
        file.write_text(file.read_text().replace(old, new))
    return root


def test_it_waits_for_todays_workers_and_then_goes_on_with_their_results(project, today, tmp_path):
    later = Tune(later_release(tmp_path / "later"), project)
    project.entry(x=[0.1, 0.5])
    (project.stage / "hold").write_text("2")
    today("submit", "mine", "--cluster", "workstation")
    wait_until((project.stage / "held").exists, "the second trial")
    assert "tune cancel" in later("submit", "mine", "--set", "search.patience=2", code=2)

    later("cancel", "mine")
    later("submit", "mine", "--set", "search.patience=2", "--wait")
    assert [start["from"] for start in project.starts()] == [0, 0, 1]
    assert [row["params"]["x"] for row in later.json("best", "mine")] == [0.5, 0.1]
    assert "patience" in (project.sweep / "code-1/tune/tuner/space/sweep.py").read_text()
    assert f"format {FORMAT + 1} is newer" in today("status", "mine", code=2)
