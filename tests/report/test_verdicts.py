"""What `tune best` and `tune worst` say of requirements, fronts, baselines, edges and stopped trials."""

import json

import pytest

from tests.support.cli import tune, tune_json
from tests.support.made_up_runs import MadeUp, write_run
from tuner.space.sweep import Range, SearchSpec, TradeOff

# The larger, the better, but for 3.
SIZED = [
    MadeUp({"lr": size}, [1, value], also={"parameters": 100 * size})
    for size, value in enumerate([50, 70, 60, 90], 1)
]


def said(*arguments, **options):
    return " ".join(tune(*arguments, **options).stdout.split())


def test_a_trial_that_breaks_a_requirement_never_wins(tmp_path):
    write_run(tmp_path, SIZED, search=SearchSpec(require=["parameters <= 300"]))
    assert [row["params"]["lr"] for row in tune_json("best", tmp_path)] == [2, 3, 1]
    assert tune_json("show", tmp_path)[0]["value"] == 70 and "Best val_top1 70" in said("status", tmp_path)
    assert "1 completed trial did not meet search.require" in said("best", tmp_path)


@pytest.mark.parametrize(
    ("condition", "says"),
    [("parameters < 50", "(lr=1), with parameters 100."), ("speed > 1", "needs speed, and trials reported")],
)
def test_where_none_meets_it_there_is_no_winner(tmp_path, condition, says):
    write_run(tmp_path, SIZED, search=SearchSpec(require=[condition]))
    assert tune_json("best", tmp_path) == [] and says in said("best", tmp_path)
    assert "no winner" in tune("retrain", tmp_path, code=2).stderr
    tune("report", tmp_path)
    assert "There is no winner" in (tmp_path / "report.html").read_text()


def test_a_trial_whose_repeat_breaks_a_requirement_never_wins(tmp_path):
    repeat = MadeUp({"lr": 2, "seed": 1001}, [70], confirms=1, also={"parameters": 999})
    write_run(tmp_path, [*SIZED, repeat], search=SearchSpec(require=["parameters <= 300"]))
    assert [row["params"]["lr"] for row in tune_json("best", tmp_path)] == [3, 1]
    assert "1 broke it only when repeated" in said("best", tmp_path)


def test_a_spike_is_shown_where_it_wins_and_another_judge_passes_it_over(tmp_path):
    trials = [MadeUp({"lr": 1}, [20] * 12 + [500] + [20] * 47), MadeUp({"lr": 2}, [400] * 60)]
    write_run(tmp_path / "best", trials)
    write_run(tmp_path / "tail", trials, search=SearchSpec(judge="tail"))
    shown = said("best", tmp_path / "best", "--top", "1")
    assert "far from its best of 500" in shown and "▁█▁" in shown
    for arguments in ([tmp_path / "tail"], [tmp_path / "best", "--judge", "tail"]):
        assert [row["value"] for row in tune_json("best", *arguments)] == [400, 20]


def test_what_a_budget_left_undone_is_said_beside_the_winner(tmp_path):
    write_run(tmp_path, SIZED, detail="the gpu_hours budget left 2 of the grid's trials unfinished")
    assert "budget left 2 of the grid's trials unfinished" in said("best", tmp_path)


def test_an_exported_table_keeps_the_doubt_about_its_winner(tmp_path):
    write_run(tmp_path, [*SIZED, MadeUp({"lr": 4, "seed": 1001}, [], "failed", "program", confirms=3)])
    assert "#1 is not confirmed" in said("export", tmp_path, "--format", "markdown")


def test_two_folders_called_data_are_two_datasets(tmp_path):
    for name in ("pets", "cars"):
        trials = [MadeUp({"lr_value": len(name) + ord(name[0])}, [50])]
        write_run(tmp_path, trials, name=name, built_in=True, data=f"/home/{name}/data")
    assert {row["group"] for row in tune_json("best", tmp_path)} == {
        "pets-data_smallnet",
        "cars-data_smallnet",
    }


def test_the_front_of_any_sweep(tmp_path):
    write_run(tmp_path, SIZED)
    assert [row["second_value"] for row in tune_json("best", tmp_path, "--pareto", "parameters")] == [
        400,
        200,
        100,
    ]
    assert [row["value"] for row in tune_json("best", tmp_path, "--pareto", "lr:max")] == [90]
    assert "did you mean parameters?" in tune("best", tmp_path, "--pareto", "paramters", code=2).stderr


def test_a_trade_offs_front_is_listed_and_drawn(tmp_path):
    write_run(tmp_path, SIZED, search=SearchSpec(trade_off=TradeOff("parameters")))
    assert "3 of 4 that none beats in both val_top1 and low parameters" in said("best", tmp_path)
    tune("report", tmp_path)
    assert (tmp_path / "report.html").read_text().partition("</main>")[0].count('class="member"') == 3


@pytest.mark.parametrize(
    ("repeats", "says"),
    [((79, 80, 81), "+10.00 (95% interval +7.73 to +12.27"), ((69, 70, 74), "may be seed noise")],
)
def test_the_gain_over_the_baseline_comes_from_fresh_seeds(tmp_path, repeats, says):
    trials = [MadeUp({"lr": 1}, [65]), MadeUp({"lr": 2}, [95])]
    for number, values in enumerate([(69, 70, 71), repeats]):
        trials += [
            MadeUp({"lr": number + 1, "seed": n}, [value], confirms=number) for n, value in enumerate(values)
        ]
    write_run(tmp_path, trials, search=SearchSpec(baseline={"lr": 1}))
    assert says in said("best", tmp_path) and "the baseline's 70.00 (#2)" in said("best", tmp_path)
    assert tune_json("best", tmp_path)[0]["gain"] == sum(repeats) / 3 - 70


def test_a_winner_on_an_edge_gets_the_setting_that_widens_it(tmp_path, file):
    trials = [
        MadeUp({"lr": lr, "drop": drop}, [value]) for lr, drop, value in [(0.098, 0, 9), (0.01, 0.3, 5)]
    ]
    ranges = {"lr": Range(0.001, 0.1, log=True), "drop": Range(0, 0.5)}
    write_run(tmp_path / "out", trials, ranges=ranges, search=SearchSpec("auto", trials=2))
    text = said("best", tmp_path / "out")
    assert "high end of the range of lr" in text and "range of drop" not in text
    entry = {"command": ["t"], "lr": {"low": 0.001, "high": 0.1, "log": True}}
    assert file.load(entry, text.partition("--set ")[2].split()[0].rstrip(".")).ranges["lr"].high == 1


def test_the_worst_of_an_adaptive_search_are_those_that_it_left(tmp_path):
    trials = [MadeUp({"lr": 1}, [80] * 9), MadeUp({"lr": 2}, [79] * 9), MadeUp({"lr": 3}, [60] * 3, "paused")]
    trials += [
        MadeUp({"lr": 4}, [30], "paused"),
        MadeUp({"lr": 5}, [10], "paused"),
        MadeUp({"lr": 6}, [9], "diverged"),
    ]
    write_run(tmp_path, trials, fixed={"epoch": 9}, search=SearchSpec("auto", trials=6))
    rows = json.loads(tune("worst", tmp_path, "--json").stdout)
    assert [row["params"]["lr"] for row in rows] == [6, 5, 4, 3, 2, 1]
    assert "number 5 of the 6 that reached epoch 1" in rows[1]["why"]
    assert "diverged 1/9" in said("worst", tmp_path) and "stopped 1/9" in said("worst", tmp_path)
