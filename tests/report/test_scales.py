"""The picture of a search over scales, in the report's data and in `--figures`."""

import json
import math
from dataclasses import asdict

import pytest

from tests.search.test_scales import best_rate, entry, loss, predictor
from tests.support.made_up_runs import write_scales
from tuner.report.analysis.scales import picture_of
from tuner.search.scales.prediction import Predictor
from tuner.space.sweep import Training


def points(plot, kind, scale=None):
    return [at for each in plot.marks if (each.kind, each.scale) == (kind, scale) for at in each.points]


def test_each_scale_has_a_curve_around_its_own_best_and_the_prediction_has_its_interval():
    [[by_rate, by_scale]] = picture_of("toy", predictor(entry())).rows
    for scale, width in enumerate((1, 4)):
        rate, lowest = min(points(by_rate, "line", scale), key=lambda point: point[1])
        assert rate == pytest.approx(best_rate({"width": width}), rel=0.25)
        assert lowest == pytest.approx(3 * width**-0.1, abs=0.01)
    assert not points(by_rate, "line", 2)
    [(at, value)], [(_, low), (_, high)] = points(by_scale, "diamond"), points(by_scale, "interval")
    assert by_scale.x.names[at] == "64" and low < value < high and low < best_rate({"width": 64}) < high


def test_with_one_scale_no_prediction_is_drawn_and_a_divergence_is_a_cross():
    trainings = [Training({"lr": lr}, -loss({"width": 1, "lr": lr})) for lr in (0.003, 0.01, 0.03, 0.1)]
    picture = picture_of("toy", Predictor(entry(), [[*trainings, Training({"lr": 1.0}, None)]]))
    [[by_rate, by_scale]] = picture.rows
    assert [each.kind for each in by_scale.marks] == ["dots"] and "only one scale" in picture.remarks[0]
    rate, height = max(points(by_rate, "crosses", 0))
    assert math.isclose(rate, 1) and height > max(y for _, y in points(by_rate, "dots", 0))
    json.dumps(asdict(picture), allow_nan=False)


def test_the_figures_include_it(run, runs):
    write_scales(runs / "out")
    run("report", "out", "--figures", "pdf")
    assert (runs / "out/report-figures/scales.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("kind", ["markdown", "latex"])
def test_an_exported_table_never_sets_the_scales_against_each_other(run, runs, kind):
    write_scales(runs / "out")
    text = run("export", "out", "--format", kind)
    assert "width=10" in text and "best of each group" not in text


def test_a_smaller_scale_lacks_none_of_the_runs_that_only_the_last_one_gets(run, runs):
    write_scales(runs / "out", over={"seed": [0, 1]})
    rows = [row for row in run("best", "out", "--json") if row["sweep"] == "mine"]
    assert len(rows) == 8 and not any("each_run" in row for row in rows)
