import subprocess
import sys
import tomllib

import pytest
import typer

from tests.support.cli import tune, tune_json
from tuner.cli.main import build

HEAVY = {"torch", "numpy", "pandas", "optuna", "scipy", "submitit", "matplotlib", "plotly"}


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["expand", "mobilenetv2_baseline_init"], ["submit", "mobilenetv2_auto", "--dry-run"]],
)
def test_everyday_commands_import_nothing_heavy(arguments, pytestconfig):
    argv = [sys.executable, "-X", "importtime", "-m", "tuner", *arguments]
    result = subprocess.run(argv, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & HEAVY


def test_no_summary_in_the_help_is_cut():
    commands = typer.main.get_group(build()).commands
    summaries = {name: each.get_short_help_str(64) for name, each in commands.items()}
    summaries |= {name: commands["data"].commands[name].get_short_help_str(64) for name in ("copy", "disks")}
    assert not [name for name, summary in summaries.items() if summary.endswith("...")]


def test_the_version_is_the_packages(pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    assert tune("--version").stdout == f"tune {project['version']}\n"


def test_the_demo_learns_and_ends_with_best_and_worst(tmp_path):
    printed = tune("demo", cwd=tmp_path, timeout=600).stdout
    assert 0 < printed.index("best 3 of 6") < printed.index("worst 3 of 6")
    tables = printed[printed.index("smallnet_digits in demo") :]  # after the log of its progress
    assert max(map(len, tables.splitlines())) <= 80
    best = tune_json("best", "demo", cwd=tmp_path)
    assert len(best) == 6
    assert best[0]["value"] >= 95
