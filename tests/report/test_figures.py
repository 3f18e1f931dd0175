"""The files of `tune report --figures`."""

import matplotlib
import pytest
from matplotlib.text import Text

from tests.support.made_up_runs import MadeUp, write_run
from tuner.report.analysis.findings import findings
from tuner.report.figures.files import figures
from tuner.report.figures.layout import clear_ticks, style
from tuner.report.load.folders import open_folders
from tuner.report.standings.standings import Standings
from tuner.space.sweep import SearchSpec, TradeOff


def long_names():
    schedules = ["cosine_with_restarts", "constant_with_warmup", "reduce_lr_on_plateau", "多项式"]
    paths = [
        f"/scratch/{'a-long-folder/' * 4}run-{n}/{'and-another/' * 5}model.safetensors" for n in range(3)
    ]
    return [
        MadeUp(
            {"lr_scheduler_type": schedule, "model_name_or_path": path, "per_device_train_batch_size": size},
            [50, 60 + n + 2 * m + size / 16],
            also={"parameters": 1000 * size * (m + 1)},
        )
        for n, schedule in enumerate(schedules)
        for m, path in enumerate(paths)
        for size in (16, 32)
    ]


@pytest.mark.filterwarnings("error")
def test_every_figure_has_a_documented_width_and_its_labels_fit(runs):
    search = SearchSpec(metric="eval_matthews_correlation", trade_off=TradeOff("parameters"))
    write_run(runs / "long", long_names(), search=search)
    standings, names = Standings(open_folders(["long"])), []
    with matplotlib.rc_context(style()):
        for name, figure in figures(standings, findings(standings)):
            names.append(name)
            clear_ticks(figure)
            figure.draw_without_rendering()
            assert figure.get_figwidth() in (3.4, 7), name
            inside = figure.get_tightbbox()
            assert inside.x0 >= 0 and inside.y0 >= 0 and inside.x1 <= figure.get_figwidth(), name
            for axis in (axis for plot in figure.axes for axis in (plot.xaxis, plot.yaxis)):
                ticks = [
                    each for each in axis.get_majorticklabels() if each.get_visible() and each.get_text()
                ]
                boxes = [each.get_window_extent() for each in ticks]
                assert all(box.count_overlaps(boxes) == 1 for box in boxes), name
                assert len(set(map(Text.get_text, ticks))) == len(ticks), name
    assert names[:2] == ["curves", "front"] and sum(name.startswith("heat-map") for name in names) == 3


def test_only_todays_figures_stay_but_for_those_that_the_user_changed(run, runs):
    write_run(runs / "out", [MadeUp({"lr": lr, "$\\wd{$": wd}, [lr + wd]) for lr in (1, 2) for wd in (1, 2)])
    folder = runs / "out/report-figures"
    run("report", "out", "--figures", "png,pdf")
    names = ("curves", "hyperparameters", "heat-map", "cost")
    starts = {
        f"{name}.{kind}": start for name in names for kind, start in [("png", b"\x89PNG"), ("pdf", b"%PDF")]
    }
    assert {path.name: path.read_bytes()[:4] for path in folder.iterdir()} == starts
    (folder / "final.pdf").write_bytes((folder / "curves.pdf").read_bytes())
    (folder / "heat-map.pdf").write_bytes(b"touched up")
    run("report", "out", "--figures", "png", "--where", "lr=1")
    left = {"curves.png", "hyperparameters.png", "cost.png", "final.pdf", "heat-map.pdf"}
    assert {path.name for path in folder.iterdir()} == left
    assert "not of this report: final.pdf and heat-map.pdf" in run.notes
