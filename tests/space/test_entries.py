"""Layers, choices, ranges, cases and sample counts."""

import json
import random

import pytest

from tuner.common.errors import UserError
from tuner.programs.kinds import load_sweep, program_of
from tuner.space import grid
from tuner.space.entries.load import entry_names
from tuner.space.sweep import Confirm, Range, Resources, Sweep

RATES = [0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1]
GAMMAS = [0.9, 0.92, 0.95, 0.97]
PAIRS = [{"batch_size": 64, "lr_value": 0.1}, {"batch_size": 256, "lr_value": 0.4}]


def test_entry_over_base_over_master_over_defaults(file):
    sweep = file.load(
        {"extends": "base", "epoch": 3, "resources": {"gpus": 2, "qos": None}, "env": {"B": 2, "C": None}},
        base={"epoch": 2, "seed": 2, "resources": {"time": "2h"}, "binds": ["/b", "/a"]},
        MASTER={"epoch": 1, "seed": 1, "momentum": 0, "binds": "/a"}
        | {"resources": {"gpus": 1, "qos": "long"}, "env": {"A": "x y", "C": "1"}},
    )
    assert [sweep.fixed[key] for key in ("epoch", "seed", "momentum", "lr_value")] == [3, 2, 0, 0.1]
    assert sweep.resources == Resources(gpus=2, time=7200)
    assert (sweep.env, sweep.binds) == ({"A": "x y", "B": "2"}, ["/a", "/b"])
    assert entry_names(file.path) == ["base", "resnet18_a"]


@pytest.mark.parametrize(
    ("name", "model"),
    {
        "resnet18": "resnet18",
        "mobilenet_v2_a_b": "mobilenet_v2",
        "vgg11_bn_a": "vgg11_bn",
        "shufflenet_v2_x0_5_a": "shufflenet_v2_x0_5",
        "efficientnet-b2_a": "efficientnet-b2",
        "wrn-28-10_a": "wrn-28-10",
        "mobileNetv2_a": "mobilenetv2",
    }.items(),
)
def test_the_name_gives_the_model(file, name, model):
    assert file.values("model", {}, name=name) == [model]


def test_the_model_of_an_entry_that_extends_another(file):
    assert file.values("model", {"extends": "vgg11_a"}, vgg11_a={}) == ["resnet18"]
    assert file.values("model", {"extends": "vgg11_a"}, name="quick", vgg11_a={}) == ["vgg11"]
    assert file.values("model", {"extends": "vgg11_a"}, name="resnett101_a", vgg11_a={}) == ["vgg11"]
    assert "did you mean resnet101?" in file.notes
    assert file.values("model", {"cases": [{"model": "vgg11"}, {"seed": 1}]}) == ["vgg11", "resnet18"]


def test_model_and_sub_conf_name_the_entry(file):
    whole = file.load({}, name="mobilenet_v2_a")
    assert (
        load_sweep(file.path, "mobilenet_v2", "_a")[0]
        == load_sweep(file.path, "mobilenet_v2", "a")[0]
        == whole
    )
    file.path.write_text('{"nets:make_a": {}}')
    assert load_sweep(file.path, "nets:make", "_a")[0].fixed["model"] == "nets:make"
    with pytest.raises(UserError, match='add a "model"'):
        load_sweep(file.path, "nets:make_a")


def test_equal_values_count_once(file):
    assert file.values("lr_value", {"lr_value": [1, 1.0, "1", 0.1, "1e-1"]}) == [1, 0.1]
    assert file.values("drop_back", {"drop_back": ["False", False]}) == [False]


def test_a_list_setting_takes_a_flat_list_as_one_value(file):
    assert file.values("milestones", {"milestones": [3, "6"]}) == [[3, 6]]
    assert file.values("milestones", {"milestones": [[3, 6], [4]]}) == [[3, 6], [4]]


