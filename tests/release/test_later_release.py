"""A release with more fields, methods and settings than the one that froze a sweep."""

import json
import shutil
from dataclasses import fields

import pytest

from tests.release.user import ROOT, Tune
from tuner.store.records import Owner
from tuner.store.sweeps.submissions import Submission
from tuner.store.trials.trial import TrialSpec

ADDED = {
    "space/sweep.py": ("    reduction:", "    patience: Count = 5\n"),
    "store/profile.py": ("    max_array:", "    max_steps: Count = 9\n"),
    "train/settings.py": ("    mixup:", '    blur: float = _regular(0.0, "New.", at_least=0)\n'),
}


@pytest.fixture(scope="module")
def later_code(tmp_path_factory):
    root = tmp_path_factory.mktemp("later")
    for folder in ("tuner", "templates", "models"):
        shutil.copytree(ROOT / folder, root / folder)
    for name, (before, line) in ADDED.items():
        file = root / "tuner" / name
        assert file.read_text().count(before) == 1
        file.write_text(file.read_text().replace(before, line + before))
    return root


@pytest.fixture
def later(later_code, project):
    return Tune(later_code, project)


def stored(project):
    return sorted(project.sweep.glob("*/*.json"))


@pytest.mark.parametrize("first", ["released", "today"])
def test_a_new_field_goes_unnoticed_until_it_is_set_and_is_then_refused_by_name(
    first, request, project, later
):
    project.entry(x=[0.1, 0.5])
    request.getfixturevalue(first)("submit", "mine", "--cluster", "workstation", "--wait")
    later("confirm", "mine", "--top", 1, "--seeds", 2, "--wait")
    assert later.json("best", "mine")[0]["seeds"] == 2

    before = stored(project)
    refusal = later("submit", "mine", "--set", "search.patience=2", "--set", "x=0.7", code=2)
    assert "search.patience" in refusal and "--new-code" in refusal
    assert stored(project) == before
    later("submit", "mine", "--set", "search.patience=2", "--set", "x=0.7", "--new-code", "--wait")
    assert 0.7 in [start["params"]["x"] for start in project.starts()]
    # The first release's workers read every sweep of their folder.
    assert request.getfixturevalue("released").json("status", "mine")


def test_a_frozen_trainer_is_not_given_a_new_setting(project, released, later):
    entry = {"smallnet_a": {"epoch": 1, "max_steps": 1, "data": "digits", "resources": {"gpus": 0}}}
    (project.root / "models/parameters.json").write_text(json.dumps(entry))
    submit = ("submit", "smallnet_a", "--out", "mine", "--cluster", "workstation")
    released(*submit)
    assert "trainer.blur" in later(*submit, "--set", "blur=0.5", code=2)
    later(*submit, "--set", "seed=1", "--wait")
    assert [row["state"] for row in later.json("status", "mine")] == ["completed"] * 2


def test_the_records_that_the_first_release_reads_strictly_have_no_new_field():
    """Its workers die of an unknown key in any of these. Put what is new into a file of its own."""
    assert [len(fields(record)) for record in (TrialSpec, Owner, Submission)] == [5, 6, 9]
