#!/bin/bash
#SBATCH --job-name=mae_ft
#SBATCH --output=logs/%x-%j.out
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=1
#SBATCH --mem=500M
#SBATCH --time=00:10:00

set -e
export OMP_NUM_THREADS=1
JOB_DIR=./output_dir/vit_base
mkdir -p "$JOB_DIR"
echo "Job $SLURM_JOB_ID started on $(hostname) at $(date)"

srun python main_finetune.py \
    --model vit_base_patch16 \
    --batch_size 32 \
    --epochs 6 \
    --blr 5e-4 --layer_decay 0.65 \
    --weight_decay 0.05 \
    --output_dir ${JOB_DIR}

echo "Finished at $(date)"
