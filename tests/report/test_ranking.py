import math
import statistics

import pytest
from scipy import stats

from tests.support.cli import tune
from tests.support.made_up_runs import MadeUp, write_run, write_search
from tuner.common.errors import UserError
from tuner.space.sweep import SearchSpec


def column(rows, key):
    return [row["params"][key] for row in rows]


@pytest.fixture
def grid(runs):
    trials = [
        MadeUp({"lr": 0.1, "momentum": 0.9}, [50, 80, 70], also={"val_loss": [3, 2, 1.5]}),
        MadeUp({"lr": 0.2, "momentum": 0.9}, [50, 60, 75], also={"val_loss": [3, 2, 0.5]}),
        MadeUp({"lr": 0.1, "momentum": 0}, [10, 20, 30], also={"val_loss": [5, 4, 3]}),
        MadeUp({"lr": 0.2, "momentum": 0}, [40, 50, 60], also={"val_loss": [3, 2, 2]}),
        MadeUp({"lr": 0.3, "momentum": 0}, [99], "running"),
        MadeUp({"lr": 0.4, "momentum": 0}, [98, math.nan], "diverged"),
        MadeUp({"lr": 0.5, "momentum": 0}, [97], "failed", "program", "ValueError: no"),
        MadeUp({"lr": 0.6, "momentum": 0}, [1], "stopped"),
        MadeUp({"lr": 0.7, "momentum": 0}, [], "pending"),
    ]
    write_run(runs / "grid", trials, fixed={"epoch": 3}, ending=None)


def test_only_completed_trials_are_ranked(run, grid):
    rows = run("best", "grid", "--json")
    assert [(row["rank"], row["value"]) for row in rows] == [(1, 80), (2, 75), (3, 60), (4, 30)]
    promised = {"group": "mine", "config": "epoch=3+lr=0.1+momentum=0.9", "epochs": 3, "state": "completed"}
    assert promised.items() <= rows[0].items()
    assert rows[0]["params"] == {"epoch": 3, "lr": 0.1, "momentum": 0.9}


def test_worst_counts_from_the_bottom(run, grid):
    rows = run("worst", "grid", "--top", 2, "--json")
    assert [(row["rank"], row["value"]) for row in rows] == [(1, 30), (2, 60)]


def test_last_epoch(run, grid):
    assert [row["value"] for row in run("best", "grid", "--last", "--json")] == [75, 70, 60, 30]


def test_the_others_are_shown_apart(run, grid):
    ranked, apart = run("best", "grid").split("Not ranked")
    assert ranked.splitlines()[1].split() == ["#", "val_top1", "id", "lr", "momentum", "curve"]
    assert "99.00" not in ranked and "▅▇▆" in ranked
    assert all(word in apart for word in ("99.00", "running", "diverged", "failed", "stopped", "1 pending"))
    assert [row["rank"] for row in run("best", "grid", "--all", "--json")] == [1, 2, 3, 4] + [None] * 5


def test_groups_by_a_key(run, grid):
    rows = run("best", "grid", "--by", "momentum", "--top", 1, "--json")
    assert [(row["group"], row["rank"], row["value"]) for row in rows] == [
        ("momentum=0.9", 1, 80),
        ("momentum=0", 1, 60),
    ]


@pytest.mark.parametrize(
    ("conditions", "values"),
    [
        (["momentum=0.9"], [80, 75]),
        (["momentum = .90"], [80, 75]),
        (["momentum!=0.9"], [60, 30]),
        (["lr=1e-1,0.3"], [80, 30]),
        (["lr>0.1", "momentum<=0"], [60]),
        (["value>=75"], [80, 75]),
        (["lr * 10 <= 1 and momentum > 0"], [80]),
        (["momentum == 0 or value > 79"], [80, 60, 30]),
    ],
)
def test_where(run, grid, conditions, values):
    flags = [f"--where={condition}" for condition in conditions]
    assert [row["value"] for row in run("best", "grid", *flags, "--json")] == values


def test_where_on_lists_and_truths(run, runs):
    cases = [({"steps": [30, 60], "on": True}, 1), ({"steps": [30], "on": False}, 2)]
    write_run(runs / "kinds", [MadeUp(params, [value]) for params, value in cases])
    for condition, value in [("steps=30,60", 1), ("steps=[30, 60]", 1), ("steps=30", 2), ("on=true", 1)]:
        assert [row["value"] for row in run("best", "kinds", "--where", condition, "--json")] == [value]


def test_a_filter_that_leaves_nothing_names_the_values(run, grid):
    assert run("best", "grid", "--where", "momentum=0.8", "--json") == []
    assert "momentum is 0.9, 0" in run.notes


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--where", "momentun=0"], "did you mean momentum"),
        (["--where", "momentum"], "not a condition"),
        (["--where", "lr<big"], "needs a number"),
        (["--where", "state=done"], "none of the states"),
        (["--by", "rate"], "no trial has a key"),
        (["--metric", "val_los"], "did you mean val_loss"),
        (["--goal", "high"], "neither max nor min"),
    ],
)
def test_mistakes(run, grid, flags, message):
    with pytest.raises(UserError, match=message):
        run("best", "grid", *flags)


