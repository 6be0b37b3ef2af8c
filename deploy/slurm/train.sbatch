#!/bin/sh
# Runs its arguments as the trainers, one for each task, with a server on each node:
#   sbatch deploy/slurm/train.sbatch python train.py
# After a requeue it resumes from the last checkpoint. The directory must be shared by the nodes.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --requeue
#SBATCH --open-mode=append
# Two minutes before the time limit, the tasks stop their trainers and take a checkpoint.
#SBATCH --signal=TERM@120

exec srun gradwell run --checkpoint-dir "checkpoints-$SLURM_JOB_ID" -- "$@"
