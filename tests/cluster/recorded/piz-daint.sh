#!/bin/bash
#SBATCH --job-name=ImageNet_resnet50@worker@demo
#SBATCH --array=0-2
#SBATCH --account=def-lab
#SBATCH --constraint=gpu
#SBATCH --time=12:00:00
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=12
#SBATCH --output=/scratch/me/runs/demo/logs/%A_%a.log
#SBATCH --open-mode=append
#SBATCH --requeue
#SBATCH --signal=B:USR1@300

# The warning of the time limit is for the worker; it must not end this shell first.
trap '' USR1

module load daint-gpu singularity
export SLURM_EXPORT_ENV=ALL  # steps get this environment even where --export=NONE is forced
export PYTHONPATH=/scratch/me/runs/demo/code

exec /home/me/venv/bin/python -m tuner.worker /scratch/me/runs/demo
