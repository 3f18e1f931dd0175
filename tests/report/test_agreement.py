"""On varied run folders, every way of looking at results gives the same ranking."""

import csv
import html
import io
import json
import math
import os
import random
import re
import statistics

import pytest

import tuner
from tests.support.made_up_runs import MadeUp, write_run
from tuner.cluster.observing import observe
from tuner.control import waiting
from tuner.report.analysis.effects import summary
from tuner.report.figures.files import figures
from tuner.report.load.folders import open_folders
from tuner.report.standings.standings import Options, Standings
from tuner.space.sweep import SearchSpec, Stage

SEEDS = range(int(os.environ.get("TUNE_TEST_SEEDS", "8")))
EPOCHS = 4


@pytest.fixture(autouse=True)
def without_importances(monkeypatch):
    """They take a second for each sweep, and rank nothing."""
    monkeypatch.setattr(summary, "FEWEST_TRIALS", 10**6)


def write_sweep(draw, out, name, objective, **more):
    repeats = draw.choice([[{}], [{"seed": n} for n in range(3)], [{"fold": n} for n in range(3)]])
    over = {
        key: [each[key] for each in repeats] for key in repeats[0] if key == "fold" or draw.random() < 0.4
    }
    has_cases, trials = draw.random() < 0.3, []

    def add(params, level, state="completed", **fields):
        length = EPOCHS if state == "completed" else draw.randint(1, EPOCHS - 1)
        ease = 7 * params.get("fold", 0)
        values = [round(level + ease + n + draw.gauss(0, 2), 4) for n in range(length)]
        trials.append(MadeUp(params, values + [math.nan] * (state == "diverged"), state, **fields))

    levels = {rate: draw.uniform(40, 50) for rate in range(1, draw.randint(4, 8))}
    for rate, level in levels.items():
        params = {"lr": rate} | (
            {"opt": "sgd", "momentum": 0.9} if has_cases and rate % 2 else {"opt": "adam"}
        )
        state = (
            "completed" if rate < 3 else draw.choice(["completed"] * 3 + ["stopped", "diverged", "failed"])
        )
        runs = repeats if rate == 1 or not over else repeats[: draw.choice([1, 2, 3])]
        for run in runs if state == "completed" else runs[:1]:
            add(params | run, level, state)
    finalists = {
        each.params["lr"]: n for n, each in reversed(list(enumerate(trials))) if each.params["lr"] < 3
    }
    for rate, number in finalists.items() if draw.random() < 0.5 else ():
        for seed in (1001, 1002, 1003):
            for fold in repeats if "fold" in over else [{}]:
                add(trials[number].params | fold | {"seed": seed}, levels[rate], confirms=number)
    if draw.random() < 0.3:
        add({"lr": 99, "opt": "adam"} | repeats[0], objective["level"], fingerprint="earlier code")
    baseline = {"lr": 2, "opt": "adam"} if draw.random() < 0.3 else None
    search = SearchSpec("random", "asha", trials=9, over=over, baseline=baseline, **objective["search"])
    cases = [{"opt": "sgd", "momentum": 0.9}, {"opt": "adam"}] if has_cases else []
    fixed = {"epoch": EPOCHS} | (more["stage"].set if more else {})
    return write_run(out, trials, name=name, search=search, fixed=fixed, cases=cases, **more)


def write_folders(draw, runs):
    """Returns their names, and the trials' folders."""
    goal = draw.choice(["max", "min"])
    search = {"metric": "score", "goal": goal, "judge": draw.choice(["best", "last", "tail"])}
    objective = {"search": search, "level": 500 if goal == "max" else 5}  # earlier code would win
    outs, folders = ["one", "two"][: draw.randint(1, 2)], []
    for out in outs:
        for name in ["a", "b"][: draw.randint(1, 2)]:
            folders += write_sweep(draw, runs / out, name, objective)
    if len(outs) == 1 and not (runs / "one/sweeps/b").exists() and draw.random() < 0.7:
        folders += write_sweep(draw, runs / "one", "a_then", objective, stage=Stage("a", {"size": 2}, True))
    return outs, folders


def page_data(path):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', path.read_text(), re.DOTALL)[1])


def ids_in(text, known):
    return [word for word in re.findall(r"\b\w{7}\b", text) if word in known]


