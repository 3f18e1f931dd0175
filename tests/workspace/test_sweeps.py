"""Whole sweeps of scripts that reach for files which are not theirs."""

import os
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.worker.test_unedited import REPORT, script
from tuner.space.program import ProgressSpec
from tuner.worker.attempts.isolation import is_mid_curve


def write(project, files):
    for name, text in files.items():
        (project.root / name).parent.mkdir(parents=True, exist_ok=True)
        (project.root / name).write_text(text)


def said(result):
    return " ".join((result.stdout + result.stderr).split())


REACHES_OUT = """
sys.path.insert(0, ROOT + "/tools")
import by_path, by_pth, by_finder, by_insert
os.chdir(ROOT)
assert not os.path.exists("last.ckpt") and not os.path.exists("../results")
x = json.load(open("data/hyps/hyp.json"))["x"]
os.mkdir("../results")
for name in ("checkpoints/best.pt", "../results/a.csv", sys.argv[1]):
    open(name, "w").write("trial")
os.remove("old.csv")
frozen = by_path.N + by_pth.N + by_finder.N + by_insert.N
report(score=x + frozen + float(open("../shelf/n").read() + open("data/n").read()))
"""
# As setuptools writes it for `pip install -e` of a project that has no src folder.
FINDER = """
import importlib.util, sys
MAPPING = {"by_finder": ROOT + "/by_finder"}
class Finder:
    def find_spec(name, *_):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + ".py")
sys.meta_path.append(Finder)
"""


