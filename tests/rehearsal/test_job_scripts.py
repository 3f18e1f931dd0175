"""From a job script or a command line to what an entry starts from. Nothing is run."""

from pathlib import Path

import pytest

from tuner.common.errors import UserError
from tuner.rehearsal.drafting.command_line import start_from

USUAL = """#!/bin/bash
#SBATCH --account=def-lab
#SBATCH --gres=gpu:v100l:2   # two of them
#SBATCH -c 6 --mem-per-cpu=4G
#SBATCH --time 0-03:00
#SBATCH --output=%N-%j.out
#SBATCH --exclude=node[1-3]
module load python/3.11
#SBATCH --qos=late
LR=0.1
mkdir $SLURM_TMPDIR/data
rm -rf out
echo "starting"
python train.py $SLURM_TMPDIR/data \\
    --lr $LR --name 'a {b}' > log.txt
cp -r out ~/results
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, *arguments, encoding="utf-8"):
        Path("job.sh").write_bytes(text.encode(encoding))
        return start_from(["job.sh", *arguments])

    return read


def test_the_request_the_setup_and_what_is_left_out(start):
    found = start(USUAL)
    assert found.command == ["python", "train.py", "${SLURM_TMPDIR}/data", "--lr", "0.1", "--name", "a {{b}}"]
    assert found.setup == ["module load python/3.11", "mkdir -p $SLURM_TMPDIR/data"]
    assert found.account == "def-lab" and found.resources == {
        "gpu_type": "v100l",
        "gpus": 2,
        "cpus": 6,
        "memory": "24G",
        "time": "0-03:00",
        "sbatch": ["--exclude=node[1-3]"],
        "launch": "per_node",
    }
    for lost in ("--output", "--qos=late", ">log.txt", "rm -rf out", "cp -r out"):
        assert sum(lost in line for line in found.left_out) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_as_saved_on_windows(start, encoding):
    assert start(USUAL.replace("\n", "\r\n"), encoding=encoding) == start(USUAL)


@pytest.mark.parametrize(
    ("lines", "command", "launch"),
    [
        ("#SBATCH --ntasks-per-node=2 --gres=gpu:2\nsrun python a.py", "python a.py", "per_gpu"),
        (
            "#SBATCH --gres=gpu:2\nsrun -u torchrun --standalone a.py",
            "torchrun --standalone a.py",
            "per_node",
        ),
        (
            "#SBATCH -N2 --gres=gpu:1\nip=$(srun hostname -i)\n"
            "srun torchrun --nnodes 2 --rdzv_endpoint $ip a.py",
            "torchrun --nnodes=$TUNE_NODES --node_rank=$NODE_RANK --master_addr=$MASTER_ADDR "
            "--master_port=$MASTER_PORT a.py",
            "per_node",
        ),
        (
            'RUN="accelerate launch --main_process_port 1 --gpu_ids all"\nCMD="$RUN a.py"\nsrun $CMD',
            "accelerate launch --gpu_ids all --main_process_port=$MASTER_PORT a.py",
            "per_node",
        ),
        ("deepspeed --master_port=1 a.py &\nwait", "deepspeed --master_port=$MASTER_PORT a.py", "per_node"),
        ('ARGS=(--lr 1 # a rate\n-n 2)\npython -m a.b "${ARGS[@]}"', "python -m a.b --lr 1 -n 2", "per_node"),
        ("python prepare.py\npython a.py --lr 1\npython b.py", "python a.py --lr 1", "per_node"),
        ("cp a.py b.py\nuv run a.py", "uv run a.py", "per_node"),
        (
            'singularity exec a.sif bash -c "source env; python a.py --lr 1"',
            'singularity exec a.sif bash -c source env; exec "$@" bash python a.py --lr 1',
            "per_node",
        ),
    ],
)
def test_launchers_and_wrappers(start, lines, command, launch):
    found = start(f"#!/bin/bash\n{lines}\n")
    assert (" ".join(found.command), found.resources["launch"]) == (command, launch)
    assert "srun" not in " ".join(found.setup)


def test_the_scripts_own_arguments_and_name(start):
    found = start('cd "$(dirname "$0")"\nmkdir -p "out/$1"\npython a.py --lr ${1:-0.1}\n', "0.5")
    assert found.setup == ["set -- 0.5", 'cd "$(dirname "job.sh")"', 'mkdir -p "out/$1"']
    assert found.command[-1] == "0.5"


def test_a_variable_that_a_sourced_file_may_read_stays(start):
    assert start("KIND=big\nsource settings.sh\npython a.py\n").setup == ["KIND=big", "source settings.sh"]


def test_its_text_stays_text(start):
    found = start("python a.py --tag $(touch ran) --note '$(touch ran) $HOME'\n")
    assert not Path("ran").exists()
    assert found.setup == ['word_1="$(touch ran)"', "word_2='$(touch ran) $HOME'"]


@pytest.mark.parametrize(
    ("lines", "says"),
    [
        ("for lr in 1 2; do\npython a.py --lr $lr\ndone", "job.sh:2: the training is inside a loop"),
        ("python a.py --lr 1\npython a.py --lr 2", "several trainings"),
        ("python a.py --seed $SLURM_ARRAY_TASK_ID", "index in a job array"),
        ("module load python", "no line of it starts a training"),
        ("python a.py --name 'x", "never closed"),
        ("python a.py <<END\n1\nEND", "reads its input"),
        ("#SBATCH -N 2\npython a.py", "without srun"),
    ],
)
def test_one_that_is_too_clever_is_refused_with_an_entry(start, lines, says):
    with pytest.raises(UserError, match=says) as error:
        start(lines + "\n")
    assert '"command": ["bash", "job.sh"]' in str(error.value)


@pytest.mark.parametrize("place", ["/opt/code", "..", "$SLURM_TMPDIR"])
def test_one_that_trains_in_another_folder_is_refused(start, place):
    with pytest.raises(UserError, match="outside this project"):
        start(f"cd {place}\npython a.py\n")
    assert start(f"cd {place}\ntar xf data.tar\ncd $SLURM_SUBMIT_DIR/src\npython a.py\n").setup[2:]


def test_a_huge_one_is_refused(start):
    with pytest.raises(UserError, match="too large"):
        start("#!/bin/sh\n" + "echo\n" * 10**5)


def test_a_command_line_with_variables_before_it():
    found = start_from(["CUDA_VISIBLE_DEVICES=0", "MODE=fast", "a.py", "--out", "{output}"])
    assert (found.command, found.env) == (["python", "a.py", "--out", "{output}"], {"MODE": "fast"})
    assert found.left_out == ["CUDA_VISIBLE_DEVICES=0"]
