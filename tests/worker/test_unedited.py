"""Scripts in other people's style, which have no line for tune."""

import json
import os
import sys
import time

import psutil
import pytest

from tests.support.project import assert_whole, project_on_slurm

PRINTS = {"regex": r"(epoch (?P<epoch>\d+) )?score (?P<score>\S+)"}
REPORT = """import json, os, sys, time
def report(**row):
    with open(os.environ['TUNE_METRICS'], 'a') as f: print(json.dumps(row), file=f)
"""


def script(project, text, *arguments, program=None, search=None, **values):
    (project.root / "theirs.py").write_text(REPORT + text)
    entry = {"command": [sys.executable, "theirs.py", *arguments], "program": program or {}}
    project.entries(mine=entry | values | {"search": {"metric": "score", "goal": "max"} | (search or {})})


def why_not_paused(project):
    return project.snapshot().sweeps["mine"].continues.why_not


def cancel_and_resume(project, when):
    project.until(lambda: when(project.trials()))
    project.ask_to_cancel()
    cancelled = project.wait().trials
    project.tune("resume", "mine")
    return cancelled


def test_a_changed_goal_is_announced(project):
    script(project, "report(score=1)")
    project.run()
    said = project.submit("--set", "search.goal=min").stderr
    assert "now ranked by min score, not max score" in " ".join(said.split())


SLOW_SAVER = """
import random
x, how = int(sys.argv[1]), sys.argv[2].split()
done = 0
if sys.argv[3:]:
    saved = [open(name).read() for name in (sys.argv[3], "optimizer.pt")]
    assert saved[0] == saved[1] and saved[0].endswith("whole"), f"torn: {saved}"
    done = int(saved[0].split()[0])
def save(epoch):
    for name in ("model.pt", "optimizer.pt"):
        with open(name, "w") as file:
            print(epoch, file=file, flush=True)
            time.sleep(0.1)
            file.write("whole")
for epoch in range(done + 1, 7):
    time.sleep(0.9)
    if "saves-first" in how:
        save(epoch)
    print(f"epoch {epoch} " * ("counts" in how) + f"score {10 * x + epoch}")
    if "saves-last" in how and (epoch % 2 == 0 or "seldom" not in how):
        save(epoch)
"""


def test_a_script_is_ended_only_between_saves_and_loses_no_point(project):
    habits = ["saves-last counts", "saves-first counts", "saves-last", "saves-first", "saves-last seldom"]
    program = {"metrics": PRINTS, "checkpoint": "model.pt", "resume": ["{checkpoint}"]}
    cases = [{"x": x, "how": how} for x, how in enumerate(habits)]
    resources = {"parallel": 5, "gpus": 0, "cpus": 1}
    script(project, SLOW_SAVER, "{x}", "{how}", program=program, cases=cases, resources=resources)
    project.submit()
    for epochs in (1, 2):
        cancelled = cancel_and_resume(
            project, lambda trials, least=epochs: min(t.epochs for t in trials) >= least
        )
        assert "completed" not in {trial.state for trial in cancelled if trial.epochs < 6}
    for trial in project.wait().trials:
        assert trial.curve == [(epoch, 10 * trial.params["x"] + epoch) for epoch in range(1, 7)], trial
        assert trial.state == "completed" and not trial.note and trial.attempts > 1


STARTS_OVER = """
for epoch in range(1, 9):
    time.sleep(0.4)
    print(f"epoch {epoch} score {epoch}")
    open("ckpt.pt", "w").write(str(epoch))
"""


def test_a_script_that_starts_over_is_named_and_its_cost_stays_true(project):
    script(project, STARTS_OVER, program={"metrics": PRINTS, "checkpoint": "ckpt.pt"}, resources={"gpus": 1})
    project.submit()
    [before] = cancel_and_resume(project, lambda trials: trials[0].epochs >= 3)
    [trial] = project.wait().trials
    assert_whole([trial], 8)
    assert trial.cut_off_seconds == before.seconds > 0
    assert "started over" in " ".join(project.tune("status", "mine").stdout.split())


def test_a_checkpoint_glob_that_finds_nothing_is_named_on_the_first_trial(project):
    script(project, STARTS_OVER.replace("0.4", "0"), program={"metrics": PRINTS, "checkpoint": "*.pth"})
    project.run()
    assert "found nothing; the program saved ckpt.pt" in why_not_paused(project)


def test_a_pattern_that_never_matches_halts_at_once_and_the_mended_one_loses_nothing(project):
    text = "if not os.path.exists('done.pt'): print('Epoch 1: val score:', float(sys.argv[1]))\n"
    text += "open('done.pt', 'w').write('x')"
    script(project, text, "{x}", program={"metrics": PRINTS}, x=[3, 2, 1], resources={"parallel": 1})
    project.run()
    assert project.states() == ["failed", "pending", "pending"]
    suggested = project.trials()[0].detail
    suggested = json.loads(suggested[suggested.index('{"metrics"') :])
    script(project, text, "{x}", program=suggested, x=[3, 2, 1], resources={"parallel": 1})
    project.run()
    assert [row["value"] for row in project.json("best", "mine")] == [3, 2, 1]


