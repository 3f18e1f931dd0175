"""`search.scales` and `tune predict`, from the command line with real workers."""

import json

WIDTHS = [{"set": {"width": 1}}, {"set": {"width": 2}}, {"set": {"width": 4}}]
# The program does best where `x` is 0.5, so the best `y` is 0.1 more with each doubling of the width.
SPACE = {"y": {"low": 0, "high": 1}, "x": {"formula": "y + 0.2 - log(width, 2) / 10"}, "epoch": 1}


def words(result):
    return " ".join((result.stdout + result.stderr).split())


def widths(project):
    return sorted(start["params"]["width"] for start in project.starts())


def test_one_submission_goes_through_all_scales_and_can_be_given_a_larger_one(project):
    project.entry(**SPACE, search={"scales": WIDTHS, "trials": 12}, resources={"parallel": 1})
    assert "mine_scale3 with width=4: best 2 of 2" in words(project.submit("--wait"))
    assert widths(project) == [1] * 6 + [2] * 4 + [4] * 2
    [winner] = project.json("show", "mine")
    assert winner["params"]["width"] == 4 and abs(winner["params"]["y"] - 0.5) < 0.1

    [row] = project.json("predict", "mine", "--set", "width=8")
    assert row["key"] == "y" and row["low"] < 0.6 < row["high"] and row["low"] < row["value"] < row["high"]
    said = words(project.tune("predict", "mine"))
    assert "The best values at width=4" in said and "The formulas then give x=" in said
    assert "did you mean width" in project.tune("predict", "mine", "--set", "widht=8", code=2).stderr

    [(name, entry)] = json.loads(project.tune("suggest", "mine").stdout).items()
    assert (name, entry["width"]) == ("mine_next", 4) and "scales" not in entry["search"]

    assert "Nothing is left to run" in project.submit().stdout
    scales = [each | {"trials": n} for each, n in zip(WIDTHS, (6, 4, 2), strict=True)]
    project.entry(**SPACE, search={"scales": [*scales, {"set": {"width": 8}, "trials": 1}]})
    project.submit("--wait")
    assert widths(project)[10:] == [4, 4, 8]
    assert project.json("show", "mine")[0]["params"]["width"] == 8


def test_a_smaller_scale_never_wins_and_a_cancelled_last_one_goes_on(project):
    scales = [{"set": {"hold_at": 9}, "trials": 2}, {"set": {"hold_at": 1}, "trials": 1}]
    project.entry(x={"low": 0, "high": 1}, epoch=2, search={"scales": scales})
    project.hold()
    project.submit()
    project.until(lambda: any(t.sweep == "mine_scale2" and t.epochs for t in project.trials()))
    project.tune("cancel", "mine")
    assert "last scale" in project.tune("retrain", "mine", code=2).stderr
    project.let_go()
    project.tune("resume", "mine", "--wait")
    assert [(start["params"]["hold_at"], start["from"]) for start in project.starts()][2:] == [(1, 0), (1, 1)]
    assert project.json("show", "mine")[0]["sweep"] == "mine_scale2"
