"""The manual's four scripts on their real libraries: searched, paused, continued and preempted."""

import json

import pytest

from tests.support.manual import ENTRIES, run_python, undisturbed, with_scripts

pytestmark = pytest.mark.slurm
AS_ROOT = True

UNDISTURBED_TRANSFORMERS = """
import json, sys, toy, transformers, with_transformers as script
toy.SECONDS_PER_BATCH = 0
curves = []
for lr in json.loads(sys.argv[1]):
    args = transformers.TrainingArguments("o", num_train_epochs=9, eval_strategy="epoch", learning_rate=lr)
    trainer = transformers.Trainer(
        script.Regression(), args, train_dataset=script.examples(1), eval_dataset=script.examples(2)
    )
    trainer.train()
    curves.append([row["eval_loss"] for row in trainer.state.log_history if "eval_loss" in row])
print(json.dumps(curves))
"""


@pytest.mark.parametrize("name", ["argparse", "hydra", "lightning", "transformers"])
def test_a_script_gives_the_curves_and_the_winner_of_undisturbed_runs(site, name):
    project = site()
    search = ENTRIES[name]["search"] | {"trials": 4}
    with_scripts(
        project, name, search=search, resources={"parallel": 1, "gpus": 0 if name == "transformers" else 1}
    )
    # On a busy machine, a trial of four seconds can be over before its verdict.
    toy = project.root / "toy.py"
    toy.write_text(toy.read_text().replace("SECONDS_PER_BATCH = 0.1", "SECONDS_PER_BATCH = 0.2"))
    project.submit()
    [first] = project.until(lambda: [t for t in project.trials() if t.state == "running" and t.epochs >= 2])
    project.slurm.run("scontrol", "requeue", first.owner.job)
    trials = project.wait(500).trials

    histories = [[attempt.outcome for attempt in project.attempts(trial)] for trial in trials]
    print(histories, project.tune("status", "mine").stdout, project.logs())
    assert any({"interrupted", "lost"} & set(history) for history in histories)
    assert any("paused" in history for history in histories)
    if name == "transformers":
        rates = json.dumps([trial.params["learning_rate"] for trial in trials])
        curves = json.loads(run_python(project, UNDISTURBED_TRANSFORMERS, rates).splitlines()[-1])
    else:
        curves = undisturbed(project, trials, 9)
    for trial, curve in zip(trials, curves, strict=True):
        assert trial.state in ("completed", "stopped") and not trial.note
        length = 9 if trial.state == "completed" else len(trial.curve)
        assert [epoch for epoch, _ in trial.curve] == list(range(1, length + 1))
        assert [value for _, value in trial.curve] == pytest.approx(curve[:length], rel=1e-4, abs=1e-5)
    winner = min(zip(map(min, curves), (trial.params for trial in trials), strict=True))[1]
    assert project.json("best", "mine")[0]["params"] == winner
