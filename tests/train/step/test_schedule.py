import math

import pytest
import torch

from tests.support.trainer import PLAIN, load, rows, train
from tuner.train.settings import Settings
from tuner.train.step.schedule import Plateau, Schedule, size_at

GOYAL = {"lr_base_batch": 256, "warmup_epochs": 5, "step_type": "schedule", "lr_gamma": 0.1, "epoch": 90}


def rates(total_batch=64, steps=4, **values):
    settings = Settings.from_values({"epoch": 8, "lr_gamma": 0.5} | values)
    schedule = Schedule(settings, total_batch, steps)
    return [schedule.rate(epoch, step) for epoch in range(settings.epoch) for step in range(steps)]


@pytest.mark.parametrize(
    ("values", "exponents"),
    [
        ({"step_type": "fixedStep", "lr_gamma_freq": 2}, [0, 0, 1, 2, 2, 2, 3, 4]),
        ({"step_type": "fixedStep2", "lr_gamma_freq": 2}, [0, 0, 1, 1, 2, 2, 3, 3]),
        ({"step_type": "schedule", "milestones": [2, 5]}, [0, 0, 1, 1, 1, 2, 2, 2]),
        ({"step_type": "plateau"}, [0] * 8),
        ({"step_type": "constant"}, [0] * 8),
        ({"step_type": "specified", "rates": [0.1, 0.05] * 4}, [0, 1] * 4),
    ],
)
def test_schedules_by_epoch(values, exponents):
    assert rates(**values) == pytest.approx([0.1 * 0.5**n for n in exponents for _ in range(4)])


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("step", lambda p: 0.5**p),
        ("cos", lambda p: (1 + math.cos(math.pi * p)) / 2),
        ("linear", lambda p: 1 - p),
    ],
)
def test_schedules_by_step_start_after_the_warm_up(name, factor):
    expected = [0.1 * n / 8 for n in range(8)] + [0.1 * factor(n / 24) for n in range(24)]
    assert rates(step_type=name, warmup_epochs=2) == pytest.approx(expected)


def test_the_large_batch_recipe_rises_from_a_tenth_to_3_2():
    steps = 1_281_167 // 8192
    expected = [0.1 + 3.1 * n / (5 * steps) for n in range(5 * steps)]
    for epochs, rate in ((25, 3.2), (30, 0.32), (20, 0.032), (10, 0.0032)):
        expected += [rate] * epochs * steps
    assert rates(8192, steps, **GOYAL) == pytest.approx(expected)


def test_a_small_batch_scales_exactly_and_needs_no_warm_up():
    assert rates(64, **GOYAL)[:120] == pytest.approx([0.025] * 120)


def test_classic_users_warm_up_from_their_one_gpu_rate():
    found = rates(lr_value=1.6, warmup_from=0.2, warmup_epochs=1, step_type="constant")
    assert found[:5] == pytest.approx([0.2, 0.55, 0.9, 1.25, 1.6])


def test_a_plateau_is_five_epochs_without_a_better_loss():
    plateau, cuts = Plateau(), []
    for loss in [3, 2, 2, 2.5, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1]:
        plateau.observe(loss)
        cuts.append(plateau.cuts)
    assert cuts == [0] * 6 + [1] * 7 + [2]


def test_plateau2_cuts_the_rate_of_a_run_and_remembers_across_a_resume(tmp_path):
    stuck = {"model": PLAIN, "step_type": "plateau2", "lr_value": 1e-30, "max_steps": 1}
    train(tmp_path, epoch=4, **stuck)
    train(tmp_path, epoch=7, **stuck)
    assert [row["lr"] / 1e-30 for row in rows(tmp_path)] == pytest.approx([1] * 6 + [0.2])


def test_the_optimiser_gets_each_steps_rate(tmp_path):
    # A parameter without a gradient only decays, by the product of (1 - rate x decay).
    values = {"step_type": "cos", "warmup_epochs": 1, "lr_value": 0.05, "epoch": 3}
    train(tmp_path, model="tests.support.networks:partly_unused", momentum=0, weight_decay=1, **values)
    expected = math.prod(1 - rate for rate in rates(steps=6, **values))
    torch.testing.assert_close(load(tmp_path)["model"]["spare"], torch.full((3,), expected))


def test_progressive_resizing_ends_at_the_full_size():
    def sizes(epochs):
        return [size_at(Settings(epoch=epochs, start_size=128), 224, epoch) for epoch in range(epochs)]

    assert sizes(8) == [128, 128, 160, 160, 192, 192, 224, 224]
    assert (sizes(2), sizes(1)) == ([128, 224], [224])
