import pytest

from tuner.space.sweep import Confirm, Range

COUNTED = {
    "lr_value": [0.7, 0.6, 0.5, 0.4, 0.3],
    "num_lr_samples": 2,
    "lr_gamma": [0.9, 0.92, 0.95],
    "num_lr_gamma_samples": 1,
}


@pytest.mark.parametrize(
    ("text", "rates"),
    {
        "0.1": [0.1],
        "0.1,0.2,1e-3": [0.1, 0.2, 0.001],
        "[0.1,0.2,1e-3]": [0.1, 0.2, 0.001],
        ' "0.1", "0.2" ': [0.1, 0.2],
    }.items(),
)
def test_every_value_that_is_set_is_kept_whatever_the_count(file, text, rates):
    assert file.values("lr_value", COUNTED, f"lr_value={text}") == rates


def test_a_count_that_is_set_too_applies(file):
    assert len(file.values("lr_value", COUNTED, "lr_value=1,2,3,4", "num_lr_samples=3")) == 3
    assert len(file.values("lr_value", COUNTED, "num_lr_samples=null")) == 5


def test_setting_the_gammas_does_not_change_which_rates_are_kept(file):
    assert file.values("lr_value", COUNTED, "lr_gamma=0.5") == file.values("lr_value", COUNTED)


@pytest.mark.parametrize(
    ("override", "values"),
    {
        "step_type=cos,linear": ["cos", "linear"],
        "step_type=[cos, linear]": ["cos", "linear"],
        "crop=none": ["none"],
        "nesterov=True": [True],
        "milestones=3,6": [[3, 6]],
        "milestones=[[3,6],[4]]": [[3, 6], [4]],
        "data=/my data/a,b#1=[x]": ["/my data/a,b#1=[x]"],
    }.items(),
)
def test_values_as_a_shell_delivers_them(file, override, values):
    assert file.values(override.partition("=")[0], {}, override) == values


@pytest.mark.parametrize("text", ["a b", "$(id)", "it's", "1#2", "5 // 2", "http://x/#y", "007", "é=1", ""])
def test_text_stays_text(file, text):
    assert file.values("note", {"command": ["x"], "note": 1}, f"note={text}") == [text]


def test_quotes_protect_a_comma(file):
    assert file.values("note", {"command": ["x"]}, 'note="a,b"') == ["a,b"]


def test_dots_reach_into_sections_and_ranges(file):
    sweep = file.load(
        {"lr_value": {"low": 0.1, "high": 1, "log": True}, "search": {"confirm": {"seeds": 5}, "seed": 4}},
        *("lr_value.low=0.01", "search.trials=8", "search.trials=9", "search.confirm.top=2"),
        *("resources.time=1:00:00", "resources.partition=a,b", "resources.sbatch=--exclude=a,b"),
        *("env.X=1.10,2", "binds=/a,/b", "momentum={low: 0, high: 0.5}"),
    )
    assert sweep.ranges == {"lr_value": Range(0.01, 1, log=True), "momentum": Range(0, 0.5)}
    assert (sweep.search.trials, sweep.search.seed, sweep.search.confirm) == (9, 4, Confirm(2, 5))
    asked = sweep.resources
    assert (asked.time, asked.partition, asked.sbatch) == (3600, "a,b", ["--exclude=a,b"])
    assert (sweep.env, sweep.binds) == ({"X": "1.10,2"}, ["/a", "/b"])


def test_an_own_programs_new_key_gets_a_note(file):
    assert file.configs({"command": ["x"], "net.depth": 1}, "net.depth=2") == ["net.depth=2"]
    assert not file.notes
    file.load({"command": ["x"], "depth": 1}, "dpeth=2")
    assert "did you mean depth?" in file.notes


@pytest.mark.parametrize(
    ("override", "says"),
    {
        "lr_value": "KEY=VALUE",
        "lr_value=": "must be a number",
        "lr_value=[0.1,": "add the missing ]",
        "lr-value=1": "did you mean lr_value?",
        "trials=3": "--set search.trials=",
        "extends=x": "in the file",
    }.items(),
)
def test_a_mistake_on_the_command_line(file, override, says):
    message = file.refusal({}, override)
    assert message.startswith("command line: ") and says in message
