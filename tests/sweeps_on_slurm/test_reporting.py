"""The report of a sweep that a real Slurm has preempted."""

import html
import re
import time

import pytest

pytestmark = pytest.mark.slurm


def test_the_pages_hours_are_those_of_status_and_of_the_attempts(site):
    project = site(kill_wait=2)
    search = {"stopping": "best_curve", "grace": 1, "margin": 1}
    resources = {"gpus": 1, "parallel": 1}
    project.entry(x=[0.5, 0], epoch=6, pace=0.4, search=search, resources=resources, hold_at=1)
    project.hold()
    project.submit()
    project.until_held()
    time.sleep(4)  # which is lost, since the checkpoint is older
    project.slurm.run(
        "srun", "--partition=urgent", "--exclusive", f"--nodelist={project.trials()[0].owner.host}", "true"
    )
    project.until_held(attempt=2)
    project.let_go()
    winner, stopped = sorted(project.wait().trials, key=lambda trial: trial.state)
    attempts = project.attempts(winner)
    assert (attempts[0].reason, winner.state, stopped.state) == ("preempted", "completed", "stopped")

    project.tune("report", "mine")
    text = (project.out / "report.html").read_text().partition("<main>")[2].partition("</main>")[0]
    page = " ".join(html.unescape(re.sub("<[^>]*>", " ", text)).split())
    status = " ".join(project.tune("status", "mine").stdout.split())
    used, saved, lost = re.search(
        r"Used (\S+) GPU.*Saved about (\S+) GPU.*Lost about (\S+) GPU", status
    ).groups()
    assert f"These trials took {used} GPU-hours. Stopping 1 of them saved about {saved} GPU-hours" in page
    assert f"lost to interruptions {lost} GPU-hours" in page
    assert float(used) == pytest.approx((winner.seconds + stopped.seconds) / 3600, rel=0.06)
    assert float(saved) == pytest.approx(stopped.gpu_hours * (6 / stopped.epochs - 1), rel=0.06)
    assert 0 < float(lost) <= 1.06 * attempts[0].gpu_hours
