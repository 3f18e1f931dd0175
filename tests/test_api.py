"""Mistakes in the arguments of the Python API."""

import numpy as np
import pytest

import tuner
from tuner.api import _override


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda: tuner.submit(5), "entry: expected an entry's name, .* got 5"),
        (lambda: tuner.submit("a", out=5), "out: expected a path"),
        (lambda: tuner.submit("a", params=None), "params: expected a path"),
        (lambda: tuner.submit("a", cluster=["fir"]), "cluster: expected text"),
        (lambda: tuner.submit("a", overrides=["seed=1"]), "overrides: expected a dict"),
        (lambda: tuner.submit("a", overrides={1: 2}), "keys that are text"),
        (lambda: tuner.submit("a", overrides={"lr": object()}), "lr cannot be"),
        (lambda: tuner.submit("a", overrides={"lr": float("nan")}), "lr cannot be nan"),
        (lambda: tuner.wait(None), "out: expected a path"),
        (lambda: tuner.trials(["a", "b"]), "separate arguments"),
        (lambda: tuner.trials("a", where={"lr": 1}), "where: expected text"),
        (lambda: tuner.curves("a", where=[1]), "where: expected text"),
        (lambda: tuner.trials("a", metric=1), "metric: expected text"),
    ],
)
def test_a_wrong_type_is_the_users_mistake(call, says):
    with pytest.raises(tuner.UserError, match=says):
        call()


@pytest.mark.parametrize(
    ("key", "given", "value"),
    [
        ("lr", np.array([0.1, 0.2]), [0.1, 0.2]),
        ("seed", range(2), [0, 1]),
        ("lr", "0.1", 0.1),
        ("note", "a, b", ["a, b"]),
        ("a=b", 1, 1),
        ("env.DEBUG", True, "true"),
    ],
)
def test_overrides_arrive_as_values(key, given, value):
    assert _override(key, given) == (key, value)
