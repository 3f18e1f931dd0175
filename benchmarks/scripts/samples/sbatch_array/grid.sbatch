#!/bin/bash
#SBATCH --array=0-2
#SBATCH --time=10
RATES=(0.003 0.01 0.03)
python train.py "${RATES[$SLURM_ARRAY_TASK_ID]}"
