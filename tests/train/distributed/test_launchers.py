"""Ranks find each other under each real launcher."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.slurm import PrivateSlurm, require
from tests.support.trainer import PLAIN, QUICK, ROOT, assert_same_weights, flags, load, train, wait_until
from tuner.common.errors import UserError
from tuner.train.distributed.ranks import find_rank

SETTINGS = {"model": PLAIN, "sync": "ps"}
TRAINER = [sys.executable, "-m", "tuner", "train", *flags(QUICK | SETTINGS)]


@pytest.fixture(scope="module")
def one_rank(tmp_path_factory):
    out = tmp_path_factory.mktemp("one")
    train(out, **SETTINGS)
    return out


def check(output, out, one_rank):
    assert output.count("2 ranks on cpu") == 1
    assert_same_weights(one_rank, out, 2e-6)
    assert not list(out.glob(".ranks-*"))


def test_torchrun(one_rank, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command = [*torchrun, "--local-addr=127.0.0.1", *TRAINER[1:], "--out", tmp_path]
    check(subprocess.check_output(command, cwd=ROOT, text=True), tmp_path, one_rank)


def test_mpirun(one_rank, tmp_path):
    require("mpirun")
    mpirun = ["mpirun", "-np", "2", "--oversubscribe", "--allow-run-as-root"]
    command = [*mpirun, "--mca", "oob_tcp_if_include", "lo", *TRAINER, "--out", tmp_path]
    check(subprocess.check_output(command, cwd=ROOT, text=True), tmp_path, one_rank)


@pytest.mark.slurm
def test_srun_on_two_nodes(one_rank, tmp_path, tmp_path_factory):
    with PrivateSlurm(tmp_path_factory.mktemp("slurm")) as slurm:
        srun = ["srun", "--nodes=2", "--ntasks=2", "--export=ALL,MASTER_ADDR=127.0.0.1"]
        output = slurm.run(*srun, *TRAINER, "--out", str(tmp_path), cwd=ROOT)
    check(getattr(output, "stdout", output), tmp_path, one_rank)


def test_sigterm_to_the_whole_group_of_our_own_launcher_saves_and_exits(tmp_path):
    command = [*TRAINER, "--gpus=2", "--epoch=100000", "--workers=2", "--out", tmp_path]
    process = subprocess.Popen(command, cwd=ROOT, start_new_session=True, stdout=subprocess.DEVNULL)
    try:
        wait_until((tmp_path / "checkpoints/last.pt").exists)
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait(120) == 143
    finally:
        process.kill()
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    saved = load(tmp_path)
    assert saved["workers"][0]["optimizer"]["updates"] == 6 * saved["epoch"] + saved["step"]
    train(tmp_path, code=143, epoch=100000, env={"SCRIPT": "0:1:SIGTERM"}, **SETTINGS)
    assert load(tmp_path)["workers"][0]["optimizer"]["updates"] == 6 * saved["epoch"] + saved["step"] + 1


def test_the_innermost_launcher_wins_and_a_batch_script_is_one_rank():
    batch = {"SLURM_PROCID": "0", "SLURM_NTASKS": "8", "SLURM_LOCALID": "0"}
    step = batch | {"SLURM_PROCID": "5", "SLURM_STEP_NUM_TASKS": "8", "SLURM_LOCALID": "1"}
    torchrun = step | {"RANK": "22", "WORLD_SIZE": "32", "LOCAL_RANK": "2"}
    mpich = step | {"PMI_RANK": "3", "PMI_SIZE": "4", "MPI_LOCALRANKID": "0"}
    found = [find_rank(env) for env in (batch, step, torchrun, mpich)]
    assert [(p.rank, p.world_size, p.local_rank) for p in found] == [
        (0, 1, 0),
        (5, 8, 1),
        (22, 32, 2),
        (3, 4, 0),
    ]
    with pytest.raises(UserError, match="RANK is 2 but WORLD_SIZE is 2"):
        find_rank({"RANK": "2", "WORLD_SIZE": "2"})
