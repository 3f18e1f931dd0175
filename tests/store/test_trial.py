import errno

import pytest

from tuner.common.errors import UserError
from tuner.common.files import read_json
from tuner.common.state import Outcome, Reason
from tuner.metrics.records import summarise
from tuner.space.sweep import SearchSpec, Sweep
from tuner.store.paths import check_run_folder, resolve_out
from tuner.store.records import AttemptRecord, Ending, Owner, Usage
from tuner.store.trials.causes import stalled
from tuner.store.trials.trial import Trial, TrialSpec, read_trial

SPEC = TrialSpec("run", "x=1", {"x": 1})


@pytest.fixture
def trial(tmp_path):
    return Trial(tmp_path / SPEC.id)


def claim(trial, number):
    return trial.claim(SPEC, number, Owner("slurm", f"{number}_0", 0, "", "", ""), "sweep", 1)


def first_attempt(trial):
    attempt = claim(trial, 1)
    trial.hand_over(attempt)
    attempt.metrics_file.write_text('{"epoch": 1, "v": 1}\n')
    (attempt.checkpoints / "state").write_text("good")
    return attempt


def test_a_stale_writer_cannot_reach_its_successors_checkpoint_or_curve(trial, tmp_path):
    stale = first_attempt(trial)
    (stale.checkpoints / "latest").symlink_to(stale.checkpoints / "state")
    with (stale.checkpoints / "state").open("w+") as still_open:
        still_open.write("good")
        still_open.flush()
        trial.hand_over(claim(trial, 2))
        still_open.write(" no more")
    with stale.metrics_file.open("a") as file:
        file.write('{"epoch": 2, "v": -1}\n')
    stale.end(Ending(Outcome.COMPLETED), Usage(), summarise([], "val_top1", 0))

    assert [path.read_text() for path in trial.checkpoint_folder().iterdir()] == ["good", "good"]
    assert not stale.checkpoints.exists()
    record = read_trial(tmp_path, SPEC, Sweep("sweep", search=SearchSpec(metric="v")))
    assert (record.state, record.curve) == ("running", [(1, 1.0)])


def test_a_superseded_attempt_deletes_nothing_that_its_successor_may_be_copying(trial):
    source = first_attempt(trial)
    stale = claim(trial, 2)
    claim(trial, 3)
    trial.hand_over(stale)
    assert (source.checkpoints / "state").read_text() == "good"


def test_an_attempt_is_claimed_once(trial):
    assert claim(trial, 1)
    assert claim(trial, 1) is None


def test_a_bare_name_lies_under_the_output_root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert resolve_out("a") == tmp_path / "runs" / "a"
    assert resolve_out("./a/") == tmp_path / "a"
    monkeypatch.setenv("TUNE_RUNS", "/scratch/me")
    assert str(resolve_out("a")) == "/scratch/me/a"


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "format.json").write_text('{"format": 3}')
    with pytest.raises(UserError, match="format 3 is newer"):
        check_run_folder(tmp_path)


def test_a_trial_that_starts_afresh_after_cleaning_is_not_stalled():
    def attempt(position, **more):
        owner, reason = Owner("", "", 0, "", "", ""), Reason.TIME_LIMIT
        return AttemptRecord(
            1, owner, 1, 0, 0, 0, Outcome.INTERRUPTED, position=position, reason=reason, **more
        )

    again = [attempt(position) for position in (10, 20, 30)]
    assert stalled([attempt(50), *again])
    assert not stalled([attempt(50, clean_slate=True), *again])


def test_a_stale_file_handle_is_read_again(tmp_path, monkeypatch):
    (tmp_path / "beat.json").write_text("7")
    real_open = open
    answers = [OSError(errno.ESTALE, "Stale file handle")]

    def flaky(*arguments, **options):
        if answers:
            raise answers.pop()
        return real_open(*arguments, **options)

    monkeypatch.setattr("builtins.open", flaky)
    assert read_json(tmp_path / "beat.json") == 7