def test_cases_go_together_and_are_crossed_with_the_rest(file):
    body = {"cases": [*PAIRS, PAIRS[0]], "seed": [1, 2]}
    points = file.values(("batch_size", "lr_value", "seed"), body, MASTER={"lr_value": [1, 2]})
    assert points == [(64, 0.1, 1), (64, 0.1, 2), (256, 0.4, 1), (256, 0.4, 2)]
    sweep = file.load(body)
    assert (grid.size(sweep), grid.varying(sweep)) == (4, ["batch_size", "lr_value", "seed"])


def test_a_case_may_hold_lists_and_leave_keys_to_the_entry(file):
    body = {"momentum": [0, 0.5], "cases": [{"lr_value": [1, 2], "momentum": 0.9}, {"lr_value": 3}]}
    assert file.values(("lr_value", "momentum"), body) == [(1, 0.9), (2, 0.9), (3, 0), (3, 0.5)]


def test_a_later_value_overrides_the_cases(file):
    assert file.values(("batch_size", "lr_value"), {"cases": PAIRS}, "lr_value=1") == [(64, 1), (256, 1)]
    assert file.values("lr_value", {"cases": PAIRS}, "lr_value=1", "batch_size=8") == [1]


@pytest.mark.parametrize(("gammas", "gamma_count"), [(GAMMAS, 2), (GAMMAS, 4), ([0.9], 1)])
def test_counts_keep_what_the_classic_tuner_kept(file, gammas, gamma_count):
    generator = random.Random(1)
    kept_gammas, kept_rates = generator.sample(gammas, gamma_count), generator.sample(RATES, 3)
    body = {"num_lr_samples": 3, "lr_value": RATES, "lr_gamma": gammas, "num_lr_gamma_samples": gamma_count}
    assert file.values(("lr_value", "lr_gamma"), body) == [
        (rate, gamma) for rate in RATES for gamma in gammas if rate in kept_rates and gamma in kept_gammas
    ]
    assert "keeps 3 of 7 values of lr_value" in file.notes
    assert ("values of lr_gamma" in file.notes) == (gamma_count < len(gammas))


def test_an_inherited_count_applies_where_it_can(file):
    assert file.values("lr_value", {"lr_value": RATES}) == RATES
    master = {"lr_value": RATES, "num_lr_samples": 2}
    assert len(file.values("lr_value", {"lr_value": [1, 2, 3]}, MASTER=master)) == 2
    assert file.values("lr_value", {"lr_value": 1}, MASTER=master) == [1]
    assert file.load({"lr_value": {"low": 1, "high": 2}}, MASTER=master).ranges == {"lr_value": Range(1, 2)}


def test_a_classic_file_works_unchanged(file):
    file.path.write_text("""{
    "MASTER":{
        "epoch": 30, "step_type": "fixedStep", "drop_back": "True", "momentum": [0],
        "lr_value": [0.5], "num_lr_samples": 1, "lr_gamma": [0.8], "num_lr_gamma_samples": 1,
        "lr_gamma_freq": [3], "lr_gamma_freq_min": 5, "lr_gamma_freq_max": 50, "lr_gamma_warmup": "False",
\t"q_inits": [1e-3, 1e-2], "q_steps": [1e-5], "q_sfs" : ["False"]
        },
    "efficientnet-b1_two":{"track_size": [1000], "init_decay": [0.9,1], "weight_decay":  [4e-5]}
}""")
    sweep, notes = load_sweep(file.path, "efficientnet-b1", "_two")
    assert [program_of(sweep).trial_name(point) for point in grid.points(sweep)] == [
        ("ImageNet_efficientnet-b1", f"0.5_0.8_3_{decay}_1000_30_64_4e-05_0_True_fixedStep")
        for decay in (0.9, 1)
    ]
    assert len(notes) == 2 and "init_decay is only a label" in notes[0] and "q_inits" in notes[1]


def test_ranges_take_their_settings_kind(file):
    sweep = file.load(
        {
            "lr_value": {"low": "1e-3", "high": 1, "log": "True"},
            "batch_size": {"low": 16, "high": 256, "log": True},
            "momentum": {"low": 0.5, "high": 0.95, "step": 0.2},
        }
    )
    assert sweep.ranges == {
        "lr_value": Range(0.001, 1, log=True),
        "batch_size": Range(16, 256, log=True, integer=True),
        "momentum": Range(0.5, 0.9, step=0.2),
    }
    assert not sweep.ranges.keys() & sweep.fixed.keys()


