"""Values must arrive as they were written. Each library is the judge of its own style."""

import argparse
import json
import tomllib

import click
import pytest
import yaml
from hydra import compose, initialize_config_dir
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonargparse import ArgumentParser
from omegaconf import OmegaConf

from tuner.common.errors import UserError
from tuner.programs.command.config import read_config
from tuner.programs.command.styles import STYLES

NUMBERS = [1, -3, 1.0, -0.5, 1e-05, -1e-05, 1e22, 123456789012]
TEXTS = ["adam", "two words", "it's", 'a "b"', "a,b", "a=b", "-x", "é", "3.10", "null", "true", "1e3", "[1]"]
TEXTS += ["a\\", "a\\'b", "${x}", "\\${x}", "a: b", "#c", " padded ", ""]


def same(got, wanted):
    return json.dumps(got) == json.dumps(wanted)


@pytest.mark.parametrize(
    "value", [*NUMBERS, *TEXTS, [64, 128], [-1e-05, 2.0], ["a b", "c"], [], True, False, None]
)
def test_flags_reach_argparse_and_click(value):
    words = STYLES["flags"].appended("my_key", value)
    kind = type(value[0]) if isinstance(value, list) and value else type(value)
    parser = argparse.ArgumentParser()
    if isinstance(value, bool):
        parser.add_argument("--my_key", action="store_true")
        option = click.Option(["--my_key"], is_flag=True)
    else:
        kind = kind if kind in (int, float) else str
        parser.add_argument("--my_key", type=kind, nargs="*" if isinstance(value, list) else None)
        option = click.Option(["--my_key"], type=kind, nargs=2 if isinstance(value, list) else 1)
    assert same(parser.parse_args(words).my_key, value)
    if value != []:
        assert same(click.Command("c", params=[option]).make_context("c", words).params["my_key"], value)


def test_a_list_item_that_looks_like_a_flag_is_refused(file):
    entry = {"command": ["python", "t.py"], "names": [["a", "-b"]], "program": {"args": "flags"}}
    assert "taken for a flag" in file.refusal(entry, name="mine")


@pytest.mark.parametrize("value", [*NUMBERS, *TEXTS, [64, 128], [[1], [2]], {"a": 1}, True, False, None])
def test_values_reach_lightnings_parser(value):
    kinds = {list: list, dict: dict[str, int], type(None): float | None}
    parser = ArgumentParser(exit_on_error=False)
    parser.add_argument(
        "--model.key", type=kinds.get(type(value), type(value)), default=None if value is not None else 5.0
    )
    assert same(parser.parse_args(STYLES["lightning"].appended("model.key", value)).model.key, value)


@pytest.fixture(scope="module")
def hydra(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conf")
    (folder / "config.yaml").write_text("model:\n  key: null\n")

    def value_after(overrides):
        return OmegaConf.to_container(compose("config", overrides), resolve=True)["model"]["key"]

    with initialize_config_dir(str(folder), version_base=None):
        yield value_after


@pytest.mark.parametrize(
    "value", [[*NUMBERS, *TEXTS, [64], [], {"a": [None]}, True], None, 1.0, "null", "a\\"]
)
def test_values_reach_hydra(hydra, value):
    assert same(hydra(STYLES["hydra"].appended("model.key", value)), value)
    assert same(hydra([STYLES["hydra"].fill("model.key={x}", {"x": value})]), value)


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(texts=st.lists(st.text("ab\\'\"${}[],=: ", max_size=6), min_size=20, max_size=20))
def test_any_text_reaches_hydra(hydra, texts):
    assert hydra(STYLES["hydra"].appended("model.key", texts)) == texts


def test_a_path_with_equals_signs_reaches_hydra(hydra):
    assert hydra([STYLES["hydra"].fill("model.key={output}/a", {"output": "/r/lr=1,b=2"})]) == "/r/lr=1,b=2/a"


def configured(tmp_path, name, text, **values):
    (tmp_path / name).write_text(text)
    config = read_config(tmp_path / name)
    for key, value in values.items():
        config.put(config.paths()[key], value)
    return config.text()


@pytest.mark.parametrize("value", [*NUMBERS, *TEXTS[:-8], "no", "1:30", [64, "1e3"], {"a": 1.0}, True])
def test_values_reach_config_files(tmp_path, value):
    wanted, change = {"opt": {"lr": value, "kept": 2}}, {"opt.lr": value}
    as_yaml = configured(tmp_path, "c.yaml", "opt:\n  lr: 1  # ours\n  kept: 2\n", **change)
    assert same(yaml.safe_load(as_yaml), wanted)
    assert same(OmegaConf.to_container(OmegaConf.create(as_yaml)), wanted)
    assert same(json.loads(configured(tmp_path, "c.json", '{"opt": {"lr": 1, "kept": 2}}', **change)), wanted)
    assert tomllib.loads(configured(tmp_path, "c.toml", "[opt]\nlr = 1\nkept = 2\n", **change)) == wanted


def test_yaml_keeps_its_tags_and_spellings_and_aliases_mean_what_they_did(tmp_path):
    text = "base: &b {lr: &lr 1, wd: 2}\nhead: {<<: *b}\ncopy: *b\nrate: *lr\n"
    text += "shape: !!python/tuple [1, 2]\neps: 1e-8\n"
    written = configured(tmp_path, "c.yaml", text, **{"base.lr": 5, "head.wd": 6, "copy.wd": 7, "shape.0": 9})
    assert yaml.full_load(written) == {
        "base": {"lr": 5, "wd": 2},
        "head": {"lr": 5, "wd": 6},
        "copy": {"lr": 5, "wd": 7},
        "rate": 5,
        "shape": (9, 2),
        "eps": "1e-8",
    }
    assert "eps: 1e-8" in written


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.yaml", "a: [1", "line 1"),
        ("c.toml", "a =", "mend the file"),
        ("c.ini", "", "must end in"),
        ("c.json", "{", "mend"),
    ],
)
def test_a_broken_config_is_named(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        configured(tmp_path, name, text)
