#!/bin/bash
#SBATCH --job-name=plays        # a short name
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --mem=1G
#SBATCH --gres=gpu:1
#SBATCH --time=01:00:00
#SBATCH --output=logs/%x-%j.out

set -euo pipefail
cd "$SLURM_SUBMIT_DIR"
source env.sh
LR=${1:-0.02}
OUT=results/lr$LR
mkdir -p $OUT
echo "Started on $(hostname) at $(date)"

srun python -u train.py \
    --lr $LR \
    --epochs 8 \
    --out-dir "$OUT" 2>&1 | tee $OUT/train.log

echo "Done"
