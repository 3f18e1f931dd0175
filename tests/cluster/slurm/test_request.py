import re
from dataclasses import replace

import pytest

from tuner.cluster.backend import backend_of
from tuner.cluster.checks import check_out_folder
from tuner.cluster.devices import visible_gpus
from tuner.cluster.profiles.detection import all_profiles, choose_profile
from tuner.cluster.slurm.request import check_account
from tuner.cluster.workstation.backend import Workstation
from tuner.common.errors import UserError
from tuner.space.sweep import Resources

HOUR = 3600


def ask(site, **resources):
    return backend_of(choose_profile(site)).resolve(choose_profile(site), Resources(**resources), None)


def test_an_entry_without_resources_gets_each_sites_smallest_request(only_commands):
    only_commands()
    requests = {
        profile.name: backend_of(profile).resolve(profile, Resources(), None) for profile in all_profiles()
    }
    assert {name: request.gpus for name, request in requests.items() if request.gpus != 1} == {
        "daint": 4,
        "workstation": 0,
    }


@pytest.mark.parametrize("gpus", range(1, 9))
def test_cores_and_memory_follow_the_gpus(gpus):
    request = ask("local", gpus=gpus)
    assert (request.tasks_per_node, request.cpus_per_task, request.memory) == (gpus, 4, gpus * 24 * 1024)
    whole = ask("local", gpus=gpus, launch="per_node")
    assert (whole.tasks_per_node, whole.cpus_per_task) == (1, 4 * gpus)


def test_no_gpus_is_one_process():
    request = ask("narval", gpus=0)
    assert (request.tasks_per_node, request.gpu_type, request.memory) == (1, None, 16 * 1024)


def test_a_mig_slice_gets_its_share():
    request = ask("narval", gpu_type="a100_3g.20gb")
    assert (request.gpus, request.cpus_per_task, request.memory) == (1, 5, 53 * 1024)


@pytest.mark.parametrize(
    ("site", "resources", "nearest"),
    [
        ("trillium", {"gpus": 2}, "--gpus 1"),
        ("trillium", {"gpus": 3}, "--gpus 4"),
        ("trillium", {"gpus": 1, "nodes": 4}, "--gpus 4 --nodes 1"),
        ("trillium", {"time": 48 * HOUR}, "--time 1-00:00:00"),
        ("trillium", {"time": 300}, "--time 00:15:00"),
        ("beluga", {"time": 600}, "--time 01:00:00"),
        ("fir", {"gpus": 8}, "--gpus 4 --nodes 2"),
        ("local", {"gpus": 9}, "--gpus 8"),
        ("daint", {"gpus": 1}, "--gpus 4"),
        ("piz-daint", {"gpus": 4}, "--gpus 1 --nodes 4"),
        ("narval", {"gpus": 2, "gpu_type": "a100_1g.5gb"}, "--gpus 1"),
        ("cedar", {"gpu_type": "p100", "cpus": 32}, "--set resources.cpus=24"),
        ("beluga", {"memory": 500_000}, "--set resources.memory=190464M"),
        ("workstation", {"nodes": 2}, "--nodes 1"),
    ],
)
def test_refusals_name_the_nearest_request(site, resources, nearest):
    with pytest.raises(UserError, match=f"the nearest is {re.escape(nearest)}( \\(|$)"):
        ask(site, **resources)


def test_the_nearest_gpus_can_always_be_had():
    for profile in all_profiles():
        for gpus, nodes in ((gpus, nodes) for gpus in range(10) for nodes in (1, 2, 3)):
            if profile.backend == "slurm":
                try:
                    backend_of(profile).resolve(profile, Resources(gpus=gpus, nodes=nodes), None)
                except UserError as error:
                    offer = re.search(r"--gpus (\d+)(?: --nodes (\d+))?", str(error))
                    nearest = Resources(gpus=int(offer[1]), nodes=int(offer[2] or nodes))
                    assert backend_of(profile).resolve(profile, nearest, None).gpus == nearest.gpus


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        ({"gpu_type": "h100"}, "narval has no h100, only a100"),
        ({"sbatch": ["--array=0-3"]}, "use resources.parallel"),
        ({"sbatch": ["-o x.log"]}, "set by tune itself"),
        ({"sbatch": ["exclusive"]}, "not one option"),
        ({"sbatch": ["--nice=1\necho hello"]}, "not one option"),
        ({"sbatch": ["--nice=1 --exclusive"]}, "several options"),
        ({"grace_time": HOUR, "time": HOUR}, "grace_time"),
    ],
)
def test_other_refusals(resources, message):
    with pytest.raises(UserError, match=message):
        ask("narval", **resources)


def test_further_options_are_taken_as_people_paste_them():
    request = ask("local", sbatch=["#SBATCH --exclude node7", "--mem-per-cpu='2G'", " --exclusive", "-x a"])
    assert request.sbatch == ["--exclude=node7", "--mem-per-cpu=2G", "--exclusive", "-x a"]
    assert request.memory is None  # sbatch refuses --mem beside --mem-per-cpu


def test_an_account_is_needed_only_when_submitting(monkeypatch):
    with pytest.raises(UserError, match="--account"):
        check_account(choose_profile("fir"), ask("fir"))
    monkeypatch.setenv("SBATCH_ACCOUNT", "def-lab")
    assert ask("fir").account == "def-lab"


def test_a_link_out_of_a_read_only_home_is_allowed(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/scratch").symlink_to(tmp_path)
    profile = replace(choose_profile("trillium"), no_output_under=[str(tmp_path / "home")])
    check_out_folder(profile, tmp_path / "home/scratch/runs")
    with pytest.raises(UserError, match="TUNE_RUNS"):
        check_out_folder(profile, tmp_path / "home/runs")


def test_a_workstation_has_a_worker_for_each_group_of_gpus(only_commands, monkeypatch):
    only_commands(nvidia_smi=r"printf '0\n1\n2\n3\n'")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert [ask("workstation", gpus=gpus, parallel=9).parallel for gpus in (None, 2, 3)] == [4, 2, 1]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, 1,-1,2")
    assert visible_gpus() == ["3", "1"]


def test_a_workstation_does_not_pretend_to_have_gpus(only_commands):
    only_commands(nvidia_smi="echo no driver; exit 9")
    profile, request = choose_profile("workstation"), ask("workstation", gpus=2)
    Workstation().check(replace(profile, fake_gpus=True), request)
    with pytest.raises(UserError, match="has 0 GPUs, not 2; the nearest is --gpus 0"):
        Workstation().check(profile, request)
