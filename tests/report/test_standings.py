"""Who wins and who is worst, where trials differ in sweep, progress, seeds or folds."""

import math

import pytest

from tests.support.made_up_runs import MadeUp, write_run
from tuner.space.sweep import Range, SearchSpec

FOLDS = SearchSpec("random", trials=9, over={"fold": [0, 1, 2]})


def said(text):
    return " ".join(text.split())


def repeated(value, fresh):
    trials = [MadeUp({"lr": 1, "seed": 0}, [value]), MadeUp({"lr": 2, "seed": 0}, [50])]
    return trials + [MadeUp({"lr": 1, "seed": 1001 + n}, [each], confirms=0) for n, each in enumerate(fresh)]


def test_a_lucky_run_whose_repeats_fell_behind_another_sweep_wins_nowhere(run, runs):
    write_run(runs / "out", repeated(95, [80, 81, 82]), name="lucky")
    write_run(runs / "out", repeated(90, []), name="plain")
    assert run("best", "out", "--json")[0]["sweep"] == run("show", "out", "--json")[0]["sweep"] == "plain"
    run("report", "out")
    assert (runs / "out/report.html").read_text().partition('class="score">')[2].startswith("90.00")


def test_a_rival_of_another_group_is_named_by_its_group_and_id(run, runs):
    for name, fresh in {"a": [90, 91, 92], "b": [89.5, 91, 92], "c": [60, 61, 62]}.items():
        write_run(runs / name, repeated(95, fresh))
    rival = run("best", "b", "--json")[0]["id"]
    sentence = f"within seed noise: #1 of mine@b ({rival}). Clearly behind: #1 of mine@c"
    run("report", "a", "b", "c")
    assert (
        sentence in said(run("best", "a", "b", "c")) and sentence in (runs.parent / "report.html").read_text()
    )


def test_the_worst_are_compared_at_equal_progress(run, runs):
    trials = [MadeUp({"opt": "good", "lr": n}, [50 + n], "stopped") for n in range(5)]
    trials += [MadeUp({"opt": "bad", "lr": n}, [30 + n, 45 + n, 60 + n], "stopped") for n in range(7)]
    trials += [
        MadeUp({"opt": "good", "lr": 8}, [60, 70, 80, 85]),
        MadeUp({"opt": "slow", "lr": 9}, [5, 60, 81, 90]),
    ]
    write_run(runs / "out", trials, fixed={"epoch": 4}, search=SearchSpec("auto", trials=14))
    worst = [row["params"]["opt"] for row in run("worst", "out", "--json")]
    assert worst == ["bad"] * 7 + ["good"] * 6 + ["slow"]
    lines = run("worst", "out").splitlines()
    assert "at epoch 1, which all reached" in lines[0] and lines[2].split()[:4] == [
        "stopped",
        "3/4",
        "30.00",
        "60.00",
    ]


def over_folds(values):
    return [
        MadeUp({"lr": rate, "fold": fold}, [value], "diverged" if math.isnan(value) else "completed")
        for rate, folds in values.items()
        for fold, value in enumerate(folds)
    ]


def test_the_winner_over_folds_has_had_all_of_them_and_none_diverged(run, runs):
    values = {1: [80, 60, 70], 2: [79, 59.1, 68.9], 3: [78], 4: [77, 57], 5: [99, 99, math.nan], 6: [81]}
    write_run(runs / "out", over_folds(values), search=FOLDS)
    rows = run("best", "out", "--json")
    assert [(row["params"], row["runs"]) for row in rows] == [
        ({"lr": rate}, runs) for rate, runs in [(1, 3), (6, 1), (2, 3), (3, 1), (4, 2), (5, 2)]
    ]
    assert rows[0]["value"] == 70 and [each["value"] for each in rows[0]["each_run"]] == [80, 60, 70]
    assert rows[2]["tied"] is False  # behind on every fold, though the folds differ far more
    lines = [line.split() for line in run("best", "out").splitlines()]
    assert lines[2][:4] == ["1", "70.00", "10.00", "3/3"] and lines[4][:2] == ["60.00", "fold=1"]


def test_neither_an_easy_fold_nor_more_runs_make_a_configuration_look_better(run, runs):
    trials = over_folds({1: [80, 60, 70], 2: [50, 30, 40], 3: [78], 4: [75], 5: [99, 99, math.nan]})
    for trial in trials:
        trial.also = {"parameters": 10 + (trial.params["lr"] != 4)}
    write_run(runs / "out", trials, search=FOLDS)
    assert [row["params"]["lr"] for row in run("worst", "out", "--json")] == [5, 2, 4, 3, 1]
    assert [row["params"]["lr"] for row in run("best", "out", "--pareto", "parameters", "--json")] == [1, 4]
    assert "only from having had easier runs: #2 and #3." in said(run("best", "out"))
    assert "leaves out 1 that diverged" in said(run("show", "out", 5))


def test_status_says_when_the_best_lacks_a_fold(run, runs):
    write_run(runs / "out", over_folds({1: [80, 60, math.nan]}), search=FOLDS)
    assert "Not confirmed: it has had only 2 of its 3 runs." in said(run("status", "out"))


def test_a_fresh_seed_counts_once_it_has_had_every_fold(run, runs):
    trials = over_folds({1: [80, 60, 70]})
    for seed, values in {1001: [81, 61, 71], 1002: [83, 63, 73], 1003: [99]}.items():
        trials += [
            MadeUp({"lr": 1, "fold": n, "seed": seed}, [value], confirms=0) for n, value in enumerate(values)
        ]
    write_run(runs / "out", trials, search=FOLDS)
    [row] = run("best", "out", "--json")
    assert (row["value"], row["mean"], row["seeds"]) == (70, 72, 2)


def test_a_poor_baseline_is_listed_marked_and_given_its_score(run, runs):
    trials = [MadeUp({"lr": n / 100}, [60 + n]) for n in range(1, 13)] + [MadeUp({"lr": 5}, [42])]
    search = SearchSpec("random", trials=12, baseline={"lr": 5})
    write_run(runs / "out", trials, ranges={"lr": Range(0, 1)}, search=search)
    text = said(run("best", "out", "--top", 2))
    assert "13 42.00 baseline" in text and "Against the baseline's 42.00 (#13): val_top1 +30.00" in text
    text = said(run("importance", "out"))
    assert "outside today's ranges" not in text and "The baseline is no point of the searched space" in text


@pytest.mark.parametrize("command", ["status", "report"])
def test_the_diverged_are_named_and_colour_codes_are_dropped(run, runs, command):
    trials = [MadeUp({"lr": n}, [1, math.nan], "diverged") for n in (7, 8)] + [MadeUp({"lr": 1}, [5, 6])]
    write_run(
        runs / "out", [*trials, MadeUp({"lr": 2}, [], "failed", "program", "\x1b[31mKeyError\x1b[0m: x")]
    )
    text = run(command, "out")
    text = (runs / "out/report.html").read_text().partition("</main>")[0] if command == "report" else text
    diverged = run("status", "out", "--where", "state=diverged", "--json")
    assert all(f"{row['id']} lr={row['params']['lr']}" in text for row in diverged) and "KeyError: x" in text
