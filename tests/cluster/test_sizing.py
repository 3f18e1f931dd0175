"""The range of time, the GPUs and the cluster that a job asks for."""

import pytest

from tuner.cluster.backend import backend_of
from tuner.cluster.profiles.detection import all_profiles, choose_profile
from tuner.cluster.sizing import shortest_job
from tuner.cluster.slurm.commands import clean_environment
from tuner.common.errors import UserError
from tuner.space.sweep import Resources
from tuner.store.records import Timing, TrialRecord

MINUTE, HOUR = 60, 3600


def ask(site="local", **resources):
    profile = choose_profile(site)
    return backend_of(profile).resolve(profile, Resources(**{"time": 12 * HOUR} | resources), None)


def least(*timings, site="local", continues=True, **resources):
    trials = [TrialRecord("run", "config", {}, "mine", timing=each) for each in timings]
    return shortest_job(ask(site, **resources), choose_profile(site).min_time, continues, trials) / MINUTE


def test_the_least_time_is_ten_minutes_until_a_save_has_been_timed():
    assert least() == least(Timing(5, 5)) == 10
    assert least(Timing(5, 5, save=2)) == 2


@pytest.mark.parametrize("seconds", [1, 7, 59, 200, 500])
def test_at_most_a_tenth_of_the_shortest_job_is_the_slowest_trials_overhead(seconds):
    minutes = least(Timing(1, 1, 1), Timing(seconds, 2 * seconds, save=seconds))
    assert 40 * seconds <= minutes * MINUTE <= max(80 * seconds, MINUTE)


def test_short_jobs_are_given_up_where_they_wait_far_longer_than_they_last():
    assert least(Timing(5, wait_ratio=2)) == 10
    assert least(Timing(5), Timing(5, wait_ratio=4)) == 0
    assert least(Timing(5, wait_ratio=4), min_time=600) == 10


def test_a_slow_start_raises_the_least_time_before_any_save():
    assert least(Timing(170)) == 30
    assert least(Timing(2 * HOUR)) == 0


@pytest.mark.parametrize(
    ("continues", "min_time", "expected"),
    [(None, None, 0), (False, None, 0), (None, 1800, 30), (False, 1800, 0), (True, 0, 0), (True, 99999, 0)],
)
def test_only_a_program_that_may_continue_gets_a_range(continues, min_time, expected):
    assert least(continues=continues, min_time=min_time) == expected


def test_the_users_own_options_are_kept_to():
    assert least(sbatch=["--time-min=45"]) == 45
    assert least(grace_time=20 * MINUTE) == 40


def test_each_sites_shortest_job_is_kept_to():
    found = {each.name: least(site=each.name) for each in all_profiles() if each.backend == "slurm"}
    alliance = dict.fromkeys(["beluga", "cedar", "fir", "narval", "nibi", "rorqual"], 60)
    assert found == alliance | {"trillium": 0, "local": 10, "daint": 10, "piz-daint": 10}
    with pytest.raises(UserError, match="a job on fir lasts at least"):
        ask("fir", min_time=10 * MINUTE)


def test_each_type_of_gpu_gets_a_request_that_all_of_them_can_meet():
    first, second = ask("cedar", gpu_type="v100l,p100").choices
    assert (first.gpu_type, second.gpu_type) == ("v100l", "p100")
    assert first.cpus_per_task == second.cpus_per_task == ask("cedar", gpu_type="p100").cpus_per_task
    with pytest.raises(UserError, match="h100"):
        ask("cedar", gpu_type="v100l,h100")


@pytest.mark.parametrize(
    ("resources", "variable"),
    [
        ({"cluster": "far"}, None),
        ({"sbatch": ["--clusters=far"]}, None),
        ({"sbatch": ["-M far"]}, None),
        ({"sbatch": ["--clusters far"]}, None),
        ({}, "SLURM_CLUSTERS"),
        ({}, "SBATCH_CLUSTERS"),
    ],
)
def test_every_way_to_name_a_cluster_is_recorded(resources, variable, monkeypatch):
    if variable:
        monkeypatch.setenv(variable, "far")
    request = ask(**resources)
    assert request.cluster == "far" and request.sbatch == ["--clusters=far"]


def test_a_variable_set_after_submission_does_not_lead_commands_elsewhere(monkeypatch):
    monkeypatch.setenv("SLURM_CLUSTERS", "other")
    assert "SLURM_CLUSTERS" not in clean_environment("")
    assert clean_environment("far")["SLURM_CLUSTERS"] == "far"
    with pytest.raises(UserError, match="one cluster"):
        ask(cluster="near,far")
