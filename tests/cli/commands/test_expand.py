import json

from tests.support.cli import tune, tune_json
from tuner.common.shipped_files import shipped

SHIPPED = shipped("models") / "parameters.json"
PROJECT = SHIPPED.parent.parent
BASELINE = [
    f"{rate}_{gamma}_1_0.9_0_100_64_4e-05_0_False_fixedStep2"
    for rate in (0.2, 0.3)
    for gamma in (0.92, 0.95, 0.97)
]


def test_expand_prints_config_strings_and_imports_nothing_slow():
    result = tune(
        "expand", "mobilenetv2", "_baseline_init", cwd=PROJECT, env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert result.stdout.splitlines() == BASELINE
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "tuner.space.entries.load" in imported
    assert not imported & {"torch", "numpy", "pandas", "optuna", "jinja2", "rich"}


def test_expand_as_json():
    rows = tune_json("expand", "mine", "--params", SHIPPED, "--set", "lr=1,2", "--set", "epoch=3")
    assert rows == [
        {"run": "mine", "config": f"epoch=3+lr={n}", "params": {"lr": n, "epoch": 3}} for n in (1, 2)
    ]


def test_expand_says_that_a_range_has_no_list():
    result = tune("expand", "mobilenetv2_auto", "--json", cwd=PROJECT)
    assert json.loads(result.stdout) == []
    assert "not known in advance" in result.stderr and "lr_value: 0.01 to 1, logarithmic" in result.stderr


def test_a_mistake_exits_2_and_prints_no_result():
    result = tune("expand", "mobilenetv2_baseline", cwd=PROJECT, code=2)
    assert "did you mean mobilenetv2_baseline_init?" in result.stderr and not result.stdout
