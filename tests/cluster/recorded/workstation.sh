#!/bin/bash
# Workers: 3. Each has 0 GPU(s) and 2 core(s).

# The warning of the time limit is for the worker; it must not end this shell first.
trap '' USR1

export PYTHONPATH=/scratch/me/runs/demo/code

exec /home/me/venv/bin/python -m tuner.worker /scratch/me/runs/demo
