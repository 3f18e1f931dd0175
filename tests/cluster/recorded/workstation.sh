#!/bin/bash
# Workers: 1. Each has 0 GPU(s) and 1 core(s).

# The warning of the time limit is for the worker; it must not end this shell first.
trap '' USR1


exec /home/me/venv/bin/python /scratch/me/runs/demo/sweeps/mobilenetv2_baseline_init/code-1/tune/tune_worker.py /scratch/me/runs/demo/sweeps/mobilenetv2_baseline_init 1
