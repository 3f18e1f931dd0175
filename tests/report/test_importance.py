import math
import random
import statistics

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import tuner
from benchmarks.importance.functions import FUNCTIONS
from benchmarks.importance.searching import search
from tests.support.made_up_runs import MadeUp, write_run, write_search
from tuner.report.analysis.effects import regression
from tuner.report.analysis.findings import findings
from tuner.report.load.folders import open_folders
from tuner.report.render.importances import cell_text
from tuner.report.standings.standings import Standings
from tuner.space.sweep import Range, SearchSpec

RANDOM = SearchSpec("random", "asha", trials=60)


def shares(run, *arguments):
    return {row["key"]: row for row in run("importance", *arguments, "--json")}


def effects_of(out):
    [finding] = findings(Standings(open_folders([out])))
    return finding.effects


@pytest.mark.parametrize("name", ["additive", "conditional, leaf"])
def test_known_effects_are_found_after_the_default_search(run, runs, name):
    [function] = [each for each in FUNCTIONS if each.name == name]
    sweep, truth = function.sweep(40, 0), function.truth()
    trials = [
        MadeUp(each.params, [value for _, value in each.curve], each.state)
        for each in search(sweep, function.training(0))
    ]
    write_run(
        runs / "auto",
        trials,
        **{key: getattr(sweep, key) for key in ("fixed", "choices", "ranges", "cases", "search")},
    )
    assert sum(trial.state != "completed" for trial in trials) >= 20

    rows = shares(run, "auto")
    assert next(iter(rows)) == max(truth, key=truth.get)
    assert all(row["low"] <= truth[key] <= row["high"] for key, row in rows.items())
    assert rows["junk"]["importance"] < 0.02 and sum(row["importance"] or 0 for row in rows.values()) <= 1
    assert tuner.importance("auto").set_index("key")["high"].to_dict() == {
        key: rows[key]["high"] for key in rows
    }

    # Early values are some 1.7 worse. None of that may show as an effect of the key that does nothing.
    effects = effects_of("auto")
    junk = next(axis for axis in effects.axes if axis.key == "junk")
    averages = [each.value for each in effects.profile(junk)]
    assert max(averages) - min(averages) < 0.15
    heat = next(each for each in effects.heat_maps if (each.across.key, each.down.key) == ("lr", "junk"))
    for column in zip(*heat.cells, strict=True):
        assert max(cell.average.value for cell in column) - min(cell.average.value for cell in column) < 0.2


def test_shares_are_of_the_declared_space_and_not_of_where_the_search_looked(run, runs):
    draw = random.Random(0)
    points = [(n / 11 if n < 12 else draw.gauss(0.8, 0.02), draw.random()) for n in range(80)]
    trials = [
        MadeUp({"a": a, "b": b, "follower": a * draw.uniform(0.8, 1)}, [10 + 2 * a + b]) for a, b in points
    ]
    write_run(runs / "out", trials, ranges=dict.fromkeys(["a", "b", "follower"], Range(0, 1)), search=RANDOM)
    rows = shares(run, "out")
    assert [rows[key]["importance"] for key in rows] == pytest.approx([0.8, 0.2, 0], abs=0.02)
    assert rows["a"]["best"] == "its high end, 1"
    assert next(iter(shares(run, "out", "--where", "a>0.7"))) == "b"


def test_where_nothing_was_tried_no_average_is_shown_and_the_intervals_allow_for_a_collapse(run, runs):
    def accuracy(a, b):
        return 70 + 6 * a + 3 * b - 40 * max(a - 0.7, 0)

    draw = random.Random(0)
    points = [(draw.uniform(0, 0.66), draw.random()) for _ in range(40)]
    trials = [MadeUp({"a": a, "b": b}, [accuracy(a, b)]) for a, b in points]
    write_run(runs / "out", trials, ranges=dict.fromkeys("ab", Range(0, 1)), search=RANDOM)
    variance = statistics.pvariance(accuracy(n / 999, 0) for n in range(1000))
    truth = variance / (variance + 3**2 / 12)
    rows = shares(run, "out")
    assert (
        rows["a"]["low"] <= truth <= rows["a"]["high"] and rows["b"]["low"] <= 1 - truth <= rows["b"]["high"]
    )

    effects = effects_of("out")
    [heat] = effects.heat_maps
    assert heat.across.key == "a"
    assert all(row[-1].is_untried and not row[-1].average and row[0].average for row in heat.cells)
    [(start, end)] = effects.untried_spans(heat.across)
    assert 0.66 < start < 0.85 and end == 1 and not effects.untried_spans(heat.down)


def test_of_many_keys_the_clearest_are_modelled_and_the_others_get_no_figure(run, runs):
    draw, keys = random.Random(0), [f"key{n}" for n in range(40)]
    points = [{key: draw.random() for key in keys} for _ in range(100)]
    trials = [MadeUp(each, [2 * each["key37"] + each["key5"]]) for each in points]
    write_run(runs / "out", trials, ranges=dict.fromkeys(keys, Range(0, 1)), search=RANDOM)
    rows = shares(run, "out")
    assert [(key, rows[key]["importance"]) for key in list(rows)[:2]] == [
        ("key37", pytest.approx(0.8, abs=0.03)),
        ("key5", pytest.approx(0.2, abs=0.03)),
    ]
    assert sum(row["importance"] is None and "clearest" in row["remark"] for row in rows.values()) == 24


