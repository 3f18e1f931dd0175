"""Mistakes in `program` are named before anything is submitted."""

import pytest

from tuner.programs.kinds import program_of
from tuner.search.next_entry import as_entry

ENTRY = {"command": ["python", "t.py"], "lr": [1, 2], "steps": 50, "search": {"metric": "acc"}}


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"metrics": {"regex": "acc ([0-9]+)"}}, "has no named group"),
        ({"metrics": {"regex": "(?P<top1>x)"}}, "no group is named acc"),
        ({"metrics": {"regex": "(?P<acc>x"}}, "not a regular expression"),
        ({"metrics": {"regex": "\b(?P<acc>x)"}}, "backspace"),
        ({"metrics": {"regex": "(?P<acc>x)"}, "progress": {"key": "step"}}, "no group is named step"),
        ({"metrics": {"csv": "a", "jsonl": "b"}}, "keep the one"),
        ({"metrics": {"cvs": "a"}}, "did you mean csv"),
        ({"metrics": {"csv": "/scratch/log.csv"}}, "all trials would share it"),
        ({"checkpoint": "{lrr}.pt"}, "did you mean lr"),
        ({"resume": ["--resume"]}, 'add "checkpoint"'),
        ({"checkpoint": "a", "resume": ["{checkpint}"]}, "did you mean checkpoint"),
        ({"progress": {"key": "step", "end": "{step}"}}, "did you mean steps"),
        ({"progress": {"end": 0}}, "above 0"),
        ({"args": "hidra"}, "did you mean hydra"),
        ({"chekpoint": "a"}, "did you mean checkpoint"),
    ],
)
def test_a_mistake_is_named_with_its_line(file, section, message):
    refusal = file.refusal(ENTRY | {"program": section}, name="mine")
    assert message in refusal and ": mine.program" in refusal and file.blamed_line(refusal)


def test_the_trainer_has_no_such_section(file):
    assert "add its" in file.refusal({"program": {"args": "flags"}})
    assert file.load({}, MASTER={"program": {"args": "flags"}}).program.args == "none"


def test_a_hyperparameter_may_still_be_called_program_or_output(file):
    entry = {
        "command": ["t", "{program}", "{output}"],
        "program": ["a", "b"],
        "output": 1,
        "function": "relu",
    }
    assert file.values(("program", "output", "function"), entry, name="mine") == [
        ("a", 1, "relu"),
        ("b", 1, "relu"),
    ]


def test_set_reaches_into_the_section_and_into_a_dotted_range(file):
    entry = ENTRY | {"model.lr": {"low": 0.001, "high": 0.2}, "program": {"progress": {"key": "step"}}}
    changes = "model.lr.high=0.05", "program.progress.end={steps}", "program.checkpoint=a,b[0-9].pt"
    sweep = file.load(entry, *changes, name="mine")
    assert sweep.ranges["model.lr"].high == 0.05 and sweep.program.checkpoint == "a,b[0-9].pt"
    assert program_of(sweep).length(sweep.fixed) == 50 and "new key" not in file.notes
    assert file.load(as_entry(sweep), name="mine") == sweep


@pytest.mark.parametrize(
    ("argument", "values", "note"),
    [
        ("{x}", [0.5, 1.0], 'write {"text": "1.0"}'),
        ("{x}", [1, 1.0], "1 and 1.0 count as one"),
        ("model.x={x}", [None, 1], "gives null as None"),
        ("model.x={x}", [[64], [32]], '"args": "hydra"'),
        ("--output_dir=/scratch/me/out", [1], "write {output}"),
    ],
)
def test_what_would_arrive_otherwise_gets_a_note(file, argument, values, note):
    file.load({"command": ["python", "t.py", argument], "x": values}, name="mine")
    assert note in file.notes
