"""Each mistake is named with its file, its line and a fix."""

import pytest

from tuner.common.errors import UserError
from tuner.programs.kinds import load_sweep
from tuner.space import grid
from tuner.space.entries.sections import RESOURCE_KEYS, SEARCH_KEYS

SPAN = {"low": 0.1, "high": 1}
HUGE = {key: list(range(1, 1001)) for key in ("epoch", "seed", "batch_size", "lr_value")}


@pytest.mark.parametrize(
    ("body", "blamed", "says"),
    [
        ({"lr_vlaue": 1}, "lr_vlaue", "did you mean lr_value?"),
        ({"lr": 1}, '"lr"', "did you mean lr_value?"),
        ({"gpus": 1}, "gpus", 'belongs in "resources"'),
        ({"serach": {}}, "serach", "did you mean search?"),
        ({"notes": "hi"}, "notes", "// comment"),
        ({"lr_value": []}, "lr_value", "add a value"),
        ({"lr_value": [0.1, -7]}, "-7", "above 0"),
        ({"lr_value": "0,1"}, "lr_value", "with a point"),
        ({"lr_value": [0.1, SPAN]}, "{", "by itself"),
        ({"batch_size": 6.5}, "batch_size", "whole number"),
        ({"step_type": "fixedStpe"}, "step_type", "did you mean fixedStep?"),
        ({"model": ["vgg11", "resent50"]}, "model", "did you mean resnet50?"),
        ({"workers": [1, 2]}, "workers", "cannot be searched"),
        ({"seed": 1, "step_type": ["cos", "specified"]}, "step_type", "add rates"),
        ({"batch_size": 4, "accumulate": {"low": 1, "high": 8}}, "accumulate", "lower it"),
        ({"lr_value": [1, 2], "num_lr_samples": 3}, "num_lr_samples", "lower it to 2"),
        ({"num_lr_gamma_samples": 0}, "num_lr_gamma_samples", "at least 1"),
        ({"lr_value": SPAN, "num_lr_samples": 3}, "num_lr_samples", "search.trials"),
        ({"weight_decay": {"low": 0, "high": 1, "log": True}}, "low", "a log range needs low > 0"),
        ({"lr_value": {"low": 2, "high": 1}}, "lr_value", "swap them"),
        ({"lr_value": {"min": 1, "max": 2}}, "min", "did you mean low?"),
        ({"lr_value": {"low": 1}}, "lr_value", "no high"),
        ({"lr_value": SPAN | {"step": 2}}, "step", "at most 0.9"),
        ({"lr_value": SPAN | {"step": 0.1, "log": True}}, "step", "remove one"),
        ({"momentum": {"low": 0, "high": 2}}, "high", "below 1"),
        ({"epoch": {"low": 1, "high": 9, "step": 0.5}}, "epoch", "whole"),
        ({"step_type": SPAN}, "step_type", "list of choices"),
        ({"lr_value": SPAN, "search": {"method": "grid"}}, "lr_value", 'add a "step"'),
        ({"lr_value": SPAN | {"step": 1e-9}, "search": {"method": "grid"}}, "lr_value", "too many"),
        ({"search": {"over": ["seed", 5]}}, "over", '{"seed": 5}'),
        ({"search": {"over": {"sed": 5}}}, "sed", "did you mean seed?"),
        ({"search": {"over": {"seed": 0}}}, "seed", "a count from 1"),
        ({"search": {"over": {"seed": [1, -7]}}}, "-7", "at least 0"),
        ({"search": {"over": {"batch_size": 3}}}, "batch_size", "as in [0, 1, 2]"),
        ({"search": {"over": {"workers": [1, 2]}}}, "workers", "not part of a trial's name"),
        ({"search": {"over": {"seed": 1000, "epoch": [1, 2]}}}, "over", "1,000 is the most"),
        ({"seed": [1, 2], "search": {"over": {"seed": 5}}}, '"seed": 5', "searched too"),
        ({"lr_value": SPAN, "search": {"over": {"lr_value": [1, 2]}}}, "lr_value", "searched too"),
        ({"cases": [{"seed": 1}, {"seed": 2}], "search": {"over": {"seed": 5}}}, '"seed": 5', "searched too"),
        ({"search": {"over": {"seed": 5}, "baseline": {"seed": 7}}}, '"seed": 7', "remove it here"),
        ({"search": {"over": {"seed": 5}, "then": {"set": {"seed": 7}}}}, '"seed": 7', "remove it here"),
        ({"search": {"over": {"seed": 5}, "where": ["seed > 1"]}}, "seed > 1", "change search.over"),
        ({"cases": []}, "cases", "list of objects"),
        ({"cases": [7]}, "7", "is an object"),
        ({"cases": [{"sed": 1}]}, "sed", "did you mean seed?"),
        ({"cases": [{"cases": [{"sed": SPAN}]}]}, "sed", "did you mean seed?"),
        ({"cases": [{"resources": {}}]}, "resources", "whole entry"),
        ({"cases": [HUGE]}, "cases", "too many"),
        ({"seed": 7, "cases": [{"seed": 1}]}, "7", "never used"),
        ({"seed": {"values": [1, 2]}}, "seed", '"seed": [1, 2]'),
        ({"search": {"where": ["lr_valu < 1"]}}, "lr_valu", "did you mean lr_value?"),
        ({"search": {"where": ["optimizer == sgd"]}}, "== sgd", "write 'sgd' in quotes"),
        ({"search": {"where": ["optimizer < 2"]}}, "< 2", "is no number"),
        ({"search": {"where": ["seed = 1"]}}, "seed =", "write == to compare"),
        ({"search": {"where": ["seed + 1"]}}, "seed +", "not a condition"),
        ({"search": {"where": ["open('x') == 1"]}}, "open", "more than a condition may"),
        ({"search": {"where": ["seed < " + "1 + " * 99 + "1"]}}, "seed <", "longer than 300"),
        ({"seed": [1, 2], "search": {"where": ["seed > 2"]}}, "where", "no point meets `seed > 2`"),
        ({"seed": [1, 2], "search": {"where": ["seed > 1", "seed < 2"]}}, "where", "together"),
        ({"search": {"require": ["images_per_sec > 1"]}}, "require", "did you mean images_per_second?"),
        ({"search": {"trade_off": {"metric": "data_wait"}}}, "trade_off", '"goal": "min" or "max"'),
        ({"search": {"then": {"top": 2}}}, "then", "what the second stage changes"),
        ({"epoch": 9, "search": {"then": {"set": {"epoch": 9}}}}, '"set"', "changes nothing"),
        ({"search": {"then": {"set": {"epoch": [8, 9]}}}}, "epoch", "one value here"),
        ({"search": {"then": {"set": {"epoch": 8}, "resources": {"gpu": 4}}}}, '"gpu"', "did you mean gpus?"),
        ({"seed": [1, 2], "lr_value": SPAN, "search": {"baseline": {}}}, "baseline", "no value for lr_value"),
        ({"notify": {"command": "mail me"}}, "mail me", '["sh", "-c", "mail me"]'),
        ({"extends": "resnet18_b"}, "extends", "did you mean resnet18_a?"),
        ({"extends": "resnet18_a"}, "extends", "circle"),
        ({"extends": ["x"]}, "extends", "one entry's name"),
        ({"search": "auto"}, "search", "expected an object"),
        ({"search": {"trails": 3}}, "trails", "did you mean trials?"),
        ({"search": {"method": "bayes"}}, "method", "grid, random, tpe, auto"),
        ({"search": {"metric": "val_acc"}}, "metric", "choose from val_top1"),
        ({"search": {"trials": 0}}, "trials", "at least 1"),
        ({"search": {"confirm": {"seed": 3}}}, "seed", "did you mean seeds?"),
        ({"search": {"start": [{"lr_value": 7}]}, "lr_value": SPAN}, "7", "widen the range"),
        ({"search": {"start": [{"seed": 7}]}, "seed": [1, 2]}, "7", "add it there"),
        ({"search": {"start": [{"seed": 7}]}, "seed": {"low": 0, "high": 9, "step": 3}}, "7", "try 6"),
        ({"search": {"start": [{"seed": 7}]}, "cases": [{"seed": 1}, {"seed": 2}]}, "{", "no case"),
        ({"resources": {"time": "soon"}}, "time", "12:00:00"),
        ({"resources": {"mem": "4G"}}, "mem", "did you mean memory?"),
        ({"resources": {"account": "x"}}, "account", "--account"),
        ({"resources": {"partition": "a\nid"}}, "partition", "one line"),
        ({"resources": {"sbatch": ["--exclude", "n7"]}}, "sbatch", "write each whole"),
        ({"env": {"A B": 1}}, "A B", "letters, digits"),
        ({"env": {"RANK": 1}}, "RANK", "remove it"),
        ({"binds": ["/a", 7]}, "7", "expected a path"),
        (HUGE, "resnet18_a", "1,000,000,000,000 points"),
        ([], "resnet18_a", "is an object"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake(file, body, blamed, says):
    message = file.refusal(body)
    assert says in message and "\n" not in message
    assert blamed in file.blamed_line(message)


def test_a_mistake_is_blamed_on_the_layer_that_holds_it(file):
    message = file.refusal({"seed": 1}, MASTER={"epoch": -1})
    assert "MASTER.epoch" in message and "epoch" in file.blamed_line(message)
    assert file.refusal({"epoch": 1}, "epoch=-1").startswith("command line: epoch: must be")


def test_a_mistake_in_another_entry_does_not_stand_in_the_way(file):
    assert file.values("seed", {"seed": 1}, vgg11_a={"sed": []}) == [1]


def test_an_unknown_entry_model_or_file(file):
    assert "did you mean resnet50?" in file.refusal({}, name="resnte50_a")
    with pytest.raises(
        UserError, match=r"parameters.json:2: there is no entry resnet50_a; did you mean resnte"
    ):
        load_sweep(file.path, "resnet50", "_a")
    with pytest.raises(UserError, match="--out"):
        load_sweep(file.path, "resnte50_a", "results")
    with pytest.raises(UserError, match="tune init"):
        load_sweep(file.path.with_name("absent.json"), "a")


def test_only_a_grid_is_limited_in_size(file):
    body = {"seed": list(range(1000)), "epoch": list(range(1, 101))}
    assert grid.size(file.load(body)) == 100_000
    assert "100,000 is the most" in file.refusal(body, "momentum=0,0.9")
    assert grid.size(file.load(HUGE, "search.method=random")) == 10**12


def test_a_message_holds_nothing_that_a_terminal_would_obey(file):
    for body in ({"\x1b[2J": 1}, {"extends": "\x1b[2J"}, {"model": "\x1b[2J"}, {"seed": "\x9b2J"}):
        assert file.refusal(body).isprintable()


@pytest.mark.parametrize("odd", [None, True, -1, 10**200, "", "x", [], [[]], [None], [{}], {}, {"low": []}])
def test_no_odd_value_gives_a_traceback(file, odd):
    keys = "extends command cases binds env model dataset epoch lr_value milestones num_lr_samples"
    bodies = [{key: odd} for key in keys.split()]
    bodies += [{"search": {key: odd}} for key in SEARCH_KEYS]
    bodies += [{"search": {"over": {key: odd}}} for key in ("seed", "epoch", "fold")]
    bodies += [{"resources": {key: odd}} for key in RESOURCE_KEYS]
    bodies += [{"lr_value": SPAN | {key: odd}} for key in ("low", "high", "log", "step")]
    bodies += [{"lr_value": SPAN, "search": {"start": [{"lr_value": odd}]}}, {"cases": [{"model": odd}]}]
    for body in bodies:
        for program in ({}, {"command": ["x"]}):
            try:
                assert grid.size(file.load(program | body)) >= 1
            except UserError as error:
                assert file.blamed_line(str(error))