def test_a_trial_runs_the_frozen_files_and_changes_none_of_the_users(project, tmp_path):
    root = project.root
    venv.create(root / "env", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": root / "env"}))
    (packages / "mine.pth").write_text(f"{root}/lib\nimport __editable___mine_finder\n")
    (packages / "__editable___mine_finder.py").write_text(f"ROOT = {str(root)!r}" + FINDER)
    modules = ["src/by_path.py", "lib/by_pth.py", "by_finder.py", "tools/by_insert.py"]
    theirs = dict.fromkeys(
        ["last.ckpt", "checkpoints/best.pt", "../results/a.csv", "old.csv", "out/a"], "old"
    )
    theirs |= {"data/hyps/hyp.json": '{"x": 0}', "../shelf/n": "1", "data/n": "0"}
    job = f'cd {root}\nPYTHONPATH={root}/src:$PYTHONPATH env/bin/python scripts/fit.py "$@"\n'
    fit = f"{REPORT}ROOT = {str(root)!r}{REACHES_OUT}"
    write(project, theirs | dict.fromkeys(modules, "N = 0") | {"job.sh": job, "scripts/fit.py": fit})
    program = {"config": "data/hyps/hyp.json", "share": ["../shelf"]}
    script(project, "", command=["bash", "job.sh", f"{root}/out/a"], program=program, x=[1, 2])
    plan = said(project.submit("--dry-run"))
    assert "../shelf (program.share names it)" in plan and "last.ckpt (a checkpoint" in plan
    assert "scripts/ (1 file" in plan and not project.out.exists()
    project.freeze()
    write(project, dict.fromkeys(modules, "N = 100") | {"scripts/fit.py": "raise SystemExit(1)"})
    project.start_worker().wait()
    assert [trial.curve for trial in project.trials()] == [[(1, 11)], [(1, 12)]], project.logs()
    assert {name: (root / name).read_text() for name in theirs} == theirs
    work = project.out / project.trials()[0].id / "work" / "project"
    left = {str(path.relative_to(work)) for path in work.rglob("*") if not path.is_dir()}
    assert left == {"checkpoints/best.pt", "data/hyps/hyp.json", "out/a"}


CONTINUES = """
last = FOLDER + "/last.ckpt"
done = int(open(last).read()) if os.path.exists(last) else 0
for epoch in range(done + 1, done + 4):
    report(epoch=epoch, score=epoch)
    open(last, "w").write(str(epoch))
"""


def test_a_write_in_a_folder_common_to_all_trials_halts_the_sweep_unless_it_is_shared(project, tmp_path):
    (common := tmp_path / "common").mkdir()
    text = "open(sys.argv[2] + '/cache.bin', 'w').write('x'); report(score=1)"
    values = {"x": [1, 2], "out": str(common), "resources": {"parallel": 1}}
    script(project, text, "{x}", "{out}", **values)
    project.run()
    assert project.states() == ["failed", "pending"] and project.snapshot().sweeps["mine"].state == "halted"
    status = said(project.tune("status", "mine"))
    assert "add it to program.share" in status and "Mend the cause, then: tune submit mine" in status
    script(project, text, "{x}", "{out}", program={"share": [str(common)]}, **values)
    project.run()
    assert project.states() == ["completed", "completed"]


def test_absolute_paths_in_a_config_are_treated_as_those_in_the_entry(project, tmp_path):
    (common := tmp_path / "common").mkdir()
    write(project, {"kept.pt": "theirs", "c.yaml": f"x: 0\nto:\n- {project.root}/kept.pt\n- {common}/w.pt\n"})
    text = "[open(path, 'w').write('x') for path in open(sys.argv[1]).read().split() if '/' in path]"
    script(project, f"{text}; report(score=1)", "{config}", x=1, program={"config": "c.yaml"})
    project.run()
    assert project.states() == ["failed"] and (project.root / "kept.pt").read_text() == "theirs"


@pytest.mark.parametrize(
    ("labels", "start", "expected"),
    [
        ([2, 3], None, True),
        ([600, 700, 800], None, True),
        ([9012, 9040, 9051], None, True),
        ([92, 93, 94], 91, True),
        ([91, 92, 93], 91, False),
        ([5, 10, 15], None, False),
        ([1.1, 1.2, 1.3], None, False),
        ([100, 110], None, False),
        ([48, 60, 75, 95], None, False),
        ([10], None, False),
    ],
)
def test_mid_curve_is_told_from_reporting_seldom(labels, start, expected):
    assert is_mid_curve(labels, ProgressSpec(start=start)) == expected


def test_a_first_attempt_that_begins_in_mid_curve_halts_the_sweep(project):
    text = f"FOLDER = {str(project.stage)!r}{CONTINUES}"
    script(project, text, "{x}", x=[1, 2, 3], resources={"parallel": 1})
    project.run()
    assert [trial.state for trial in project.trials()] == ["completed", "failed", "pending"]
    assert "began at epoch 4" in project.snapshot().sweeps["mine"].end.detail
    assert [row["params"] for row in project.json("best", "mine")] == [{"x": 1}]


def test_env_values_of_a_private_parameter_file_stay_private(project):
    text = "os.system('grep -rl made[u]p {} | xargs stat -c %a:%n >> {}'.format(*sys.argv[1:]))\n"
    seen = project.stage / "modes.txt"
    script(project, text + "report(score=1)", str(project.out), str(seen), env={"KEY": "madeup"})
    (project.root / "models" / "parameters.json").chmod(0o600)
    project.run(umask=0o022)
    project.tune("retrain", "mine", "--wait", umask=0o022)
    afterwards = subprocess.run(["grep", "-rl", "madeup", project.out.parent], capture_output=True, text=True)
    modes = {name: oct(os.stat(name).st_mode)[-3:] for name in afterwards.stdout.splitlines()}  # noqa: PTH116
    modes |= {line[4:]: line[:3] for line in seen.read_text().splitlines()}
    assert {"launch.json", "version.json"} <= {Path(name).name for name in modes}
    assert set(modes.values()) == {"600"}, modes


SAVES = """
x = int(sys.argv[1])
os.mkdir("out")
for name in ("out/model.pt", "out/train.log", "predictions.npz", "temp_0.07.pt"):
    open(name, "w").write(f"weights {x}")
report(score=x, seconds={1: 1, 2: 9, 3: 5}[x])
"""


def test_clean_and_export_go_by_the_checkpoint_that_the_entry_names(project):
    search = {"trade_off": {"metric": "seconds", "goal": "min"}}
    script(project, SAVES, "{x}", x=[1, 2, 3], program={"checkpoint": "out/*"}, search=search)
    project.run()
    before = set(project.out.glob("*/*/work/**/*.*"))
    assert "out/model.pt" in said(project.tune("clean", "mine", "--yes"))
    assert [str(path.relative_to(project.out)) for path in before if not path.exists()] == [
        "x=2/mine/work/project/out/model.pt"
    ]
    project.tune("export", "mine", "--output", "winner.pt")
    assert (project.root / "winner.pt").read_text() == "weights 3"
