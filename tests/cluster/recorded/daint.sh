#!/bin/bash
#SBATCH --job-name=mobilenetv2_baseline_init@demo
#SBATCH --array=0-5
#SBATCH --account=def-lab
#SBATCH --time=12:00:00
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=72
#SBATCH --gpus-per-node=4
#SBATCH --output=/scratch/me/runs/demo/sweeps/mobilenetv2_baseline_init/logs/%A_%a.log
#SBATCH --open-mode=append
#SBATCH --requeue
#SBATCH --signal=B:USR1@300

# The warning of the time limit is for the worker; it must not end this shell first.
trap '' USR1

export SLURM_EXPORT_ENV=ALL  # steps get this environment even where --export=NONE is forced

exec /home/me/venv/bin/python /scratch/me/runs/demo/sweeps/mobilenetv2_baseline_init/code-1/tune/tune_worker.py /scratch/me/runs/demo/sweeps/mobilenetv2_baseline_init 1
