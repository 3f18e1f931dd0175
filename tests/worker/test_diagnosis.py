import pytest

from tuner.worker.attempts.diagnosis import diagnose

TRACEBACK = ["Traceback (most recent call last):", '  File "train.py", line 3, in <module>', "    step()"]
NCCL = "[rank1]: torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77,"
WATCHDOG = "  what():  [PG ID 0 Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)"
FRAMES = [f"frame #{number}: c10::Error::Error() + 0x98 (0x7f in libc10.so)" for number in range(6)]
PEER = "[rank0]: RuntimeError: Connection closed by peer [127.0.0.1]:4000"


@pytest.mark.parametrize(
    ("status", "lines", "cause"),
    [
        (-9, ["slurmstepd: error: Detected 1 oom_kill event in StepId=7.0."], "host_memory"),
        (137, ["srun: error: n1: task 0: Out Of Memory"], "host_memory"),
        (-9, ["CUDA out of memory, trying a smaller batch"], None),
        (137, ["srun: error: n1: task 1: Killed"], None),
        (1, ["CUDA out of memory, trying a smaller batch", *TRACEBACK, "KeyError: 'lr'"], "program"),
        (
            1,
            [*TRACEBACK, "[rank1]: torch.OutOfMemoryError: CUDA out of memory.", *TRACEBACK, PEER],
            "gpu_memory",
        ),
        (1, [*TRACEBACK, PEER], None),
        (1, [*TRACEBACK, "OSError: [Errno 122] Disk quota exceeded"], "disk"),
        (255, ["FATAL:   could not open image /x.sif"], "container"),
        (1, ["FATAL: my own check failed"], "program"),
        (2, ["Data error: /x has no train folder"], "data"),
        (2, ["Asked for cuda, but there is no usable GPU"], "node"),
        (1, [*TRACEBACK, "FileNotFoundError: [Errno 2] No such file or directory: 'model.cfg'"], "program"),
        (-11, [], "program"),
        (
            1,
            [*TRACEBACK, f"{NCCL} remote process exited", "ncclRemoteError: A call failed", "Last error:"],
            None,
        ),
        (
            1,
            [*TRACEBACK, f"{NCCL} unhandled system error", "ncclSystemError: System call", "Last error:"],
            "node",
        ),
        (-6, [WATCHDOG, "Exception raised from checkTimeout at x.cpp:618", *FRAMES], None),
        (-6, ["  what():  CUDA error: device-side assert triggered", *FRAMES], "program"),
        (
            1,
            [*TRACEBACK, "BrokenPipeError: [Errno 108] Cannot send after transport endpoint shutdown"],
            "node",
        ),
        (255, ["srun: unrecognized option '--gpu-bnd=none'"], "setup"),
        (1, ["slurmstepd: error: pyxis: couldn't start container"], "setup"),
        (2, ["[2026-01-02T03:04:05.678] error: execve(): python3: No such file or directory"], "setup"),
        (2, ["no usable GPU: The NVIDIA driver on your system is too old (found version 11040)"], "setup"),
    ],
)
def test_causes(status, lines, cause):
    assert diagnose(status, lines).cause == cause


def test_the_telling_lines_end_with_the_first_hand_exception():
    lines = [
        *TRACEBACK,
        "ValueError: mine",
        *TRACEBACK,
        PEER,
        "srun: error: n1: task 0: Exited with exit code 1",
    ]
    assert diagnose(1, lines).detail.splitlines() == [*TRACEBACK, "ValueError: mine"]


def test_ranks_that_srun_could_not_start_are_the_nodes_fault():
    assert diagnose(1, ["srun: error: Task launch failed on node n1"], started=False).cause == "node"


@pytest.mark.parametrize(
    ("missing", "cause"),
    [
        ("metadata.json", "program"),
        ("configs/update_data.yaml", "program"),
        ("{tmp}/data/project/vocabulary.txt", "program"),
        ("data/train.bin", "data"),
        ("{tmp}/data/cifar-10-batches-py/meta", "data"),
        ("/scratch/photos/train/1.jpg", "data"),
    ],
)
def test_a_missing_file_is_the_datas_fault_only_when_it_is_data(tmp_path, missing, cause):
    (tmp_path / "data/project").mkdir(parents=True)
    line = f"FileNotFoundError: [Errno 2] No such file or directory: '{missing.format(tmp=tmp_path)}'"
    assert diagnose(1, [*TRACEBACK, line], data="/scratch/photos").cause == cause
