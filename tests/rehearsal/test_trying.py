"""`tune try` from the command line, with real workers."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from benchmarks.scripts.__main__ import SAMPLES
from benchmarks.scripts.cases import Verdict, cases_in, run_case
from tests.support.project import WORKSTATION, jobs, project_on_slurm
from tests.support.slurm import host_binds, tiny_image

HEAD = """
import argparse, os, sys, time
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--no-aug", dest="aug", action="store_false")
parser.add_argument("--layers", type=int, nargs="+", default=[8])
args = parser.parse_args()
"""
LOOP = "for epoch in range(1, args.epochs + 1): print(f'epoch {epoch} val_loss {VALUE + 1 / epoch:.4f}')\n"


def trying(project, script, *options, code=0):
    (project.root / "fit.py").write_text(HEAD + script)
    words = ["try", "--cluster", project.cluster, *options, "--", project.python, "fit.py"]
    done = project.tune(*words, code=code)
    assert not (project.root / "runs").exists() and (
        project.root / "models/parameters.json"
    ).exists() != bool(code)
    return " ".join((done.stdout + done.stderr).split())


def drafted(project, name="fit"):
    return json.loads((project.root / "models" / "parameters.json").read_text())[name]


def test_a_sample_of_the_benchmark_gets_its_true_winner(tmp_path):
    result = run_case(next(case for case in cases_in(SAMPLES) if case.name == "nanogpt"), tmp_path)
    assert (result.verdict, result.continues) == (Verdict.RIGHT, "yes"), result.output
    entry = json.loads(next(tmp_path.rglob("models/parameters.json")).read_text())["mine"]
    assert entry["search"]["baseline"] == {"learning_rate": 0.02}  # the config's, and not the default


def test_booleans_and_lists_arrive_and_an_entry_is_never_replaced_unasked(project):
    script = "sys.stdout = open(f'aug_{args.aug}.csv', 'w'); print('epoch,val_loss')\n"
    script += "for epoch in (1, 2): print(epoch, args.aug + sum(args.layers) / epoch, sep=',')"
    said = trying(project, script, "--set", "aug=true,false", "--set", "layers=[[8],[4,2]]")
    assert "aug=false (argparse got it), layers=[4, 2] (argparse got it)" in said
    assert drafted(project)["program"]["flags"]["aug"] == {"true": "", "false": "--no-aug"}
    assert drafted(project)["program"]["pauses"] is False
    assert drafted(project)["program"]["metrics"] == {"csv": "aug_*.csv"}
    assert "--replace" in project.tune("try", "--", "python", "fit.py", code=2).stderr
    rows = project.json("try", "fit", "--cluster", project.cluster)
    assert [(row["check"], row["ok"]) for row in rows[:4]] == [
        (check, True) for check in ("command", "metric", "files", "values")
    ]


def test_a_switch_that_may_take_a_value_is_left_out_for_false_and_a_config_may_lack_a_seed(project):
    (project.root / "hyp.json").write_text('{"rate": 0.1}')
    script = "import json; parser.add_argument('--ema', nargs='?', const=True, default=False)\n"
    script += "rate = json.load(open('hyp.json'))['rate'] + bool(parser.parse_args().ema)\n"
    (project.root / "fit.py").write_text(
        HEAD.replace("args = parser.parse_args()\n", script + "args = parser.parse_args()\n")
        + LOOP.replace("VALUE", "rate")
    )
    sets = ["--set", "ema=false,true", "--set", "rate=0.1,0.2"]
    done = project.tune("try", "--json", "--cluster", project.cluster, *sets, "--", project.python, "fit.py")
    assert drafted(project)["program"]["config"] == "hyp.json"
    assert drafted(project)["program"]["flags"]["ema"] == {"true": "--ema", "false": ""}
    assert [row["ok"] for row in json.loads(done.stdout) if row["check"] == "seed"] == [False]


@pytest.mark.parametrize(
    ("script", "says"),
    [
        ("open('absent')", "FileNotFoundError: [Errno 2] No such file or directory: 'absent'"),
        ("print('done')", "ended without a number"),
        ("input('Overwrite? ')", "waits for input"),
        ("while True: print('x' * 10**5)", "have it print less"),
        (LOOP.replace("VALUE", "1"), "lost or ignored: lr="),
        ("print('val_loss 0.5 val_acc 0.7')", "val_acc = 0.7 in `val_loss 0.5 val_acc 0.7`"),
        ("print('val_gain 0.5'); print('loss 0.2')", "add --metric too: val_gain = 0.5 in"),
        ("rows, columns = os.popen('stty size').read().split()", "asks for a terminal"),
    ],
    ids=["fails", "no number", "input", "flood", "ignores", "two numbers", "no goal", "terminal"],
)
def test_bad_input_gets_one_message_and_changes_nothing(project, script, says):
    assert says in trying(project, script, code=2)


def test_a_script_that_only_logs_to_a_text_file_is_ranked_without_its_old_results(project):
    (project.root / "train.log").write_text(old := "INFO:root:epoch 1 val_loss 0.0001\n")
    script = "import logging; logging.basicConfig(filename='train.log', level='INFO')\n"
    script += LOOP.replace("VALUE", "args.lr").replace("print", "logging.info")
    assert "val_loss 0.4333` of train.log" in trying(project, script, "--set", "lr=0.2,0.1")
    project.out = project.root / "runs" / "fit"
    project.run(entry="fit")
    assert [row["value"] for row in project.json("best", "fit")] == [0.4333, 0.5333]
    assert (project.root / "train.log").read_text() == old


def test_a_script_that_finds_its_finished_training_is_tried_without_that(project):
    (project.root / "checkpoint_last.pt").write_text("0.125")
    script = "if os.path.exists('checkpoint_last.pt'):\n"
    script += "    print('test_loss', open('checkpoint_last.pt').read()); sys.exit()\n"
    assert "start without checkpoint_last.pt" in trying(project, script + LOOP.replace("VALUE", "args.lr"))
    assert drafted(project)["search"]["metric"] == "val_loss"


def test_old_lines_of_a_json_log_do_not_hide_how_the_script_counts(project):
    (project.root / "metrics.json").write_text('{"epoch": 90, "val_loss": 0.01}\n')
    script = "import json\nfor epoch in (1, 2, 3):\n    row = {'epoch': epoch, 'val_loss': args.lr / epoch}\n"
    trying(project, script + "    print(json.dumps(row), file=open('metrics.json', 'a'), flush=True)")
    assert drafted(project)["program"]["progress"] == {"end": "{epochs}"}


def test_where_all_ranks_print_a_continued_run_is_compared_with_rank_zeros_curve(project):
    script = """
