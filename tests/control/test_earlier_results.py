"""Results count only beside those of the same code, command and env."""

import json
import sys

import pytest

from tests.support.project import Project
from tuner import api
from tuner.control.submission.submit import SubmitOptions, plan
from tuner.space.names import config_again, decode

# It notes each start, and continues from its checkpoint. While $STAGE/hold exists, it waits after an epoch.
SCRIPT = """
import json, os, pathlib, sys, time
k, epochs, stage = float(sys.argv[1]), int(sys.argv[2]), pathlib.Path(os.environ["STAGE"])
state, stop = pathlib.Path(os.environ["TUNE_CHECKPOINT_DIR"], "state"), os.environ["TUNE_STOP_FILE"]
done = int(state.read_text()) if state.exists() else 0
with open(stage / "starts", "a") as file:
    print(json.dumps({"k": k, "from": done, "scale": SCALE}), file=file)
for epoch in range(done + 1, epochs + 1):
    with open(os.environ["TUNE_METRICS"], "a") as file:
        print(json.dumps({"epoch": epoch, "loss": k * SCALE}), file=file)
    state.write_text(str(epoch))
    while (stage / "hold").exists() and not os.path.exists(stop):
        time.sleep(0.05)
    if os.path.exists(stop):
        break
"""
COMMAND = [sys.executable, "train.py", "{k}", "{epoch}"]
LOSS = {"metric": "loss", "goal": "min"}


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path)
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("TUNE_CONFIG_DIR", str(project.config))
    write_script(project, 0.01)
    yield project
    project.close()


def write_script(project, scale):
    (project.root / "train.py").write_text(SCRIPT.replace("SCALE", repr(scale)))


def write_entry(project, **values):
    project.entry(**{"command": COMMAND, "epoch": 2, "search": LOSS, "resources": {"parallel": 1}} | values)


def run(project, **options):
    submitted = api.submit("mine", cluster="bench", **options)
    project.wait()
    return " ".join(submitted.notes)


def ranked(project):
    return [(row["params"]["k"], row["value"]) for row in project.json("best", "mine", "--all")]


def test_edited_code_trains_again_and_its_earlier_results_cannot_win(project):
    write_entry(project, k=[5, 6])
    run(project)
    write_script(project, 1)
    write_entry(project, k=[1, 5])
    notes = run(project)
    assert "changes to train.py" in notes and "Set apart: 2 trials" in notes
    assert ranked(project) == [(1, 1), (5, 5)]
    rows = project.json("status", "mine")
    assert sorted(row["value"] for row in rows if row["set_apart"]) == [0.05, 0.06]
    assert len({row["fingerprint"] for row in rows}) == 2
    assert "mine, set apart" in project.tune("status", "mine").stdout
    assert project.json("show", "mine", rows[0]["id"])[0]["value"] == rows[0]["value"]
    assert "0.05" not in project.tune("export", "mine", "--curves").stdout

    write_script(project, 0.01)  # back to the first code, whose results count again
    assert "Counted again: 2" in run(project)
    assert ranked(project) == [(1, 0.01), (5, 0.05), (6, 0.06)]
    assert len(project.starts()) == 5


def test_results_are_kept_afterwards_but_only_over_the_last_change(project):
    write_entry(project, k=[5])
    run(project)
    write_script(project, 1)
    write_entry(project, k=[5, 6])
    run(project)
    write_script(project, 1.0)
    write_entry(project, k=[5, 7])
    run(project)
    assert ranked(project) == [(5, 5), (7, 7)]
    for _ in range(2):
        api.resume("mine", keep_results=True)
        project.wait()
        assert ranked(project) == [(5, 5), (6, 6), (7, 7)]
    assert len(project.starts()) == 5


def test_resume_sets_no_finished_trial_apart(project):
    write_entry(project, k=[5])
    run(project)
    write_script(project, 1)
    refusal = project.tune("resume", "mine", "--new-code", code=2).stderr
    assert "--keep-results" in refusal and "tune submit" in refusal
    assert not list(project.out.glob("sweeps/mine/*-2"))
    project.tune("resume", "mine", "--new-code", "--keep-results", "--wait")
    assert (ranked(project), len(project.starts())) == ([(5, 0.05)], 1)


