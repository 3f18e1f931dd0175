#!/bin/bash
#SBATCH -N 1
#SBATCH --gpus-per-node=2
#SBATCH -t 30
export MASTER_ADDR=$(scontrol show hostnames $SLURM_JOB_NODELIST | head -n 1)
export LOGLEVEL=INFO
srun torchrun --nnodes 1 --nproc_per_node 2 --rdzv_id $RANDOM --rdzv_backend c10d \
    --rdzv_endpoint $MASTER_ADDR:29500 ddp.py --total_epochs 6 --lr 0.02
