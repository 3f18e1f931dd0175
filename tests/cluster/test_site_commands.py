import json
import os
import subprocess
import sys
from datetime import datetime

import pytest

from tests.support.cli import tune, tune_json
from tests.support.slurm import Node, require, wait_until
from tuner.cluster.profiles.detection import choose_profile
from tuner.cluster.profiles.user_settings import load_settings
from tuner.cluster.scripts import render_script
from tuner.cluster.slurm.queue import explain_reason, my_jobs, spell_start
from tuner.cluster.slurm.request import resolve
from tuner.cluster.slurm.survey import Membership, draft_profile, parse_sinfo
from tuner.space.sweep import Resources

LONG_NAME = "ImageNet_resnet50@" + "0.1_" * 40 + "[bold]|x@demo"


def test_init_starts_a_project_and_never_replaces_a_file(project, only_commands):
    only_commands()
    tune("init", "new project")
    parameters = project / "new project/models/parameters.json"
    assert len(tune("expand", "mobilenetv2_baseline_init", cwd=project / "new project").stdout.split()) == 6
    parameters.write_text("{}")
    assert "Kept models/parameters.json" in tune("init", "new project").stdout
    assert parameters.read_text() == "{}"


def test_init_saves_and_removes_settings(project, only_commands):
    only_commands()
    (project / "my data").mkdir()
    tune("init", "--account", "def-a", "--user")
    assert "does not exist yet" in tune("init", "--data", "my data", "--image", "train.sif").stderr
    tune("init", "--image", "")
    settings = load_settings()
    assert (settings.account, settings.data, settings.image) == ("def-a", f"{project}/my data", None)


def test_init_where_slurm_is_installed_but_not_configured(only_commands):
    said = (
        "scontrol: error: fetch_config: DNS SRV lookup failed\n"
        "scontrol: fatal: Could not establish a configuration source"
    )
    only_commands(sbatch="exit 1", scontrol=f"echo '{said}' >&2; exit 1")
    notes = tune("init").stderr
    assert "tune init --cluster workstation" in notes and "DNS" not in notes


@pytest.mark.slurm
def test_init_reads_account_and_limits_from_an_unknown_slurm(accounting_slurm):
    tune("init")
    profile = choose_profile(None)
    assert (profile.name, load_settings().account) == ("test", "def-lab")
    assert (profile.max_jobs, profile.max_array, profile.max_time) == (40, 50, 86400)
    assert (profile.gpus[-1], profile.cpus_per_gpu, set(profile.gpu_types)) == (4, 8, {"v100l", "h100"})


@pytest.mark.slurm
@pytest.mark.parametrize(
    ("nodes", "partitions"),
    [
        ([Node(None, 0, 2, 3000)], ""),
        ([Node(None, 2, 6, 16000), Node(None, 8, 64, 500000)], ""),
        (
            [Node(None, 0, 64), Node("a40", 4, 24, 96000), Node("l4", 1, 4, 9000)],
            "PartitionName=cpu Nodes=127.0.0.1 Default=YES\nPartitionName=new Nodes=127.0.0.3 MaxTime=30-0",
        ),
    ],
)
def test_the_slurm_accepts_what_its_drafted_profile_asks(nodes, partitions, start_slurm, project):
    slurm = start_slurm(nodes=nodes, extra_conf=partitions, max_time="4:00:00")
    tune("init")
    profile = choose_profile(None)
    assert profile.gpus[-1] == max(node.gpus for node in nodes)
    wishes = [Resources(gpus=gpus) for gpus in (None, *profile.gpus)]
    for resources in wishes + [Resources(gpu_type=kind) for kind in profile.gpu_types]:
        request = resolve(profile, resources, None)
        text = render_script(profile, request, job_name="a", workers=1, log_folder=project, command=["true"])
        slurm.run("sbatch", "--test-only", stdin=text)