def test_new_code_does_not_continue_a_running_trial_of_the_old(project):
    write_entry(project, k=[5])
    project.hold()
    api.submit("mine", cluster="bench")
    project.until_held()
    write_script(project, 1)
    api.submit("mine", cluster="bench")
    project.let_go()
    [trial] = project.wait().trials
    assert trial.curve == [(1, 5), (2, 5)]
    assert [(start["scale"], start["from"]) for start in project.starts()] == [(0.01, 0), (1, 0)]


def test_a_search_and_its_confirmation_begin_anew_with_new_code(project):
    search = LOSS | {"method": "random", "stopping": "none", "trials": 2, "confirm": {"top": 1, "seeds": 2}}
    write_entry(project, k={"low": 1, "high": 9}, search=search)
    run(project)
    write_script(project, 1)
    run(project)
    assert [start["scale"] for start in project.starts()] == [0.01] * 4 + [1] * 4
    winner = project.json("best", "mine")[0]
    assert (winner["seeds"], winner["mean"]) == (2, winner["params"]["k"])


def test_the_second_stage_is_that_of_todays_code_and_entry(project):
    def winner():
        row = project.json("show", "mine")[0]
        return row["params"]["k"], row["params"]["epoch"], row["value"]

    write_entry(project, k=[5], search=LOSS | {"then": {"top": 1, "set": {"epoch": 3}}})
    project.submit("--wait")
    write_script(project, 1)
    project.submit("--wait")
    assert winner() == (5, 3, 5)
    write_entry(project, k=[5, 1])
    project.submit("--wait")
    assert winner() == (1, 2, 1)
    write_entry(project, k=[5, 1], search=LOSS | {"then": {"top": 1, "set": {"epoch": 4}}})
    project.submit("--wait")
    assert [(row["params"]["epoch"], row["value"]) for row in project.json("best", "mine")] == [
        (4, 1),
        (2, 1),
        (2, 5),
    ]


@pytest.mark.parametrize(
    ("files", "entry", "is_alike"),
    [
        ({}, {"k": [1, 2], "resources": {"parallel": 2}, "search": {"metric": "top1", "goal": "max"}}, True),
        ({}, {"program": {"metrics": {"csv": "log.csv"}, "checkpoint": "last.pt"}}, True),
        ({"README.md": "edited", "results.csv": "new", "slurm-1.out": "new"}, {}, True),
        ({"prompt.md": "edited"}, {}, False),
        ({"words.txt": "edited"}, {}, False),
        ({"words.txt": None}, {}, False),
        ({"plugin.py": "new"}, {}, False),
        ({}, {"command": [*COMMAND, "--fast"]}, False),
        ({}, {"env": {"A": "1"}}, False),
        ({}, {"program": {"args": "flags"}}, False),
    ],
)
def test_what_makes_a_fingerprint(project, files, entry, is_alike):
    for name in ("README.md", "prompt.md", "words.txt", "reader.py"):
        (project.root / name).write_text("open('prompt.md')")
    write_entry(project, k=[1])
    project.freeze()
    for name, text in files.items():
        (project.root / name).unlink() if text is None else (project.root / name).write_text(text)
    write_entry(project, **{"k": [1]} | entry)
    planned = plan(SubmitOptions("mine", cluster="bench"))
    assert (planned.previous.fingerprint in planned.version.fingerprints) == is_alike
    kept = plan(SubmitOptions("mine", cluster="bench", keep_results=True))
    assert kept.previous.fingerprint in kept.version.fingerprints


def test_a_parameter_file_of_any_name_is_no_code(project):
    entry, file = {"command": COMMAND, "epoch": 1, "search": LOSS}, project.root / "search.json"
    for values in ([5], [5, 6]):
        file.write_text(json.dumps({"mine": entry | {"k": values, "env": {"STAGE": str(project.stage)}}}))
        run(project, params=file)
    assert [start["k"] for start in project.starts()] == [5, 6]


def test_the_name_of_a_retraining_still_spells_its_values_and_fits_a_folder():
    assert decode(config_again("epoch=2+k=5", 2)) == {"epoch": 2, "k": 5}
    assert len(config_again("k=" + "x" * 250, 2)) <= 255