def test_a_wrong_folder_exits_2(grid, project):
    assert "did you mean grid" in tune("best", "gird", cwd=project, code=2).stderr


def test_goal_min(run, runs):
    trials = [MadeUp({"lr": 1}, [3, 0.002, 0.5]), MadeUp({"lr": 2}, [2, 1, 0.1])]
    write_run(runs / "loss", trials, search=SearchSpec(metric="loss", goal="min"))
    assert [row["value"] for row in run("best", "loss", "--json")] == [0.002, 0.1]
    assert [row["value"] for row in run("worst", "loss", "--last", "--json")] == [0.5, 0.1]
    assert "lower is better" in run("best", "loss")


def test_another_metric(run, grid):
    assert [row["value"] for row in run("best", "grid", "--metric", "val_loss", "--json")] == [0.5, 1.5, 2, 3]
    assert run("best", "grid", "--metric", "val_loss", "--goal", "max", "--json")[0]["value"] == 5


def test_a_stored_goal_stands_and_another_metrics_goal_follows_its_name(run, runs):
    trials = [MadeUp({"lr": lr}, [lr], also={"wer": lr, "neg_loss": lr}) for lr in (1, 2)]
    write_run(runs / "old", trials, search=SearchSpec(metric="perplexity", goal="max"))
    for metric, best in [("perplexity", 2), ("wer", 1)]:
        assert run("best", "old", "--metric", metric, "--json")[0]["value"] == best
    with pytest.raises(UserError, match="add --goal"):
        run("best", "old", "--metric", "neg_loss")
    assert run("best", "old", "--metric", "neg_loss", "--goal", "max", "--json")[0]["value"] == 2


def test_different_metrics_are_never_ranked_together(run, runs):
    write_run(runs / "both", [MadeUp({"lr": 1}, [90])], name="a")
    write_run(
        runs / "both", [MadeUp({"lr": 1}, [0.3])], name="b", search=SearchSpec(metric="loss", goal="min")
    )
    rows = run("best", "both", "--by", "lr", "--json")
    assert {(row["group"], row["rank"]) for row in rows} == {
        ("lr=1 (max val_top1)", 1),
        ("lr=1 (min loss)", 1),
    }


def confirmed(runs, repeats):
    trials = [MadeUp({"lr": lr, "seed": 0}, [value]) for lr, value in [(1, 95), (2, 91), (3, 90), (4, 50)]]
    for index, values in enumerate(repeats):
        for seed, value in enumerate(values, 1001):
            state = "diverged" if math.isnan(value) else "completed"
            trials.append(MadeUp({"lr": index + 1, "seed": seed}, [value], state, confirms=index))
    write_run(runs / "sure", trials)


def test_means_come_from_the_fresh_seeds_alone(run, runs):
    fresh = [90.0, 90.6, 90.3]
    confirmed(runs, [[89.7, 90.5, 90.1], fresh, [80.1, 80.3, 80.2]])
    rows = run("best", "sure", "--json")
    assert column(rows, "lr") == [2, 1, 3, 4]  # the lucky run no longer wins
    assert [row["tied"] for row in rows] == [True, True, False, None]
    assert (rows[0]["mean"], rows[0]["seeds"]) == (pytest.approx(90.3), 3)
    interval = stats.t.interval(0.95, 2, statistics.mean(fresh), stats.sem(fresh))
    assert (rows[0]["low"], rows[0]["high"]) == pytest.approx(interval)
    assert "within seed noise: #2. Clearly behind: #3." in " ".join(run("best", "sure").split())
    assert run("best", "sure", "--where", "seed=0", "--json") == rows


def test_of_equal_values_the_confirmed_one_comes_first(run, runs):
    trials = [MadeUp({"lr": lr, "seed": 0}, [95]) for lr in (1, 2, 3)]
    trials += [MadeUp({"lr": 2, "seed": seed}, [94], confirms=1) for seed in (1001, 1002)]
    write_run(runs / "level", trials)
    assert column(run("best", "level", "--json"), "lr") == [2, 1, 3]


def test_confirmed_means_stand_over_the_lucky_runs_of_a_seed_sweep(run, runs):
    values = {1: [90, 94], 2: [89, 93], 3: [60, 99]}
    trials = [MadeUp({"lr": lr, "seed": n}, [v]) for lr in values for n, v in enumerate(values[lr])]
    for position, lr in [(0, 1), (2, 2)]:
        trials += [MadeUp({"lr": lr, "seed": 1001 + n}, [90 + lr + n], confirms=position) for n in (0, 1)]
    write_run(runs / "swept", trials)
    rows = run("best", "swept", "--json")
    assert [(row["params"]["lr"], row["tied"]) for row in rows[:3]] == [(2, True), (1, True), (3, None)]


