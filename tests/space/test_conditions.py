import pytest

from tuner.common.errors import UserError
from tuner.search.next_entry import as_entry
from tuner.space import grid
from tuner.space.conditions import condition
from tuner.space.entries.cases import with_objects_whole
from tuner.space.sweep import Range

VALUES = {
    "a": 6,
    "b": 0,
    "kind": "sgd",
    "model.lr": 0.1,
    "val/acc": 0.9,
    "lambda": 2,
    "on": True,
    "none": None,
}
OWN = {"command": ["python", "t.py"]}


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("a / 2 + 1 == 4", True),
        ("2 < a <= 5", False),
        ("a % 4 == 2 and a // 4 == 1 and 2 ** a == 64", True),
        ("kind in ['sgd', \"adam\"] and not a in (1, 2)", True),
        ("kind not in ['sgd']", False),
        ("kind != 'and' and -a < 1e-3", True),
        ("model.lr + 0.2 <= 0.3", True),
        ("`val/acc` > 0.5 and lambda == 2", True),
        ("on == true and `none` == null and on", True),
        ("a / b > 1", False),
        ("9 ** 9 ** 9 ** 9 > 1", False),
        ("absent > 1", None),
        ("absent > 1 or a == 6", True),
        ("absent > 1 and a == 5", False),
        ("b == 0 or a / b > 1", True),
    ],
)
def test_a_condition(text, holds):
    assert condition(text).holds(VALUES) is holds


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "a[0] == 1",
        "'a'.x == 1",
        "[a for a in b]",
        "f'{a}' == 1",
        "a if b else 1",
        "(" * 250,
        "a;b",
        "\0",
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(UserError):
        condition(text)


def test_a_margin_tells_the_nearer_miss():
    near, far, met = (
        condition("speed >= 100 and size < 5").margin({"speed": speed, "size": 1}) for speed in (90, 50, 100)
    )
    assert far < near < 0 < met


def test_cases_hold_ranges_and_cases_and_the_entrys_value_fills_their_gaps(file):
    inner = [{"nesterov": True}, {"nesterov": False, "lr": {"low": 2, "high": 3}}]
    cases = [{"opt": "sgd", "cases": inner}, {"opt": "adam", "beta": {"low": 0.8, "high": 0.9}}]
    sweep = file.load(OWN | {"lr": {"low": 0, "high": 1}, "cases": cases})
    assert sweep.search.method == "auto"
    assert list(zip(sweep.cases, sweep.case_ranges, strict=True)) == [
        ({"opt": "sgd", "nesterov": True}, {"lr": Range(0, 1)}),
        ({"opt": "sgd", "nesterov": False}, {"lr": Range(2, 3)}),
        ({"opt": "adam"}, {"beta": Range(0.8, 0.9), "lr": Range(0, 1)}),
    ]
    assert file.load(as_entry(sweep)) == sweep


def test_a_grid_lists_the_steps_within_cases_and_leaves_out_what_is_ruled_out(file):
    cases = [{"opt": "a", "n": {"low": 1, "high": 3, "step": 1}}, {"opt": "b"}]
    entry = OWN | {"m": [1, 2], "cases": cases, "search": {"method": "grid", "where": ["n * m <= 2"]}}
    assert file.configs(entry) == [
        "m=1+n=1+opt=a",
        "m=2+n=1+opt=a",
        "m=1+n=2+opt=a",
        "m=1+opt=b",
        "m=2+opt=b",
    ]


def test_a_range_within_an_object_is_searched_and_the_program_gets_the_object_whole(file):
    layer = [{"kind": "none"}, {"kind": "conv", "size": {"width": {"low": 1, "high": 3, "step": 2}}}]
    sweep = file.load(OWN | {"layer": layer, "search": {"method": "grid"}})
    assert [with_objects_whole(point, sweep.nested) for point in grid.points(sweep)] == [
        {"layer": {"kind": "none"}},
        {"layer": {"kind": "conv", "size": {"width": 1}}},
        {"layer": {"kind": "conv", "size": {"width": 3}}},
    ]
    sweep = file.load(OWN | {"optim": {"name": "sgd", "lr": {"low": 0.1, "high": 1}}})
    assert sweep.ranges == {"optim.lr": Range(0.1, 1)} and file.load(as_entry(sweep)) == sweep


def test_values_that_conflict_are_accepted_where_a_condition_rules_them_out(file):
    entry = {"step_type": ["cos", "specified"], "seed": [1, 2]}
    assert "rates" in file.refusal(entry)
    assert file.load(entry | {"search": {"where": ["step_type != 'specified'"]}})


def test_a_key_of_the_users_may_still_be_called_notify(file):
    assert file.values("notify", OWN | {"notify": [True, False]}) == [True, False]


def test_a_huge_file_is_refused_before_it_is_parsed(file):
    assert "larger than 2 MB" in file.refusal(OWN | {"x": list(range(400_000))})
