"""A sweep that was never tried: its values reach the program, or nothing is ranked."""

import json
import sys

import pytest

PARSER = """
import argparse, os
parser = argparse.ArgumentParser()
parser.add_argument("--x", type=float, default=1)
parser.add_argument("--fast", action=argparse.BooleanOptionalAction, default=True)
args = parser.parse_args()
"""
PRINTS = "print('epoch 1 loss', args.x + args.fast)\n"
READS = {"regex": r"epoch (?P<epoch>\d+) loss (?P<loss>\S+)"}


def entry(project, script=PARSER + PRINTS, program=None, **keys):
    (project.root / "fit.py").write_text(script)
    usual = {
        "command": [sys.executable, "fit.py"],
        "search": {"metric": "loss"},
        "resources": {"parallel": 1},
    }
    project.entries(mine=usual | {"program": {"args": "flags", "metrics": READS} | (program or {})} | keys)


def status(project):
    return " ".join(project.tune("status", "mine").stdout.split())


def test_a_false_that_stays_on_halts_the_sweep_with_the_line_that_mends_it(project):
    entry(project, x=[1, 2], fast=False)
    project.run()
    flags = {"fast": {"true": "--fast", "false": "--no-fast"}}
    assert "completed" not in project.states() and json.dumps(flags) in status(project)
    entry(project, program={"flags": flags}, x=[1, 2], fast=False)
    project.run()
    assert sorted(trial.curve for trial in project.trials()) == [[(1, 1)], [(1, 2)]]


def test_a_list_that_arrives_in_part_halts_the_sweep(project):
    script = "import sys\nfrom absl import flags\nflags.DEFINE_list('sizes', [], '')\nflags.FLAGS(sys.argv)\n"
    entry(project, script + "print('epoch 1 loss', len(flags.FLAGS.sizes))", sizes=[[64, 128]])
    project.run()
    assert project.states() == ["failed"] and '{"sizes": "--sizes={}"}' in status(project)


@pytest.mark.parametrize("program", [{"args": "none"}, {"flags": {"power": ""}}])
def test_a_searched_key_may_arrive_through_a_formula_alone(project, program):
    command = [sys.executable, "fit.py", "--x={x}"]
    entry(project, program=program, command=command, power=[1, 2], x={"formula": "10 ** power"})
    project.run()
    assert sorted(trial.curve for trial in project.trials()) == [[(1, 11)], [(1, 101)]]


@pytest.mark.parametrize(
    ("program", "search"),
    [
        ({"flags": {"n": ""}}, {"over": {"n": [1, 2]}}),
        ({"args": "none"}, {"trials": 2, "scales": [{"set": {"n": 1}}, {"set": {"n": 2}}]}),
        ({"args": "none"}, {"then": {"top": 1, "set": {"n": 2}}}),
    ],
    ids=["over", "scales", "then"],
)
def test_a_key_of_the_search_section_that_nothing_passes_halts_the_sweep(project, program, search):
    command, first = [sys.executable, "fit.py", "--x={x}"], {"n": 1} if "then" in search else {}
    entry(project, program=program, command=command, x=[1, 2], search={"metric": "loss"} | search, **first)
    project.run()
    assert "completed" not in project.states() and "but nothing passes it" in status(project)


def test_a_wrapper_that_drops_its_arguments_is_refused(project):
    (project.root / "train.py").unlink()  # it reads TUNE_PARAMS, as the wrapper's program might
    (project.root / "job.sh").write_text("python fit.py --x 3\n")
    entry(project, command=["bash", "job.sh"], x=[1, 2])
    assert "job.sh does not pass on its arguments" in project.submit(code=2).stderr


def test_a_small_negative_value_arrives_and_repeats_need_no_seed_flag(project):
    command, search = (
        [sys.executable, "fit.py", "--x", "{x}"],
        {"metric": "loss", "confirm": {"top": 1, "seeds": 2}},
    )
    entry(project, command=command, x=[-0.00001, 2], search=search)
    project.run()
    assert sorted(trial.curve[0][1] for trial in project.trials()) == [0.99999] * 3 + [3]


def test_the_suggested_pattern_reads_the_number_that_is_named(project):
    script = PARSER + "print(f'Test set: Average loss: {args.x}, Accuracy: 386/500 (77%)')"
    entry(project, script, {"metrics": {"regex": "acc=(?P<accuracy>.*)"}}, x=1, search={"metric": "accuracy"})
    project.run()
    assert r"Accuracy:\\s*(?P<accuracy>" in status(project)


def test_a_pattern_that_reads_the_loss_as_the_accuracy_halts_the_sweep(project):
    script = PARSER + "print(f'Test set: Average loss: {args.x}, Accuracy: 386/500 (77%)')"
    reads = {"metrics": {"regex": r"Test.*?(?P<accuracy>[\d.]+)"}}
    entry(project, script, reads, x=[0.5, 0.7], search={"metric": "accuracy"})
    project.run()
    assert "completed" not in project.states() and "reads test_average_loss as accuracy" in status(project)


@pytest.mark.parametrize("launcher", ["torchrun", "deepspeed", "accelerate"])
def test_a_launcher_starts_once_for_each_node(file, launcher):
    from tuner.programs.kinds import load_sweep

    file.path.write_text(json.dumps({"a": {"command": [launcher, "fit.py"], "resources": {"gpus": 2}}}))
    assert load_sweep(file.path, "a")[0].resources.launch == "per_node"


def test_one_process_on_a_node_has_the_environment_of_a_run_by_hand(project):
    script = "import os; print('epoch 1 loss', len({'RANK', 'LOCAL_RANK', 'WORLD_SIZE'} & set(os.environ)))"
    entry(project, script, resources={"launch": "per_node", "gpus": 2})
    project.run()
    assert project.trials()[0].curve == [(1, 0)]


def test_a_lone_process_that_took_itself_for_a_rank_is_told_what_to_add(project):
    entry(project, "import os\nif 'RANK' in os.environ: raise ValueError('ProcessGroupNCCL needs a GPU')")
    project.run()
    assert '"launch": "per_node"' in status(project)