def test_no_average_is_given_beside_a_diverged_trial_nor_a_best_among_equal_choices(run, runs):
    draw = random.Random(0)
    points = [{"a": draw.random(), "b": draw.choice("xyz")} for _ in range(40)]
    trials = [
        MadeUp(point, [], "diverged")
        if point["a"] > 0.9
        else MadeUp(point, [point["a"] - 2 * (point["b"] == "z") + draw.gauss(0, 0.1)])
        for point in points
    ]
    write_run(runs / "out", trials, ranges={"a": Range(0, 1)}, choices={"b": list("xyz")}, search=RANDOM)
    assert shares(run, "out")["b"]["best"] in ("x or y", "y or x")
    [heat] = effects_of("out").heat_maps
    beside = [cell for row in heat.cells for cell in row if "diverged" in cell.states]
    assert beside and not any(cell.average for cell in beside)


def test_a_full_grid_is_measured_and_its_shares_are_exact(run, runs):
    grid = [(a, b, seed) for a in "xyz" for b in (1, 2) for seed in (0, 1)]
    trials = [MadeUp({"a": a, "b": b, "seed": seed}, [30 * "xyz".index(a) + 20 * b]) for a, b, seed in grid]
    write_run(runs / "out", trials)
    assert [row["importance"] for row in shares(run, "out").values()] == pytest.approx(
        [6 / 7, 1 / 7, 0], abs=0.01
    )
    trials[-2:] = [MadeUp({"a": "z", "b": 2, "seed": seed}, [], "failed", "program") for seed in (0, 1)]
    write_run(runs / "gap", trials)
    heat = effects_of("gap").heat_maps[0]
    texts = [[cell_text(heat, cell, str) for cell in row] for row in heat.cells]
    assert texts == [["20.0", "50.0", "80.0"], ["40.0", "70.0", "failed"]]


@pytest.mark.parametrize(
    ("values", "remark"),
    [([1, 2, 3], "cannot tell yet"), ([5] * 8, "every trial gave the same value"), ([], "cannot tell yet")],
)
def test_it_says_when_it_cannot_tell(run, runs, values, remark):
    trials = [MadeUp({"lr": n}, [value]) for n, value in enumerate(values)]
    write_run(runs / "out", trials or [MadeUp({"lr": n}, [math.nan], "diverged") for n in range(8)])
    [row] = shares(run, "out").values()
    assert (row["importance"], row["low"], row["high"], row["remark"]) == (None, 0, 1, remark)
    assert remark in run("importance", "out")


def test_the_model_is_fitted_on_one_thread_and_the_callers_threads_come_back(run, runs, monkeypatch):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def watched(*arguments, **options):
        if not seen:
            seen.update(threads())
        return factorise(*arguments, **options)

    seen, factorise = set(), regression.lapack.dpotrf
    monkeypatch.setattr(regression.lapack, "dpotrf", watched)
    write_search(runs / "some", 20)
    with threadpool_limits(2, "blas"):
        before = threads()
        run("importance", "some")
        assert (seen, threads()) == ({1}, before)


def test_noise_alone_makes_no_key_important(run, runs):
    draw = random.Random(1)
    trials = [MadeUp({"a": draw.random(), "b": draw.random()}, [draw.gauss(50, 1)]) for _ in range(60)]
    write_run(runs / "out", trials, ranges=dict.fromkeys("ab", Range(0, 1)), search=RANDOM)
    assert all(row["importance"] < 0.05 and row["low"] == 0 for row in shares(run, "out").values())


def test_keys_that_always_go_together_are_not_told_apart(run, runs):
    cases = [{"lr": n, "batch": 64 * n} for n in (1, 2, 3)]
    write_run(
        runs / "out",
        [MadeUp(case | {"seed": n}, [10 * case["lr"] + n]) for case in cases for n in range(3)],
        cases=cases,
    )
    rows = shares(run, "out")
    assert rows["lr"]["importance"] is None and rows["lr"]["remark"].startswith(
        "changes only with batch; together 9"
    )


def test_diverging_counts_and_one_exploding_loss_does_not_decide(run, runs):
    draw = random.Random(2)
    points = [{key: draw.random() for key in "abc"} for _ in range(60)]
    options = {"ranges": dict.fromkeys("abc", Range(0, 1)), "search": RANDOM}
    fates = [
        ([math.nan], "diverged") if point["a"] > 0.6 else ([80 + point["b"] ** 0.2],) for point in points
    ]
    write_run(
        runs / "nan", [MadeUp(point, *fate) for point, fate in zip(points, fates, strict=True)], **options
    )
    assert next(iter(shares(run, "nan"))) == "a"
    trials = [MadeUp(point, [-1e9 if n == 0 else -point["b"]]) for n, point in enumerate(points)]
    write_run(runs / "huge", trials, **options)
    assert "1 extreme value counted as the worst of the rest" in " ".join(run("importance", "huge").split())
    assert shares(run, "huge")["b"]["importance"] > 0.8


def test_each_sweep_is_judged_in_its_own_space_and_at_its_own_length(run, runs):
    write_search(runs / "one", 40)
    write_run(
        runs / "two", [MadeUp({"lr": n, "width": w}, [50 + w + n / 9]) for n in range(3) for w in range(3)]
    )
    rows = run("importance", "one", "two", "--json")
    alone = [row | {"group": "mine in one"} for row in run("importance", "one", "--json")]
    assert [row for row in rows if row["out"] == "one"] == alone
    assert [row["key"] for row in rows if row["out"] == "two"] == ["width", "lr"]
    assert next(axis for axis in effects_of("one").axes if axis.key == "lr").scale == "log"
    assert run("importance", "one", "--where", "state=completed", "--json") == run(
        "importance", "one", "--json"
    )
