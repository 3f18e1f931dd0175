"""The tutorial's files and commands, as they stand on the page."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.project import project_on_slurm

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()
README = (Path(__file__).parents[1] / "README.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def follow(project, steps):
    (project.root / "fit.py").write_text(blocks("python")[0].replace("sleep(0.2)", "sleep(0.02)"))
    project.env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return [project.tune(*shlex.split(line)[1:]).stdout for step in steps for line in step.splitlines()]


def test_on_ones_own_machine(project):
    project.out = project.root / "runs" / "fit"
    printed = follow(project, blocks("sh")[:4])
    checks = printed[1].partition("ok     cost")[0]
    assert checks in PAGE and checks in README and blocks("json")[0] in printed[1]
    assert "on 3 fresh seeds" in printed[3] and "lr" in printed[4] and (project.out / "report.html").exists()
    assert sum(not trial.confirms for trial in project.trials()) == 25
    assert project.json("best", "fit")[0]["value"] < 0.5


@pytest.mark.slurm
def test_on_a_cluster(tmp_path):
    with project_on_slurm(tmp_path, as_root=True) as project:
        project.out = project.root / "runs" / "on_cluster"
        (project.root / "tune.json").write_text('{"cluster": "workstation"}')
        (project.root / "models" / "parameters.json").write_text("{" + blocks("json")[0] + "}")
        assert "Submitted job" in follow(project, blocks("sh")[4:5])[3]
        project.wait()
        assert "on 3 fresh seeds" in follow(project, blocks("sh")[5:])[0]
