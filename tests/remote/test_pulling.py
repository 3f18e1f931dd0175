import json
import random
import shutil
from pathlib import Path

import pytest

import tuner
from tests.support.project import Project
from tuner.cluster.observing import observe
from tuner.common.errors import UserError
from tuner.control.clean import plan_cleaning
from tuner.remote.pulling import pull
from tuner.store.sweeps.folder import sweeps_in

COPY = Path("runs/mine")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("finished"))
    project.entry(x=[0.1, 0.5], resources={"gpus": 0, "parallel": 1})
    project.run()
    project.close()
    return project.out


@pytest.fixture
def source(finished, there):
    return shutil.copytree(finished, there / "runs/mine", symlinks=True)


def test_a_copy_ranks_like_the_original_and_holds_no_weights_or_code(session, source):
    pull(session, "mine")
    assert tuner.trials(COPY).equals(tuner.trials(source))
    assert tuner.curves(COPY).equals(tuner.curves(source))
    assert not [*COPY.rglob("checkpoints"), *COPY.rglob("code-1")]
    assert "was copied from cluster" in observe(COPY).notes[0]


def test_only_changes_travel_and_nothing_is_deleted(session, source, tmp_path):
    grown, rewritten = source.glob("*/*.stdout")
    grown.write_text(random.Random(0).randbytes(10**6).hex())
    assert pull(session, "mine").size > 2 * 10**6
    assert (tmp_path / "travelled").stat().st_size > 10**6
    (tmp_path / "travelled").unlink()
    assert pull(session, "mine").files == 0
    grown.write_text(grown.read_text() + "more")
    rewritten.write_text(rewritten.read_text().upper())
    purged = next(source.glob("*/mine/attempt-1/metrics.jsonl"))
    purged.unlink()
    again = pull(session, "mine")
    assert again.files == 2
    assert (tmp_path / "travelled").stat().st_size < 30_000
    for path in (grown, rewritten):
        assert (COPY / path.relative_to(source)).read_text() == path.read_text()
    assert (COPY / purged.relative_to(source)).exists()


@pytest.mark.parametrize(("trial", "x"), [(None, "x=0.5"), ("2", "x=0.1")])
def test_weights_come_on_request(session, source, trial, x):
    (folder,) = pull(session, "mine", weights=True, trial=trial).weights
    assert x in str(folder)
    assert (folder / "state").read_text() == "3"
    assert len(list(COPY.rglob("checkpoints"))) == 1


def test_a_copy_is_only_read(session, source):
    pull(session, "mine")
    Path("models").mkdir()
    Path("models/parameters.json").write_text(json.dumps({"mine": {"command": ["true"]}}))
    for change in (
        lambda: sweeps_in(COPY),
        lambda: plan_cleaning(COPY, keep=0, resumable_too=True),
        lambda: tuner.submit("mine"),
    ):
        with pytest.raises(UserError, match="tune --on cluster"):
            change()


def test_it_never_mixes_with_other_runs_of_the_same_name(session, source):
    shutil.copytree(source, "local", symlinks=True)
    with pytest.raises(UserError, match="is not a pulled copy"):
        pull(session, "mine", Path("local"))
    pull(session, "mine")
    token = next(source.glob("sweeps/mine/version-1/.by-*"))
    token.rename(token.with_name(".by-a-later-submission"))
    with pytest.raises(UserError, match="holds other runs"):
        pull(session, "mine")


def test_a_trial_that_was_deleted_and_is_being_run_again_is_not_mixed_with_its_old_end(session, source):
    pull(session, "mine")
    end = next(source.glob("*/*/attempt-1/end.json"))
    end.rename(end.with_name("claim.json"))
    with pytest.raises(UserError, match="holds other runs"):
        pull(session, "mine")
