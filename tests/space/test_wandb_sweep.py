import math

import pytest

from tests.support.cli import tune, tune_json
from tuner.common.errors import UserError
from tuner.space.text.wandb_sweep import convert

FILE = """
program: train.py
name: my sweep
project: cats
method: bayes
run_cap: 12
metric: {name: val/loss, target: 0.1}
early_terminate: {type: hyperband, max_iter: 27, s: 2}
parameters:
  lr: {distribution: log_uniform_values, min: 1e-4, max: 0.1}
  amp: {values: [true, false], probabilities: [0.9, 0.1]}
  opt:
    parameters:
      name: {value: adam}
"""


def converted(tmp_path, text):
    (tmp_path / "sweep.yaml").write_text(text)
    return convert(tmp_path / "sweep.yaml")


def test_a_file_becomes_an_entry_and_what_is_lost_is_named(tmp_path):
    name, entry, notes = converted(tmp_path, FILE)
    assert (name, entry["lr"]) == ("my_sweep", {"low": 1e-4, "high": 0.1, "log": True})
    assert entry["command"] == ["python", "train.py", "--lr={lr}", "--amp={amp}", "--opt.name={opt.name}"]
    assert entry["amp"] == [{"text": "True"}, {"text": "False"}]
    stopping = {"stopping": "asha", "grace": 3, "reduction": 3}
    assert entry["search"] == {"method": "tpe", "metric": "val/loss", "goal": "min", "trials": 12} | stopping
    for word in ("`project`", "`target`", "`probabilities`", "opt is nested", "wandb.log"):
        assert sum(word in note for note in notes) == 1


@pytest.mark.parametrize(
    ("spec", "meant"),
    [
        ("{min: 1, max: 8}", {"low": 1, "high": 8, "step": 1}),
        ("{min: 0.0, max: 1}", {"low": 0, "high": 1}),
        ("{distribution: q_uniform, min: 32, max: 256, q: 32}", {"low": 32, "high": 256, "step": 32}),
        ("{distribution: log_uniform, min: 0, max: 1}", {"low": 1, "high": round(math.e, 5), "log": True}),
        ("{distribution: inv_log_uniform, min: 0, max: 1}", {"low": 0.367879, "high": 1, "log": True}),
        (
            "{distribution: q_log_uniform_values, min: 2, max: 9}",
            {"low": 2, "high": 9, "log": True, "step": 1},
        ),
        ("{distribution: q_log_uniform_values, min: 8, max: 32, q: 8}", [8, 16, 24, 32]),
        ("{distribution: normal, mu: 5, sigma: 1}", {"low": 3, "high": 7}),
        ("{values: [1e-3, '3.10', a]}", [0.001, {"text": "3.10"}, "a"]),
    ],
)
def test_a_distribution(tmp_path, spec, meant):
    assert converted(tmp_path, f"program: t.py\nmethod: random\nparameters: {{x: {spec}}}")[1]["x"] == meant


@pytest.mark.parametrize(
    ("macro", "style"), [("args_no_boolean_flags", "flags"), ("args_no_hyphens", "hydra")]
)
def test_a_macro_becomes_a_style(tmp_path, macro, style):
    entry = converted(tmp_path, FILE + f"command: ['${{env}}', torchrun, '${{program}}', '${{{macro}}}']")[1]
    assert (entry["command"], entry["program"], entry["amp"]) == (
        ["torchrun", "train.py"],
        {"args": style, "metrics": {"wandb": True}},
        [True, False],
    )


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("a: [", "is not YAML"),
        ("method: grid", "no `parameters`"),
        (FILE.replace("min: 1e-4, ", ""), "lr lacks 'min'"),
        (
            FILE.replace("log_uniform_values", "log_uniform"),
            "lr: .*gives 1 to 1.105. Was log_uniform_values meant",
        ),
        (FILE.replace("log_uniform_values", "loguniform"), "no distribution loguniform"),
        (FILE.replace("target: 0.1", "goal: up"), "minimize or maximize"),
        (FILE.replace("bayes", "tpe"), "choose from grid"),
        ("method: grid\nparameters: &a {x: {parameters: *a}}", "is not as W&B defines it"),
    ],
)
def test_a_mistake(tmp_path, text, says):
    with pytest.raises(UserError, match=says):
        converted(tmp_path, text)


def test_the_entry_joins_the_others_and_comments_stay(tmp_path):
    (tmp_path / "sweep.yaml").write_text("program: t.py\nmethod: grid\nparameters: {x: {values: [1, 2]}}")
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "parameters.json").write_text('// {mine}\n{\n  "resnet18_a": {} // kept\n}')
    for _ in range(2):
        assert "tune submit sweep" in tune("init", "--from", "sweep.yaml", cwd=tmp_path).stdout
    assert [row["config"] for row in tune_json("expand", "sweep", cwd=tmp_path)] == ["x=1", "x=2"]
    assert '"resnet18_a": {} // kept' in (tmp_path / "models" / "parameters.json").read_text()
