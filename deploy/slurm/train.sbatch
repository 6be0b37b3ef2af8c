#!/bin/sh
# Runs its arguments as the trainers, one for each task, with a server on each node:
#   sbatch --job-name clicks deploy/slurm/train.sbatch python train.py
# When it is requeued, or submitted again under that name, it resumes from the last checkpoint. The
# nodes must share the directory.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the time limit, the tasks stop their trainers and take a checkpoint.
#SBATCH --signal=TERM@120

exec srun --kill-on-bad-exit gradwell run --checkpoint-dir "checkpoints-$SLURM_JOB_NAME" -- "$@"
