import math
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.settings_page import render
from tuner.classic.fields import FIELDS
from tuner.classic.log import format_log
from tuner.common.errors import UserError
from tuner.train.command import parser
from tuner.train.models import catalogue
from tuner.train.settings import DEFAULTS, SETTINGS, Settings, can_extend, stream_key

DOCS = Path(__file__).parents[2] / "docs"


def test_the_classic_defaults():
    expected = [0.1, 0.9, 1, 0.9, 0, 100, 64, 4e-05, 0.9, False, "fixedStep2"]
    assert [DEFAULTS[key] for key in FIELDS] == expected


def test_the_settings_page_is_current():
    assert (DOCS / "settings.md").read_text() == render(), (
        "run: python -m tests.support.settings_page > docs/settings.md"
    )


def test_every_setting_is_a_flag_that_takes_its_default():
    given = [f"{s.flag}={s.default}" for s in SETTINGS.values()]
    assert parser().read(given)[1] == DEFAULTS


@pytest.mark.parametrize(
    ("arguments", "values"),
    [
        ("--lr_value 1e-2 --epoch 3.0", {"lr_value": 0.01, "epoch": 3}),
        (
            "--nesterov --no-channels-last --flip False",
            {"nesterov": True, "channels_last": False, "flip": False},
        ),
        ("--milestones 3 6 --rates 0.1,0.2", {"milestones": [3, 6], "rates": [0.1, 0.2]}),
        ("--step-type COS --compile off --data=a_b", {"step_type": "cos", "compile": "never", "data": "a_b"}),
        ("--validation none --clip-grad none", {"validation": "none", "clip_grad": None}),
    ],
)
def test_flags_as_people_type_them(arguments, values):
    assert parser().read(arguments.split())[1] == values


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"lr_value": 0}, "lr_value: must be a number, above 0, got 0; try 0.1"),
        ({"lr_value": "0,1"}, "write decimals with a point"),
        ({"lr_value": math.nan}, "must be a number"),
        ({"epoch": 2.5}, "must be a whole number"),
        ({"epoch": True}, "must be a whole number"),
        ({"momentum": 1}, "below 1"),
        ({"step_type": "cosine"}, "did you mean cos"),
        ({"lr_valeu": 1}, "did you mean lr_value"),
        ({"model": "resnet5O"}, "did you mean resnet5"),
        ({"model": "resnet21"}, "such as 20 or 26"),
        ({"model": "wrn-17-4"}, "such as 16 or 22"),
        ({"step_type": "specified", "rates": [0.1], "epoch": 2}, "a rate for each of 2 epochs"),
        ({"step_type": "plateau2", "validation": "none"}, "follows the validation loss"),
        ({"batch_size": 256, "batch_per_gpu": 32}, "only one"),
        ({"model": "vgg11", "norm": "group"}, "for ResNets"),
    ],
)
def test_mistakes_say_what_and_how_to_fix(values, message):
    with pytest.raises(UserError, match=message):
        Settings.from_values(values)


def test_only_schedules_that_do_not_stretch_can_be_extended():
    assert can_extend({}) and can_extend({"step_type": "schedule", "warmup_epochs": 5})
    assert not any(can_extend(values) for values in ({"step_type": "cos"}, {"start_size": 160}))


def test_trials_share_a_stream_when_their_batches_are_the_same():
    resnet = {"model": "resnet18"}
    assert stream_key(resnet) == stream_key({"model": "mobilenetv2", "lr_value": 1, "mixup": 1, "epoch": 3})
    for other in ({"seed": 1}, {"batch_size": 8}, {"color_jitter": 0.4}, {"model": "inception_v3"}):
        assert stream_key(resnet) != stream_key(resnet | other)


def test_resnet_names_tell_the_two_families_apart():
    names = ("resnet50", "resnet56", "cifar_resnet50", "wrn-40-2")
    assert [catalogue.dataset_of(name) for name in names] == ["ImageNet", "CIFAR10", "CIFAR10", "CIFAR10"]


def test_the_classic_log():
    row = {"epoch": 1, "lr": 0.1, "train_loss": 2, "train_top1": 10.5, "val_loss": None}
    assert format_log([row]) == (
        "Learning Rate\tTrain Loss\tValid Loss\tTrain Acc.\tValid Acc.\t\n"
        "0.100000\t2.000000\tnan\t10.500000\tnan\t\n"
    )


def test_settings_and_flags_import_no_library():
    code = "import sys, tuner.train.command; print({'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
