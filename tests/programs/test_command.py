import pytest

from tuner.programs.command.placeholders import fill_argument
from tuner.programs.kinds import program_of
from tuner.space.sweep import Range


def test_an_own_program_inherits_nothing_of_the_trainers(file):
    master = {"epoch": 100, "num_lr_samples": 1, "q_sfs": ["False"], "cases": [{"seed": 1}, {"seed": 2}]}
    sweep = file.load(
        {"command": ["x"], "extends": "vgg11_a", "lr": 0.1},
        name="mine",
        MASTER=master | {"resources": {"gpus": 2}, "env": {"A": "1"}},
        vgg11_a={"momentum": 0},
    )
    assert program_of(sweep).trial_name(sweep.fixed) == ("mine", "lr=0.1")
    assert (sweep.cases, sweep.resources.gpus, sweep.env) == ([], 2, {"A": "1"})


@pytest.mark.parametrize("holder", ["base", "entry"])
def test_it_inherits_from_a_base_of_its_own(file, holder):
    bodies = {"base": {"epoch": 9}, "entry": {"extends": "base", "lr": 1}}
    bodies[holder]["command"] = ["x"]
    assert file.configs(bodies["entry"], name="mine", base=bodies["base"], MASTER={"seed": 1}) == [
        "epoch=9+lr=1"
    ]


def test_the_order_of_keys_does_not_matter(file):
    body = {"command": ["x"], "b": [1, 2], "a": [3, 4]}
    assert file.configs(body) == file.configs(dict(reversed(body.items())))


def test_any_key_and_any_value(file):
    written = ["1e-3", "007", "False", "false", {"text": "3.10"}, None, [1, "2"], {"a": 1}, 1, True]
    read = [0.001, "007", False, "false", "3.10", None, [1, 2], {"a": 1}, 1, True]
    assert repr(file.values("odd key", {"command": ["x"], "odd key": written})) == repr(read)
    assert '{"text": "1e-3"}' in file.notes


def test_a_range_is_whole_only_with_a_whole_step(file):
    spans = {"a": {}, "b": {"step": 2}, "c": {"step": 1, "log": True}, "epoch": {}}
    sweep = file.load({"command": ["x"]} | {key: {"low": 1, "high": 8} | more for key, more in spans.items()})
    assert sweep.ranges == {
        "a": Range(1, 8),
        "b": Range(1, 7, step=2, integer=True),
        "c": Range(1, 8, log=True, integer=True),
        "epoch": Range(1, 8, integer=True),
    }


@pytest.mark.parametrize(
    ("argument", "filled"),
    [
        ("--lr={lr}/{lr}", "--lr=4e-05/4e-05"),
        ("{widths}", "8,16"),
        ("{note}", "a b; $(id) {lr}"),
        ("{data}/train", "/d/train"),
        ('{"opt": {"lr": {lr}}}', '{"opt": {"lr": 4e-05}}'),
        ('{{"opt": {{"lr": {lr}}}}}', '{"opt": {"lr": 4e-05}}'),
        ("print({}, {'a': {'b': 1}}, {1, 2}, {lr})", "print({}, {'a': {'b': 1}}, {1, 2}, 4e-05)"),
        ("print(f'{{loss}} {{lr}}', {'a': {'b': 1}})", "print(f'{loss} {lr}', {'a': {'b': 1}})"),
        ("{{{lr}}}", "{4e-05}"),
        ("echo ${HOME} } {", "echo ${HOME} } {"),
        (3, "3"),
    ],
)
def test_keys_are_filled_and_other_braces_are_left(file, argument, filled):
    sweep = file.load(
        {"command": ["x", argument], "lr": 0.00004, "widths": [[8, 16]], "note": "a b; $(id) {lr}"}
    )
    assert [fill_argument(word, sweep.fixed | {"data": "/d"}) for word in sweep.command] == ["x", filled]


@pytest.mark.parametrize(
    ("body", "blamed", "says"),
    [
        ({"command": ["x", "--rate={rat}"], "rate": 1}, "{rat}", "did you mean rate?"),
        ({"command": ["x", "f'{loss}'"]}, "{loss}", "write {{loss}}"),
        ({"command": ["x", "{lr:.3f}"], "lr": 1}, "{lr:.3f}", "write {lr}"),
        ({"command": ["x", "{b}"], "cases": [{"a": 1, "b": 1}, {"a": 2}]}, "{b}", "every trial"),
        ({"command": "python t.py --n 'a b'"}, "command", '["python", "t.py", "--n", "a b"]'),
        ({"command": ["python t.py"]}, "command", '["python", "t.py"]'),
        ({"command": []}, "command", "list of arguments"),
        ({"command": ["x"], "resource": {"gpus": 1}}, "resource", "did you mean resources?"),
        ({"command": ["x"], "epoch": 0}, "epoch", "at least 1"),
    ],
)
def test_a_mistake(file, body, blamed, says):
    message = file.refusal(body)
    assert says in message and blamed in file.blamed_line(message)
