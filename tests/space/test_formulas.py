"""Keys that are worked out from others, and what `search.scales` accepts."""

import pytest

from tuner.search.next_entry import as_entry
from tuner.space.conditions import formula
from tuner.space.stages import later_stages, own_part, own_resources, stage_names

OWN = {"command": ["train"]}
RATE = {"low": 1e-4, "high": 0.1, "log": True}
WIDTHS = [{"set": {"width": 64}}, {"set": {"width": 128}}, {"set": {"width": 512}}]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("lr / 10", 0.03),
        ("lr + 0.6", 0.9),
        ("tokens // (batch * 1024)", 15258),
        ("round(batch / 5)", 13),
        ("round(lr / 7, 2)", 0.04),
        ("min(batch, 32, 48) + max(1, lr)", 33),
        ("sqrt(batch)", 8),
        ("log(batch, 2)", 6),
        ("batch > 32 and name == 'sgd'", True),
        ("[batch // 2, 3 * batch / 4]", [32, 48]),
        ("name", "sgd"),
        ("min * 2", 10),
    ],
)
def test_a_formula_gives_the_value_that_one_would_type(text, value):
    found = formula(text).value({"lr": 0.3, "tokens": 1e9, "batch": 64, "name": "sgd", "min": 5})
    assert repr(found) == repr(value)


def test_formulas_use_each_other_in_any_order(file):
    body = OWN | {
        "a": {"formula": "b + c"},
        "b": {"formula": "c * x"},
        "c": {"formula": "x + 1"},
        "x": [1, 2],
    }
    assert file.values(("x", "c", "b", "a"), body) == [(1, 2, 2, 4), (2, 3, 6, 9)]
    assert file.values("a", body, "c=10") == [20, 30]
    assert file.values("a", body, "a.formula=max(x, 1.5)") == [1.5, 2]


def test_the_trainers_settings_take_formulas_and_conditions_see_them(file):
    body = {
        "batch_size": [128, 256, 512],
        "lr_value": {"formula": "0.1 * batch_size / 256"},
        "milestones": {"formula": "[epoch // 2, epoch * 3 // 4]"},
        "search": {"where": ["lr_value < 0.15"]},
    }
    assert file.values(("lr_value", "milestones"), body) == [(0.05, [50, 75]), (0.1, [50, 75])]


@pytest.mark.parametrize(
    ("key", "text", "said"),
    [
        ("lr_value", "momentum / 2", "cycle: "),
        ("lr_value", "batch_sise / 256", "did you mean batch_size"),
        ("epoch", "1000 / batch_size", "takes whole numbers; use // or round()"),
        ("lr_value", "0 - batch_size", "above 0"),
        ("lr_value", "optimizer * 2", "is no number"),
        ("lr_value", "optimizer", "gives"),
        ("lr_value", "1 / (batch_size - 64)", "with batch_size=64, cannot work out"),
        ("lr_value", "sqrt(0 - batch_size)", "no real number"),
        ("lr_value", "9 ** 9 ** 9", "too large"),
        ("lr_value", "sqrt(1, 2)", "sqrt takes 1 number"),
        ("lr_value", "open('made', 'w')", "has more than a formula may"),
        ("lr_value", "'a'.join", "has more than a formula may"),
        ("lr_value", 0.1, "a formula is text"),
    ],
)
def test_a_wrong_formula_is_refused_with_its_line(file, key, text, said):
    body = {"batch_size": [64, 128], key: {"formula": text}}
    body |= {"momentum": {"formula": "lr_value"}} if "cycle" in said else {}
    message = file.refusal(body)
    assert said in message
    assert f'"{key}"' in file.blamed_line(message) or "cycle" in said


@pytest.mark.parametrize("within", [[{"formula": "x"}, 0], {"name": "a", "b": {"formula": "x"}}])
def test_a_formula_within_a_list_or_an_object_is_refused_and_never_passed_as_text(file, within):
    assert "a formula cannot stand here" in file.refusal(OWN | {"x": [1, 2], "y": within})


def test_a_formula_is_checked_at_every_scale(file):
    body = OWN | {"lr": RATE, "gap": {"formula": "1 / (512 - width)"}, "search": {"scales": WIDTHS}}
    assert "with width=512, cannot work out" in file.refusal(body)


def test_each_scale_is_a_stage_with_its_own_values_resources_and_trials(file):
    scales = [
        {"set": {"width": 64}, "resources": {"time": "1h"}},
        {"set": {"width": 128, "depth": 4}},
        {"set": {"width": 512}, "resources": {"gpus": 8}, "trials": 2},
    ]
    search = {"scales": scales, "trials": 18}
    first = file.load(OWN | {"lr": RATE, "depth": 2, "search": search, "resources": {"gpus": 1}}, name="a")
    stages = [first, *later_stages(first)]
    assert [each.name for each in stages] == stage_names(stages[1]) == ["a", "a_scale2", "a_scale3"]
    assert [(each.fixed["width"], each.fixed["depth"]) for each in stages] == [(64, 2), (128, 4), (512, 2)]
    assert [(each.gpus, each.time) for each in map(own_resources, stages)] == [
        (1, 3600),
        (1, None),
        (8, None),
    ]
    assert [own_part(each).search.trials for each in stages] == [10, 6, 2]


@pytest.mark.parametrize(
    ("key", "values", "said"), [("data", "ab", "the same data"), ("workers", (1, 2), "change no result")]
)
def test_the_trainers_scales_must_differ_in_what_names_a_trial(file, key, values, said):
    scales = [{"set": {key: value}} for value in values]
    assert said in file.refusal({"lr_value": RATE, "search": {"scales": scales}})


def test_an_entry_that_is_written_back_has_the_same_scales_and_formulas(file):
    body = OWN | {"lr": RATE, "low": {"formula": "lr / width"}, "search": {"scales": WIDTHS, "trials": 9}}
    sweep = file.load(body)
    assert file.load(as_entry(sweep)) == sweep


@pytest.mark.parametrize(
    ("search", "others", "said"),
    [
        ({"scales": WIDTHS[:1]}, {}, "2 to 12 scales"),
        ({"scales": [64, 128]}, {}, "a scale is an object"),
        ({"scales": [*WIDTHS, WIDTHS[0]]}, {}, "same values as an earlier scale"),
        ({"scales": [*WIDTHS, {"set": {"width": 9, "depth": 2}}]}, {}, "gives no value for depth"),
        ({"scales": [*WIDTHS, {"set": {"width": [1, 2]}}]}, {}, "takes one value"),
        ({"scales": [*WIDTHS, {"set": {"width": 9}, "resources": {"gpu": 1}}]}, {}, "did you mean gpus"),
        ({"scales": WIDTHS}, {"width": [1, 2]}, "since search.scales sets it"),
        ({"scales": WIDTHS}, {"lr": 0.1}, "no key is searched"),
        ({"scales": WIDTHS, "trials": 2}, {}, "counts the trials of all 3 scales"),
        ({"scales": WIDTHS, "then": {"set": {"width": 9}}}, {}, "cannot go with search.scales"),
        ({"scales": WIDTHS, "where": ["width < 500"]}, {}, "width < 500"),
    ],
)
def test_scales_that_cannot_work_are_refused(file, search, others, said):
    assert said in file.refusal(OWN | {"lr": RATE, "search": search} | others)