def test_seeds_that_change_nothing_are_pointed_out(run, runs):
    confirmed(runs, [[95, 95], [91, 91]])
    assert "does the program use its seed?" in " ".join(run("best", "sure").split())


def test_a_seed_that_diverges_counts_against_it(run, runs):
    confirmed(runs, [[95, 95.2, math.nan], [90.0, 90.6, 90.3]])
    rows = run("best", "sure", "--json")
    assert [(row["params"]["lr"], row["diverged_seeds"]) for row in rows[:2]] == [(2, 0), (1, 1)]
    assert "Diverged on some seeds" in " ".join(run("best", "sure").split())


def test_runs_that_differ_only_by_seed_merge(run, runs):
    values = {1: [90, 92, 94], 2: [89, 91, 95], 3: [40, 41, 42]}
    write_run(
        runs / "seeds",
        [MadeUp({"lr": lr, "seed": n}, [v]) for lr in values for n, v in enumerate(values[lr])],
    )
    assert len(run("best", "seeds", "--json")) == 9
    rows = run("best", "seeds", "--merge-seeds", "--json")
    assert [(row["params"], row["seeds"], row["tied"]) for row in rows] == [
        ({"lr": 1}, 3, True),
        ({"lr": 2}, 3, True),
        ({"lr": 3}, 3, False),
    ]
    assert rows[0]["value"] == 92


def test_folders_and_models_side_by_side(run, project):
    for place, model, value, size in [("a", "resnet18", 70, 11689512), ("b", "resnet50", 76, 25557032)]:
        write_run(
            project / place / "out",
            [MadeUp({"model": model}, [value], also={"parameters": size})],
            built_in=True,
            data="/datasets/ILSVRC2012",
        )
    lines = run("best", "a/out", "b/out", "a/out/").splitlines()
    assert lines[-2].strip().startswith("The best of all is #1 of ImageNet_resnet50@b/out")
    assert lines[-4].split() == ["ImageNet_resnet50@b/out", "76.00", "25.6", "M", "1/1", "1.0"]
    assert lines[-3].split()[:3] == ["ImageNet_resnet18@a/out", "70.00", "11.7"]


def test_everything_fits_80_columns_and_is_plain(run, runs):
    write_search(runs / "many", 60)
    wide = [MadeUp({f"a_long_name_{k}": f"[red]\x1b[1m{n}" * 3 for k in range(9)}, [n, n]) for n in range(3)]
    write_run(runs / "wide", wide)
    for command in ("best", "worst", "status"):
        printed = run(command, "many", "wide")
        assert max(map(len, printed.splitlines())) <= 80
        assert "\x1b" not in printed and "[red]" in printed


def repeated_winner(runs, repeats, others=()):
    """Single runs of 95, 91 and 90. A repeat is a value, or the cause of its crash."""
    trials = [MadeUp({"lr": lr, "seed": 0}, [value]) for lr, value in [(1, 95), (2, 91), (3, 90)]]
    for index, values in enumerate([repeats, others]):
        for seed, value in enumerate(values, 1001):
            ending = ([], "failed", value) if isinstance(value, str) else ([value],)
            trials.append(MadeUp({"lr": index + 1, "seed": seed}, *ending, confirms=index))
    write_run(runs / "doubt", trials)


@pytest.mark.parametrize(
    ("repeats", "why"),
    [
        (
            ["program", "program", 90.8],
            "of 3 repeats, 2 failed; the one that completed gave 90.80, behind",
        ),
        (["node", 95, 95.2], "of 3 repeats, 1 failed."),
        (["program", "program"], "of 2 repeats, 2 failed."),
        ([80, 81, 82], "its repeats average 81.00, behind the 91.00 of #2, which was not repeated."),
    ],
)
def test_a_winner_whose_repeats_failed_or_fell_behind_is_confirmed_nowhere(run, runs, repeats, why):
    repeated_winner(runs, repeats)
    run("report", "doubt")
    page = (runs / "doubt/report.html").read_text()
    for printed in (*(run(command, "doubt") for command in ("best", "status", "show")), page):
        assert f"ot confirmed: {why}" in " ".join(printed.split()) and "leads #2" not in printed
    assert run("best", "doubt", "--json")[0]["confirmed"] is False


@pytest.mark.parametrize(("cause", "winner"), [("program", (2, True)), ("node", (1, False))])
def test_a_crash_counts_against_its_values_unless_the_machine_caused_it(run, runs, cause, winner):
    repeated_winner(runs, [cause, 95, 95.2], [91, 91.5, 90.5])
    first = run("best", "doubt", "--json")[0]
    assert (first["params"]["lr"], first["confirmed"]) == winner
