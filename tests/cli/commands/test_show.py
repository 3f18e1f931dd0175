import pytest

from tests.support.made_up_runs import MadeUp, write_run
from tuner.common.errors import UserError


def test_show(run, runs):
    trials = [
        MadeUp({"lr_value": 0.2, "nesterov": True, "milestones": [1, 2]}, [10, 30, 20], lost_epochs=1),
        MadeUp({"lr_value": 0.25}, [5, 6, 7]),
        MadeUp({"lr_value": 3}, [], "failed", "data", "Data error: gone"),
    ]
    folders = write_run(runs / "one", trials, built_in=True, fixed={"epoch": 3})
    printed = " ".join(run("show", "one").split())
    assert "completed, 3/3 epochs, rank 1 of 2, val_top1 30.00 at epoch 2" in printed
    assert "1.0 lost" in printed and "3.0 completed" in printed
    assert str(folders[0].relative_to(runs.parent)) in printed
    assert f"Retrain tune retrain one {run('show', 'one', '--json')[0]['id']}" in printed
    config = folders[1].parent.name
    for words in (
        ["2"],
        [config],
        [f"Digits_smallnet@{config}@one"],
        [folders[1]],
        ["--where", "lr-value=.25"],
    ):
        assert run("show", "one", *words, "--json")[0]["rank"] == 2
    assert "Data error: gone" in run("show", "one", "--where", "state=failed")
    for words, message in [
        ("3", "ranks go from 1 to 2"),
        ("False", "fits 3 trials"),
        ("zzz", "no trial is called"),
    ]:
        with pytest.raises(UserError, match=message):
            run("show", "one", words)