@pytest.mark.slurm
@pytest.mark.container
def test_after_init_submit_needs_only_the_entry(accounting_slurm, empty_image, project, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/row").write_text('{"epoch": 1, "val_top1": 42}\n')
    tune("init", "--image", empty_image, "--data", tmp_path / "data")
    entry = {"command": ["sh", "-c", 'cat "$0/row" >> "$TUNE_METRICS"', "{data}"], "n": 1, "binds": ["/usr"]}
    (project / "models/parameters.json").write_text(json.dumps({"mine": entry}))
    tune("submit", "mine")
    wait_until(lambda: list(project.glob("runs/mine/sweeps/*/*/finished.json")), "the sweep's end")
    assert [row["value"] for row in tune_json("best", "mine")] == [42]


def test_sinfo_is_read_as_sites_print_it():
    kinds = parse_sinfo(
        "a*|up|2|64+|500000+|infinite|gpu:a100:4(S:0,1),gpu:a100_1g.5gb:7(S:0),shard:8\n"
        "b|down|9|8|1|1:00:00|gpu:8\nc|up|1|8|1|30:00|(null)\n"
    )
    assert [(kind.gpu_type, kind.gpus, kind.max_time) for kind in kinds] == [
        ("a100", 4, None),
        ("a100_1g.5gb", 7, None),
        (None, 0, 1800),
    ]
    assert draft_profile({}, kinds[2:], Membership([]))["memory_per_gpu"] is None


@pytest.mark.slurm
def test_queue_explains_real_pending_jobs(start_slurm):
    slurm = start_slurm(nodes=[Node()])

    def submit(name, *options):
        return slurm.run("sbatch", "--parsable", "-t90", "-J", name, *options, "--wrap=sleep 600").strip()

    running = submit(LONG_NAME, "--gres=gpu:4")
    submit("waits", "--gres=gpu:1")
    submit("held", "--hold", "--array=0-9")
    submit("follows", f"--dependency=afterany:{running}")
    submit("later", "--begin=now+3hours")

    def settled():
        jobs = {job["name"]: job for job in my_jobs("")}
        return (jobs["waits"]["reason"], jobs["follows"]["reason"]) == ("Resources", "Dependency")

    wait_until(settled, "the scheduler's estimates")
    jobs = {job["name"]: job for job in tune_json("queue")}
    assert (jobs[LONG_NAME]["state"], jobs[LONG_NAME]["why"]) == ("running", None)
    printed = tune("queue").stdout
    assert f"  {LONG_NAME}\n" in printed
    text = " ".join(printed.split())
    for phrase in [
        "waits for enough GPUs",
        "`scontrol release 3`",
        "behind another job",
        "start in about 3 h",
    ]:
        assert phrase in text


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("ReqNodeNotAvail, Reserved for maintenance", "maintenance"),
        ("ReqNodeNotAvail, UnavailableNodes:g[1-2]", "down"),
        ("QOSMaxWallDurationPerJobLimit", "never start"),
        ("QOSMaxGRESPerUser", "you already run"),
        ("AssocGrpGRESMinutes", "used up"),
        ("AssocGrpGRESRunMinutes", "starts as those jobs end"),
        ("SomethingNew", "SomethingNew"),
    ],
)
def test_reasons_in_plain_words(reason, words):
    assert words in explain_reason(reason, "1")


def test_start_estimates():
    now = datetime(2026, 5, 1, 12)
    assert "about 25 min" in spell_start("2026-05-01T12:25:00", now)
    assert "about 3 days" in spell_start("2026-05-04T12:00:00", now)
    assert "no estimate" in spell_start(None, now)


def test_queue_shows_gpu_use(only_commands):
    only_commands(nvidia_smi=r"printf '0, 93, 70123, 81559, NVIDIA H100\n1, [N/A], 0, 81559, NVIDIA H100\n'")
    lines = tune("queue").stdout.splitlines()
    assert lines[1].split() == ["0", "NVIDIA", "H100", "93", "70123", "81559"]


@pytest.mark.slurm
@pytest.mark.parametrize("shell", [["bash", "-O", "expand_aliases"], ["zsh", "-f"]])
def test_squeue_me_works_in_both_shells(shell, start_slurm):
    require(shell[0])
    slurm = start_slurm(nodes=[Node()])
    slurm.run("sbatch", "--hold", "-J", LONG_NAME[:120], "--wrap=true")
    script = f'eval "$({sys.executable} -m tuner aliases)"\nsqueueMe\n'
    assert LONG_NAME[:120] in slurm.run(*shell, stdin=script)


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("tune doctor mi", ["mine"]),
        ("tune submit mi", ["mine"]),
        ("tune expand o", ["other"]),
        ("tune submit mine --cluster n", ["narval", "nibi"]),
        ("tune status fi", ["first"]),
        ("tune best runs/f", ["runs/first"]),
    ],
)
def test_tab_offers_entries_clusters_and_run_folders(line, offers, project):
    (project / "models").mkdir()
    (project / "models/parameters.json").write_text(json.dumps({"MASTER": {}, "mine": {}, "other": {}}))
    (project / "runs/first").mkdir(parents=True)
    (project / "runs/first/format.json").write_text('{"format": 1}')
    asking = {"_TUNE_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    result = subprocess.run(
        [sys.executable, "-m", "tuner"], env=os.environ | asking, capture_output=True, text=True
    )
    assert result.stdout.split() == offers
