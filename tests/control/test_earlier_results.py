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
    assert "You have edited train.py" in run(project)
    assert len(project.starts()) == 2
    write_entry(project, k=[1, 5])
    notes = run(project, new_code=True)
    assert "changes to train.py" in notes and "Set apart: 2 trials" in notes
    assert ranked(project) == [(1, 1), (5, 5)]
    rows = project.json("status", "mine")
    assert sorted(row["value"] for row in rows if row["set_apart"]) == [0.05, 0.06]
    assert len({row["fingerprint"] for row in rows}) == 2
    assert "mine, set apart" in project.tune("status", "mine").stdout
    assert project.json("show", "mine", rows[0]["id"])[0]["value"] == rows[0]["value"]
    assert "0.05" not in project.tune("export", "mine", "--curves").stdout

    write_script(project, 0.01)  # back to the first code, whose results count again
    assert "Counted again: 2" in run(project, new_code=True)
    assert ranked(project) == [(1, 0.01), (5, 0.05), (6, 0.06)]
    assert len(project.starts()) == 5


def test_results_are_kept_afterwards_but_only_over_the_last_change(project):
    write_entry(project, k=[5])
    run(project)
    write_script(project, 1)
    write_entry(project, k=[5, 6])
    run(project, new_code=True)
    write_script(project, 1.0)
    write_entry(project, k=[5, 7])
    run(project, new_code=True)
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
    api.submit("mine", cluster="bench", new_code=True)
    project.let_go()
    [trial] = project.wait().trials
    assert trial.curve == [(1, 5), (2, 5)]
    assert [(start["scale"], start["from"]) for start in project.starts()] == [(0.01, 0), (1, 0)]


def test_a_search_and_its_confirmation_begin_anew_with_new_code(project):
    search = LOSS | {"method": "random", "stopping": "none", "trials": 2, "confirm": {"top": 1, "seeds": 2}}
    write_entry(project, k={"low": 1, "high": 9}, search=search)
    run(project)
    write_script(project, 1)
    run(project, new_code=True)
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
    project.submit("--wait", "--new-code")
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
        ({"words.txt": "edited"}, {}, False),
        ({"words.txt": None}, {}, False),
        ({"plugin.py": "new"}, {}, False),
        ({}, {"command": [*COMMAND, "--fast"]}, False),
        ({}, {"env": {"A": "1"}}, False),
        ({}, {"program": {"args": "flags"}}, False),
    ],
)
def test_what_makes_a_fingerprint(project, files, entry, is_alike):
    (project.root / "words.txt").write_text("as it was")
    write_entry(project, k=[1])
    project.freeze()
    for name, text in files.items():
        (project.root / name).unlink() if text is None else (project.root / name).write_text(text)
    write_entry(project, **{"k": [1]} | entry)
    planned = plan(SubmitOptions("mine", cluster="bench", new_code=True))
    assert (planned.previous.fingerprint in planned.version.fingerprints) == is_alike
    kept = plan(SubmitOptions("mine", cluster="bench", keep_results=True))
    assert kept.previous.fingerprint in kept.version.fingerprints


# The training loss favours a large k, the validation loss a small one. It prints, and writes log.csv.
UNEDITED = """
import json, os, sys, time
k, epochs = float(sys.argv[1]), int(sys.argv[2])
done = int(open("state").read()) if os.path.exists("state") else 0
with open(os.environ["STAGE"] + "/starts", "a") as file:
    print(json.dumps({"k": k, "from": done}), file=file)
for epoch in range(done + 1, epochs + 1):
    print("epoch", epoch, "train", 1 / k / epoch, "val", k + 1 / epoch, flush=True)
    with open("log.csv", "a") as file:
        file.write("epoch,loss\\n" * (epoch == 1) + f"{epoch},{10 * k}\\n")
    with open("state", "w") as file:
        file.write(str(epoch))
    time.sleep(float(os.environ.get("PACE", 0)))
"""
TRAIN, VAL = ({"regex": rf"epoch (?P<epoch>\d+) .*{word} (?P<loss>\S+)"} for word in ("train", "val"))


def test_a_corrected_program_metrics_reads_again_and_trains_nothing(project):
    (project.root / "train.py").write_text(UNEDITED)
    for metrics, expected in [
        ({"regex": "mistyped (?P<loss>.*)"}, [(2, None)]),
        (TRAIN, [(2, 0.25)]),
        (VAL, [(2, 2.5)]),
        ({"csv": "nowhere.csv"}, [(2, None)]),
        ({"csv": "log.csv"}, [(2, 20)]),
    ]:
        write_entry(project, k=[2], program={"metrics": metrics})
        run(project)
        assert ranked(project) == expected
    assert project.trials()[0].curve == [(1, 20), (2, 20)]
    assert len(project.starts()) == 1


def test_trials_that_were_stopped_on_misread_numbers_are_judged_again(project):
    (project.root / "train.py").write_text(UNEDITED)
    progress = {"counts_from": 1, "validates_first": False, "key_follows": False}
    search = LOSS | {"stopping": "best_curve", "grace": 1, "margin": 0}
    env = {"STAGE": str(project.stage), "PACE": "0.5"}
    for metrics in (TRAIN, VAL):
        program = {"metrics": metrics, "checkpoint": "state", "progress": progress}
        write_entry(project, k=[4, 1], epoch=6, search=search, env=env, program=program)
        run(project)
        states = {trial.params["k"]: trial.state for trial in project.trials()}
        assert states[1] == ("stopped" if metrics is TRAIN else "completed")
    [winner] = [trial for trial in project.trials() if trial.params["k"] == 1]
    assert winner.curve == [(epoch, 1 + 1 / epoch) for epoch in range(1, 7)]
    assert sum(start["from"] == 0 for start in project.starts()) == 2


def test_a_parameter_file_of_any_name_is_no_code(project):
    entry, file = {"command": COMMAND, "epoch": 1, "search": LOSS}, project.root / "search.json"
    for values in ([5], [5, 6]):
        file.write_text(json.dumps({"mine": entry | {"k": values, "env": {"STAGE": str(project.stage)}}}))
        run(project, params=file, new_code=True)
    assert [start["k"] for start in project.starts()] == [5, 6]


def test_the_name_of_a_retraining_still_spells_its_values_and_fits_a_folder():
    assert decode(config_again("epoch=2+k=5", 2)) == {"epoch": 2, "k": 5}
    assert len(config_again("k=" + "x" * 250, 2)) <= 255