def test_a_silent_trial_gets_the_setting_that_would_read_it(project):
    script(project, "open('history.csv', 'w').write('epoch,score\\n1,5\\n')")
    project.run()
    assert '{"metrics": {"csv": "history.csv"}}' in " ".join(project.tune("status", "mine").stdout.split())


def test_a_key_that_nothing_passes_halts_and_one_that_changes_nothing_is_named(project):
    (project.root / "train.py").unlink()
    text = "for epoch in (1, 2, 3): report(score=epoch * int(sys.argv[1]))"
    script(project, text, "{x}", x=[1, 2], wd=[0, 1])
    assert "wd is searched, but nothing passes it" in " ".join(project.run().stderr.split())
    assert project.snapshot().sweeps["mine"].state == "halted" and project.json("best", "mine") == []

    script(project, text, "{x}", "{wd}", x=[1, 2], wd=[0, 1])
    project.run()
    best = project.tune("best", "mine")
    assert "differ in wd reported exactly the same" in " ".join((best.stdout + best.stderr).split())


def test_a_config_key_that_the_file_lacks_is_refused(project):
    (project.root / "c.yaml").write_text("optim:\n  lr: 1\n")
    script(project, "", "{config}", program={"config": "c.yaml"}, lr=[1, 2])
    assert "has no key lr; did you mean optim.lr?" in " ".join(project.submit(code=2).stderr.split())
    assert not project.out.exists()


def test_confirming_reaches_the_only_seed_of_a_config(project):
    (project.root / "c.json").write_text('{"train": {"seed": 0}}')
    text, search = (
        "report(score=json.load(open('c.json'))['train']['seed'])",
        {"confirm": {"top": 1, "seeds": 2}},
    )
    script(project, text, "{config}", program={"config": "c.json"}, search=search, **{"train.seed": 7})
    project.run()
    assert sorted(trial.curve[0][1] for trial in project.trials()) == [7, 1001, 1002]


def test_a_value_that_cannot_be_read_is_named_beside_those_that_can(project):
    script(project, "for epoch, score in enumerate(('950', '1.2k'), 1): report(epoch=epoch, score=score)")
    project.run()
    assert "1.2k" in project.trials()[0].note


def test_a_flag_without_a_value_can_be_searched(project):
    text = "import argparse\np = argparse.ArgumentParser(); p.add_argument('--amp', action='store_true')\n"
    script(
        project, text + "report(score=1 + p.parse_args().amp)", program={"args": "flags"}, amp=[True, False]
    )
    project.run()
    assert [(row["params"], row["value"]) for row in project.json("best", "mine")] == [
        ({"amp": True}, 2),
        ({"amp": False}, 1),
    ]


LINKS = """
folder = os.environ["TUNE_CHECKPOINT_DIR"]
latest = folder + "/latest.pth"
for epoch in range(int(open(latest).read()) + 5 if os.path.exists(latest) else 5, 21, 5):
    time.sleep(0.5)
    report(epoch=epoch, score=epoch, pid=os.getpid())
    time.sleep(2.5 * os.path.exists(os.environ["TUNE_STOP_FILE"]))
    open(f"{folder}/epoch_{epoch}.pth", "w").write(str(epoch))
    os.symlink(f"{folder}/epoch_{epoch}.pth", latest + "~")
    os.replace(latest + "~", latest)
    if os.path.exists(os.environ["TUNE_STOP_FILE"]):
        break
"""


def test_one_that_reports_seldom_gets_its_time_to_save_and_continues_by_a_link(project):
    script(project, LINKS, epoch=20)
    project.submit()
    [before] = cancel_and_resume(project, lambda trials: trials[0].epochs)
    [trial] = project.wait().trials
    assert trial.curve == [(5, 5), (10, 10), (15, 15), (20, 20)]
    first, second = ((project.out / trial.id / f"attempt-{n}" / "metrics.jsonl").read_text() for n in (1, 2))
    assert (first.count("\n"), second.count("\n")) == (before.epochs / 5, 4 - before.epochs / 5)


LEAVES_A_CHILD = """
import subprocess
child = subprocess.Popen(["sleep", "600"], start_new_session=True, env={"PATH": os.environ["PATH"]})
report(score=child.pid)
time.sleep(float(sys.argv[1]))
"""


def assert_nothing_is_left(project):
    script(project, LEAVES_A_CHILD, "{wait}", wait=[0, 600], resources={"parallel": 2, "grace_time": 1})
    project.submit()
    project.until(lambda: all(t.curve for t in project.trials()) and "completed" in project.states())
    project.tune("cancel", "mine")
    children = [int(trial.curve[0][1]) for trial in project.wait().trials]
    deadline = time.monotonic() + 10
    while (alive := [pid for pid in children if is_alive(pid)]) and time.monotonic() < deadline:
        time.sleep(0.1)
    for pid in alive:
        os.kill(pid, 9)
    assert not alive


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_no_process_is_left_behind(project):
    assert_nothing_is_left(project)