@pytest.mark.parametrize("seed", SEEDS)
def test_all_views_agree(run, runs, project, seed):
    draw = random.Random(seed)
    outs, _ = write_folders(draw, runs)
    merge, by = draw.random() < 0.4, ["opt"] * (draw.random() < 0.25)
    flags = ["--merge-seeds"] * merge + [f"--by={key}" for key in by]
    rows = run("best", *outs, *flags, "--json")
    ranks = {(row["out"], row["id"]): row["rank"] for row in rows}
    groups = {row["group"]: [each for each in rows if each["group"] == row["group"]] for row in rows}
    assert all(row["params"]["lr"] != 99 for row in rows)
    assert all([row["rank"] for row in each] == list(range(1, len(each) + 1)) for each in groups.values())

    run("report", *outs, *flags, "--output", "page.html")
    data = page_data(project / "page.html")
    facts = [dict(zip(data["facts"], trial["facts"], strict=True)) | trial for trial in data["trials"]]
    on_page = [
        (each["group"], each["rank"], each["facts"][-1], each["value"]) for each in facts if each["rank"]
    ]
    assert on_page == [(row["group"], row["rank"], row["id"], row["value"]) for row in rows]
    assert re.search(r'class="id">(\w+)', data["parts"]["winner"])[1] == rows[0]["id"]
    score = float(re.search(r'class="score">([^<]+)', data["parts"]["winner"])[1])
    assert score == pytest.approx(rows[0]["mean"] or rows[0]["value"], abs=0.006)
    printed = " ".join(run("best", *outs, *flags).split())
    for verdict in re.findall(r'<p class="verdict">(.*?)</p>', data["parts"]["winner"]):
        assert html.unescape(verdict) in printed

    exported = list(csv.DictReader(io.StringIO(run("export", *outs, *flags))))
    assert (
        ranks.items()
        <= {(row["out"], row["id"]): int(row["rank"]) for row in exported if row["rank"]}.items()
    )
    check_worst(run("worst", *outs, *flags, "--json"), groups, data)
    check_figure(Standings(open_folders(outs), Options(by=by, merge_seeds=merge)), rows[0], run)
    if not flags:
        frame = tuner.trials(*outs).dropna(subset="rank")
        assert (
            ranks.items()
            <= dict(zip(zip(frame["out"], frame["id"], strict=True), frame["rank"], strict=True)).items()
        )
        for row in draw.sample(rows, 2):
            [shown] = run("show", row["out"], row["id"], "--json")
            assert all(shown[key] == row[key] for key in ("rank", "tied", "mean", "confirmed", "why"))
    if len(outs) == 1 and not merge:
        assert run("show", *outs, "--json")[0]["id"] == rows[0]["id"]  # however they are grouped


def check_worst(worst, groups, data):
    tables = re.findall(r"Worst.*?</table>|<h3>(?!Side)", data["parts"]["ranking"], re.DOTALL)
    on_page = [after for before, after in zip(tables, [*tables[1:], ""], strict=True) if before == "<h3>"]
    for (name, ranked), table in zip(groups.items(), on_page, strict=True):
        every = [(row["out"], row["id"]) for row in worst if row["group"] == name]
        best = [(row["out"], row["id"]) for row in ranked]
        assert [each for each in every if each in best] == best[::-1]
        ids = list(dict.fromkeys(each for _, each in every))
        listed = list(dict.fromkeys(ids_in(table, ids)))
        assert listed == ids[: len(listed)]


def check_figure(standings, winner, run):
    name, figure = next(figures(standings, []))
    assert name.endswith("curves") and "#1 " in figure.legends[0].get_texts()[0].get_text()
    ids = [each["id"] for each in winner.get("each_run", [winner]) if each["state"] == "completed"]
    metrics = [run("show", winner["out"], each, "--json")[0]["metrics"] for each in ids]
    mean = [statistics.fmean(row["score"] for row in rows) for rows in zip(*metrics, strict=True)]
    assert list(figure.axes[0].lines[-1].get_ydata()) == pytest.approx(mean)


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_a_watched_report_ends_equal_to_a_fresh_one(run, runs, project, monkeypatch, seed):
    draw = random.Random(seed)
    outs, folders = write_folders(draw, runs)
    late = {
        folder: folder.with_name(f"{folder.name}.late") for folder in draw.sample(folders, len(folders) // 2)
    }
    for folder, hidden in late.items():
        folder.rename(hidden)

    def follow(snapshots, _sweep):
        yield snapshots
        for folder, hidden in late.items():
            hidden.rename(folder)
        yield [observe(each.folder) for each in snapshots]

    monkeypatch.setattr(waiting, "follow", follow)
    monkeypatch.setattr(waiting, "is_at_work", lambda *_: any(each.exists() for each in late.values()))
    run("report", *outs, "--watch", "--output", "watched.html")
    assert "it stays current" in run.notes
    run("report", *outs, "--output", "fresh.html")
    unlike = dict.fromkeys(["written", "written_text", "feed"])
    assert page_data(project / "watched.html") | unlike == page_data(project / "fresh.html") | unlike
