"""The tutorial's files and commands, as they stand on the page."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.project import project_on_slurm

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def follow(project, steps):
    (project.root / "fit.py").write_text(blocks("python")[0])
    (project.root / "models" / "parameters.json").write_text(blocks("json")[0])
    project.env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return [project.tune(*shlex.split(line)[1:]).stdout for step in steps for line in step.splitlines()]


def test_on_ones_own_machine(project):
    project.out = project.root / "runs" / "line"
    printed = follow(project, blocks("sh")[:3])
    assert "on 3 fresh seeds" in printed[2] and "lr" in printed[3] and (project.out / "report.html").exists()
    assert sum(not trial.confirms for trial in project.trials()) == 17
    assert project.json("best", "line")[0]["mean"] < 0.5


@pytest.mark.slurm
def test_on_a_cluster(tmp_path):
    with project_on_slurm(tmp_path, as_root=True) as project:
        project.out = project.root / "runs" / "on_cluster"
        (project.root / "tune.json").write_text('{"cluster": "workstation"}')
        assert "Submitted job" in follow(project, blocks("sh")[3:4])[3]
        project.wait()
        assert "on 3 fresh seeds" in follow(project, blocks("sh")[4:])[0]