@pytest.mark.slurm
def test_no_process_is_left_behind_under_srun(tmp_path):
    with project_on_slurm(tmp_path, as_root=True) as project:
        assert_nothing_is_left(project)


def test_the_last_row_of_a_csv_counts_without_its_newline(project):
    script(
        project,
        "open('log.csv', 'w').write('epoch,score\\n1,5\\n2,7')",
        program={"metrics": {"csv": "log.csv"}},
    )
    project.run()
    assert project.trials()[0].curve == [(1, 5), (2, 7)]


CRASHES = """
class Noisy:
    def __del__(self):
        try: 1 / 0
        except ZeroDivisionError as error: raise OSError("at exit") from error
noisy = Noisy() if sys.argv[1] == "stops" else None
for epoch in (1, 2, 3):
    print(f"epoch {epoch} score {epoch}")
    if epoch == 2 and sys.argv[1] == "stops": sys.exit()
    if epoch == 2 and sys.argv[1] == "early": raise RuntimeError("broken")
raise RuntimeError("cannot plot")
"""


def test_a_crash_that_a_pipe_hides_is_a_failure_unless_the_training_was_over(project):
    piped = ["bash", "-c", f'{sys.executable} theirs.py "$1" 2>&1 | tee log; echo done', "bash", "{how}"]
    script(
        project, CRASHES, command=piped, program={"metrics": PRINTS}, epoch=3, how=["early", "late", "stops"]
    )
    project.run()
    trials = {trial.params["how"]: trial for trial in project.trials()}
    assert [trials[how].state for how in ("early", "late", "stops")] == ["failed", "completed", "completed"]
    assert "RuntimeError: broken" in trials["early"].detail and "pipefail" in trials["early"].detail


def test_a_second_fit_is_named(project):
    script(project, "for score, epoch in enumerate((1, 2, 3, 1, 2)): report(epoch=epoch, score=score)")
    project.run()
    assert "began to count epoch anew after 3" in project.trials()[0].note


CONTINUES_WRONGLY = """
done = int(open("ckpt.pt").read()) if os.path.exists("ckpt.pt") else 0
start = done * (sys.argv[1] == "overruns")
for epoch in range(start, start + 4):
    time.sleep(0.4)
    done += 1
    print(f"epoch {epoch} score {done}")
    open("ckpt.pt", "w").write(str(done))
    while done == int(sys.argv[2]): time.sleep(1)
"""


def continued_after(project, epochs, how):
    script(
        project,
        CONTINUES_WRONGLY,
        how,
        str(epochs),
        program={"metrics": PRINTS, "checkpoint": "ckpt.pt"},
        epoch=4,
    )
    project.submit()
    cancel_and_resume(project, lambda trials: trials[0].epochs >= epochs)
    return project.wait().trials[0]


@pytest.mark.parametrize("epochs", [1, 2])
def test_a_continued_script_gains_nothing_by_training_its_whole_length_again(project, epochs):
    trial = continued_after(project, epochs, "overruns")
    assert trial.curve == [(1, 1), (2, 2), (3, 3), (4, 4)] and trial.epochs == 4
    assert "past that length is left out" in why_not_paused(project)


RECOVERS_LATE = """
for epoch, score in enumerate({"1": [5] * 6, "2": [1] * 5 + [9]}[sys.argv[1]], 1):
    time.sleep(0.5)
    print(f"epoch {epoch} score {score}")
time.sleep(1.5)
"""


def test_a_script_that_reaches_its_end_while_being_stopped_is_ranked(project):
    search = {"stopping": "best_curve", "grace": 3}
    script(
        project,
        RECOVERS_LATE,
        "{x}",
        program={"metrics": PRINTS},
        search=search,
        epoch=6,
        x=[1, 2],
        resources={"parallel": 1},
    )
    project.run()
    assert [row["value"] for row in project.json("best", "mine")] == [9, 5]


def test_new_code_comes_from_the_project_that_was_moved_and_the_trial_keeps_its_files(project):
    script(project, CONTINUES_WRONGLY, "overruns", "2", program={"metrics": PRINTS, "checkpoint": "ckpt.pt"})
    project.submit()
    project.until(lambda: project.trials()[0].epochs == 2)
    project.tune("cancel", "mine")
    project.root = project.root.rename(project.root.with_name("moved"))
    project.out = project.root / "runs" / "mine"
    (project.root / "theirs.py").write_text("print('epoch 2 score', 100 + int(open('ckpt.pt').read()))")
    assert str(project.root) in project.tune("resume", "mine", "--new-code", "--keep-results").stderr
    assert project.wait().trials[0].curve == [(1, 1), (2, 2), (3, 102)]
