import re
import shlex

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tuner.common.errors import UserError
from tuner.programs.kinds import program_of
from tuner.space import grid, names
from tuner.space.spelling import round_sampled, spell
from tuner.space.sweep import Sweep
from tuner.train.settings import DEFAULTS, SETTINGS

CLASSIC = "0.0625_0.25_2_0.9_2000000_10_64_4e-05_0_False_fixedStep"
CLASSIC_VALUES = {
    "lr_value": 0.0625,
    "lr_gamma": 0.25,
    "lr_gamma_freq": 2,
    "init_decay": 0.9,
    "track_size": 2000000,
    "epoch": 10,
    "batch_size": 64,
    "weight_decay": 4e-05,
    "momentum": 0,
    "drop_back": False,
    "step_type": "fixedStep",
}
OWN = Sweep("mine", command=["true"])
HOSTILE = [
    *(
        "a b",
        "it's",
        '"q"',
        "$(id)",
        "`id`",
        "100%",
        "%41",
        "#1",
        "a@b",
        "é",
        "日本",
        "../up",
        ".",
        "..",
        "-rf",
    ),
    *("a+b=c", "a,b", "a\nb", "\x1b[31m", "", "=", "1", "1e3", "True", "None", "[1]", "{x}", "a_b", "~"),
]

quick = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
TEXT = st.sampled_from(HOSTILE) | st.text(max_size=6)
SCALAR = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT
VALUE = SCALAR | st.recursive(SCALAR, lambda of: st.lists(of) | st.dictionaries(TEXT, of), max_leaves=3)


def is_safe(name):
    return shlex.quote(name) == name and not re.search(r"^[.-]|[/:]|\.$", name) and len(name.encode()) <= 255


def decoded(config):
    """Its values, unless it was cut."""
    assert is_safe(config) and "@" not in config
    return None if "+cut-" in config else names.decode(config)


@settings(quick, max_examples=200)
@given(st.dictionaries(TEXT.filter(bool), VALUE, max_size=3))
def test_an_own_programs_string_round_trips(params):
    run, config = program_of(OWN).trial_name(params)
    if (back := decoded(config)) is not None:
        assert back == params
        assert program_of(OWN).trial_name(back) == (run, config)
        assert [type(back[key]) is bool for key in params] == [type(v) is bool for v in params.values()]


def values_of(setting):
    kinds = {bool: st.booleans(), int: st.integers(0, 10**9), float: st.floats(0, 1e30), str: TEXT}
    one = st.sampled_from(setting.choices) if setting.choices else kinds[setting.kind]
    return st.tuples(st.just(setting.name), st.lists(one, max_size=3) if setting.is_list else one)


NAMED = [item for item in SETTINGS.values() if item.affects_results and item.name not in ("model", "dataset")]


@settings(quick, max_examples=200)
@given(st.lists(st.one_of(*map(values_of, NAMED)), max_size=6))
def test_the_trainers_string_round_trips(changes):
    params = DEFAULTS | dict(changes)
    if (back := decoded(program_of(Sweep("a")).trial_name(params)[1])) is not None:
        assert DEFAULTS | back == params


@pytest.mark.parametrize("text", HOSTILE)
def test_any_text_is_a_safe_name(text):
    run, config = program_of(Sweep(text, command=["true"])).trial_name({"note": text})
    job = names.job_name(run, config, text)
    assert all(map(is_safe, (run, config, job))) and job.count("@") == 2
    assert names.decode(job) == {"note": text}


def test_the_classic_string(file):
    assert file.configs(CLASSIC_VALUES | {"drop_back": "False", "momentum": 0.0}) == [CLASSIC]
    assert names.decode(CLASSIC) == names.decode(f"ImageNet_mobileNetv2@{CLASSIC}@tuning") == CLASSIC_VALUES
    extra = {"q_inits": 0.01, "q_steps": 1e-06, "q_sfs": False}
    assert names.decode(CLASSIC + "_0.01_1e-06_False") == CLASSIC_VALUES | extra


def test_other_settings_follow_sorted_unless_default_or_without_effect(file):
    body = {"seed": 2, "label_smoothing": 0.1, "nesterov": False, "workers": 3, "data": "/x"}
    sweep = file.load(CLASSIC_VALUES | body | {"resources": {"gpus": 4}})
    assert program_of(sweep).trial_name(sweep.fixed) == (
        "ImageNet_resnet18",
        CLASSIC + "+label_smoothing=0.1+seed=2",
    )
    kept = program_of(sweep).identity(sweep.fixed)
    assert kept["nesterov"] is False and not {"workers", "data"} & kept.keys()


def test_the_model_is_in_the_string_only_when_it_is_searched(file):
    sweep = file.load(CLASSIC_VALUES | {"model": ["resnet20", "vgg11"]})
    assert [program_of(sweep).trial_name(point) for point in grid.points(sweep)] == [
        ("CIFAR10_resnet20", CLASSIC + "+model=resnet20"),
        ("ImageNet_vgg11", CLASSIC + "+model=vgg11"),
    ]
    sweep = file.load(CLASSIC_VALUES | {"model": "nets:make", "dataset": "My birds"})
    assert program_of(sweep).trial_name(sweep.fixed) == ("My%20birds_nets%3Amake", CLASSIC)


def test_spellings_are_for_ever():
    values = [0.00004, 0.0, -0.0, 1.0, 1e16, 1e30, True, None, [30, 60.0], "a b", {"b": 1.0, "a": [[2]]}]
    assert " | ".join(map(spell, values)) == (
        '4e-05 | 0 | 0 | 1 | 10000000000000000 | 1e30 | True | None | 30,60 | a b | {"a":[[2]],"b":1}'
    )
    params = {"one": [3], "none": [], "version": "3.10", "who": "Zoé K"}
    assert program_of(OWN).trial_name(params)[1] == "none=,+one=3,+version==3.10+who=Zo%C3%A9%20K"
    assert program_of(OWN).trial_name({}) == ("mine", "default")


def test_sampled_values_are_short_and_a_momentum_never_becomes_one():
    sampled = [0.0123456, 123456.0, 0.91372, 0.9999371]
    assert list(map(round_sampled, sampled)) == [0.0123, 123000, 0.914, 0.999937]


def test_values_that_differ_only_by_case_get_folders_that_differ_everywhere(file):
    values = ["adam", "Adam", "ADAM", "SGD", True, "true"]
    configs = file.configs({"command": ["x"], "opt": values})
    assert len({config.lower() for config in configs}) == len(values)
    assert [names.decode(config)["opt"] for config in configs] == values
    assert "opt=SGD" in configs


def test_long_names_are_cut_and_stay_distinct():
    sweep = Sweep("é" * 200, command=["true"])
    jobs = set()
    for length in (100, 245, 400):
        for ending in "ab":
            run, config = program_of(sweep).trial_name({"note": "x" * length + ending})
            jobs.add(names.job_name(run, config, "ö" * 120))
            assert is_safe(config) and is_safe(f"{run}_4294967295_4000000.stderror")
    assert len(jobs) == 6 and all(map(is_safe, jobs))
    with pytest.raises(UserError, match="cut to fit"):
        names.decode(config)


@pytest.mark.parametrize(
    "text", ["", "hello", "0.1_0.9", CLASSIC + "_1", CLASSIC.replace("64", "x"), "a=1+b", "a=1+a=2", "a=%5B"]
)
def test_what_is_no_config_string(text):
    with pytest.raises(UserError, match="not a config string"):
        names.decode(text)