rank, first = int(os.environ["RANK"]), int(open("last.pt").read()) if os.path.exists("last.pt") else 0
for epoch in range(first + 1, 7):
    time.sleep(0.1)
    print(f"epoch {epoch} val_loss {args.lr + rank + 1 / epoch:.4f}")
    if rank == 0:
        with open("last.pt", "w") as file:
            file.write(str(epoch))
"""
    said = trying(project, script, "--gpus", 2, "--set", "resources.launch=per_gpu")
    assert "it gave the same values as the undisturbed run" in said


def test_it_says_so_when_several_folds_make_one_curve(project):
    script = "for fold in (0, 1):\n    " + LOOP.replace("VALUE", "args.lr + fold")
    assert "Its epochs begin anew" in trying(project, script)


def test_a_file_of_the_users_outside_the_project_is_kept(project):
    (weights := project.stage / "weights.pt").write_text("mine")
    script = f"open({str(weights)!r}, 'w').write('new')\n" + LOOP.replace("VALUE", "args.lr")
    assert f"writes {weights}, outside its trial" in trying(project, script, code=2)
    assert weights.read_text() == "mine"


def test_a_default_folder_outside_is_replaced_and_a_variable_is_searched(project):
    (weights := project.stage / "weights.pt").write_text("mine")
    (project.root / "fit.py").write_text(
        HEAD.replace("args = ", f"parser.add_argument('--save-dir', default={str(project.stage)!r})\nargs = ")
        + "RATE = float(os.environ['BASE_LR'])\n"
        + LOOP.replace("VALUE", "RATE")
        + "open(args.save_dir + '/weights.pt', 'w').write('new')"
    )
    project.tune("try", "--cluster", project.cluster, "--", "BASE_LR=0.5", project.python, "fit.py")
    assert drafted(project)["command"] == [
        "env",
        "BASE_LR={BASE_LR}",
        project.python,
        "fit.py",
        "--save-dir={output}",
    ]
    assert weights.read_text() == "mine"


def test_what_a_slow_script_did_not_show_is_left_to_a_first_trial_that_runs_alone(project):
    wait = f"while not os.path.exists({str(project.stage / 'go')!r}): time.sleep(0.05)\n"
    for name in ("mine.pt", "corpus.bin"):  # too large to copy; a later save could replace the first
        with (project.root / name).open("wb") as file:
            file.truncate(300 * 10**6)
    said = trying(project, wait + LOOP.replace("VALUE", "args.lr"), "--minutes", 0.05, "--set", "lr=0.2,0.1")
    assert "later metric val_loss" in said and "metric" in drafted(project)["program"]["unproven"]
    assert [drafted(project)["program"][key] for key in ("share", "omit")] == [["corpus.bin"], ["mine.pt"]]
    project.out = project.root / "runs" / "fit"
    assert "1 worker " in project.submit(entry="fit").stdout
    (project.stage / "go").touch()
    project.wait()
    assert project.json("best", "fit")[0]["params"]["lr"] == 0.1


def test_a_slow_scripts_training_numbers_do_not_stand_in_for_its_validation(project):
    script = "while True: time.sleep(0.2); print(f'Epoch 0 loss {time.time() % 1:.3f}')"
    assert "no validation number so far" in trying(project, script, "--minutes", 0.05, code=2)


@pytest.mark.container
def test_it_runs_in_the_image(project, tmp_path):
    profile = WORKSTATION | {"binds": host_binds()}
    (project.config / "profiles" / "bench.json").write_text(json.dumps(profile))
    script = "assert os.environ['APPTAINER_CONTAINER']\n" + LOOP.replace("VALUE", "args.lr")
    assert "(argparse got it)" in trying(project, script, "--image", tiny_image(tmp_path))


def test_init_beside_a_script_points_here(project):
    assert "tune try -- python train.py" in project.tune("init", "--cluster", "bench").stdout
    assert not (project.root / "models" / "parameters.json").exists()
    project.tune("init", "--recipes")
    assert "smallnet_digits" in (project.root / "models" / "parameters.json").read_text()


@pytest.mark.slurm
def test_a_job_script_is_rehearsed_in_one_job_and_then_submitted(tmp_path):
    with project_on_slurm(tmp_path, as_root=True) as project:
        shutil.copytree(SAMPLES / "sbatch_plain", project.root, dirs_exist_ok=True)
        shutil.copy(SAMPLES / "toy.py", project.root)
        project.env["PATH"] = f"{Path(sys.executable).parent}:/usr/bin:/bin"
        done = project.tune("try", "--cluster", "test", "--set", "lr=0.1,0.01", "job.sbatch")
        assert done.stderr.count("will run the rehearsal") == 1 and not jobs(project)
        assert "gave the same values" in " ".join(done.stdout.split())
        assert not (project.root / "results").exists()
        project.out = project.root / "runs" / "train"
        project.run(entry="train")
        assert project.json("best", "train")[0]["params"]["lr"] == 0.01
