"""Which trials compete, and what their groups are called."""

import pytest

from tests.support.made_up_runs import MadeUp, write_run
from tuner.common.errors import UserError
from tuner.report.analysis.studies import studies
from tuner.report.load.folders import open_folders
from tuner.report.standings.standings import Options, Standings


def standings_of(*outs, **options):
    return Standings(open_folders(outs), Options(**options))


def winners(*outs, **options):
    return sorted(contest.whole.ranked[0].value for contest in standings_of(*outs, **options).contests)


def test_trials_that_validate_on_other_images_do_not_compete(runs):
    trials = [MadeUp({"model": "resnet18", "val_fraction": share}, [60 + 100 * share]) for share in (0, 0.1)]
    write_run(runs / "pets", trials, built_in=True)
    assert winners("pets") == [60, 70]


def test_each_dataset_has_its_own_winner(run, runs):
    values = {"my_cats": [60, 70], "my_dogs": [80, 90]}
    trials = [
        MadeUp({"model": "resnet18", "dataset": dataset, "lr_value": rate}, [value])
        for dataset in values
        for rate, value in zip([0.1, 0.2], values[dataset], strict=True)
    ]
    write_run(runs / "pets", trials, built_in=True)
    assert [group.name for group in standings_of("pets").groups] == ["my_dogs_resnet18", "my_cats_resnet18"]
    assert winners("pets") == winners("pets", by=["dataset"]) == [70, 90]
    assert winners("pets", by=["lr_value"]) == [90]
    assert "70.00 on my_cats" in run("status", "pets") and "90.00 on my_dogs" in run("status", "pets")
    with pytest.raises(UserError, match="differ in dataset or metric; choose one with --where run="):
        run("show", "pets")


@pytest.mark.parametrize("built_in", [True, False])
def test_trials_compete_when_their_data_has_one_name(run, runs, built_in):
    places = {"a": "/project/cats", "b": "/scratch/cats.tar.gz", "c": "/project/dogs"}
    for value, (name, data) in enumerate(places.items(), 1):
        trials = [MadeUp({"model": "resnet18", "seed": value}, [value])]
        write_run(runs / "out", trials, name=name, built_in=built_in, data=data)
    assert winners("out") == [2, 3]
    with pytest.raises(UserError, match="c and b differ|c, b differ"):
        run("show", "out")


def test_a_dataset_that_an_own_program_searches_is_a_hyperparameter(runs):
    trials = [MadeUp({"dataset": "plain"}, [1]), MadeUp({"dataset": "mixed"}, [2])]
    write_run(runs / "out", trials, choices={"dataset": ["plain", "mixed"]})
    assert winners("out") == [2]


@pytest.mark.parametrize(
    ("data", "label"),
    [("/data/birds", "birds"), ("/data/cifar-10-python.tar.gz", "CIFAR10"), ("/data/imagenet", "ImageNet")],
)
def test_the_label_comes_from_the_data_and_the_folders_keep_their_names(run, runs, data, label):
    [folder] = write_run(runs / "out", [MadeUp({"model": "resnet18"}, [1])], built_in=True, data=data)
    [row] = run("best", "out", "--json")
    assert (row["group"], row["run"], folder.name) == (f"{label}_resnet18", *["ImageNet_resnet18"] * 2)


def test_a_searched_model_is_one_comparison(run, runs):
    models, rates = {"smallnet": (50, 9_000), "resnet8": (80, 78_000)}, [0.1, 0.2, 0.3]
    trials = [
        MadeUp({"model": model, "lr_value": rate}, [value + rate], also={"parameters": size})
        for model, (value, size) in models.items()
        for rate in rates
    ]
    choices = {"model": list(models), "lr_value": rates}
    write_run(runs / "out", trials, name="both", built_in=True, data="/data/cifar10", choices=choices)
    [study] = studies(standings_of("out"))
    assert (study.group.name, len(study.group.ranked)) == ("CIFAR10 (both)", 6)
    first = run("importance", "out", "--json")[0]
    assert first["key"] == "model" and first["importance"] > 0.6
    assert {model.name: model.value for model in study.models} == {"smallnet": 50.3, "resnet8": 80.3}
    assert run("show", "out", "--json")[0]["value"] == 80.3