def test_a_grid_walks_a_stepped_range(file):
    body = {"command": ["x"], "x": {"low": -0.3, "high": 0.3, "step": 0.1}, "search": {"method": "grid"}}
    assert file.values("x", body) == [-0.3, -0.2, -0.1, 0, 0.1, 0.2, 0.3]


def test_the_default_method_and_budget(file):
    search = file.load({"lr_value": RATES}).search
    assert (search.method, search.trials, file.notes) == ("grid", None, "")
    body = {"lr_value": {"low": 0.1, "high": 1}}
    search = file.load(body).search
    assert (search.method, search.trials) == ("auto", 30) and "no budget" in file.notes
    assert file.load(body, "search.gpu_hours=5").search.trials is None


def test_a_sweep_survives_being_frozen(file):
    search = {"trials": 5, "confirm": {"top": 2}, "start": [{"lr_value": "0.5", "seed": 2}]}
    sweep = file.load({"lr_value": {"low": 0.1, "high": 1}, "seed": [1, 2], "search": search})
    program_of(sweep).trial_name(sweep.fixed | {"lr_value": 1, "seed": 1})
    assert (sweep.search.confirm, sweep.search.start) == (Confirm(2, 3), [{"lr_value": 0.5, "seed": 2}])
    assert Sweep.from_json(json.loads(json.dumps(sweep.to_json()))) == sweep


def test_resources_in_their_units(file):
    asked = {"time": 90, "grace_time": 90, "hang_time": "2h", "memory": "8G", "gpus": ["4"], "stage": "False"}
    sweep = file.load({"resources": asked | {"sbatch": "#SBATCH --exclude=n7"}})
    assert sweep.resources == Resources(
        time=5400, grace_time=90, hang_time=7200, memory=8192, gpus=4, stage=False, sbatch=["--exclude=n7"]
    )


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ({"track_size": [1, 2]}, "only a label"),
        ({"cases": [{"drop_back": True}, {"seed": 1}]}, "only a label"),
        ({"step_type": "cos", "lr_gamma": GAMMAS}, "unused by step_type cos"),
        ({"search": {"method": "auto", "stopping": "asha"}}, "its own stopping"),
        ({"resources": {"time": "12:00"}}, "00:12:00"),
        ({"resources": {"memory": 32}}, "32G"),
        ({"command": ["x"], "lr": [0.1, "0,01"]}, "decimal point"),
        ({"command": ["x", ">", "log"]}, "no shell"),
        ({"command": ["x"], "search": {"confirm": True}}, "pass {seed}"),
        ({"command": ["x"], "layers": {"low": 1, "high": 8}}, '"step": 1'),
    ],
)
def test_what_is_probably_not_meant_gets_a_note(file, body, says):
    file.load(body)
    assert says in file.notes


@pytest.mark.parametrize(
    ("search", "goal"),
    [
        ({"metric": "perplexity"}, "min"),
        ({"metric": "val_acc"}, "max"),
        ({"metric": "val_loss", "goal": "max"}, "max"),
        ({"metric": "fitness", "goal": "min"}, "min"),
        ({}, "max"),
    ],
)
def test_a_goal_that_is_not_given_follows_the_metrics_name(file, search, goal):
    assert file.load({"command": ["x"], "search": search}).search.goal == goal
    assert not file.notes


@pytest.mark.parametrize(("metric", "master"), [("fitness", {}), ("val_loss", {"goal": "max"})])
def test_a_goal_that_nothing_settles_is_asked_for(file, metric, master):
    with pytest.raises(UserError, match='add "goal"'):
        file.load({"command": ["x"], "search": {"metric": metric}}, MASTER={"search": master})


def test_entry_names_that_differ_only_by_case_get_a_note(file):
    file.load({}, resnet18_A={}, master={})
    assert "only by case" in file.notes and "write MASTER" in file.notes
