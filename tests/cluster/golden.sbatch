#!/bin/bash
#SBATCH --job-name="say \"$x\""
#SBATCH --chdir=/data/run
#SBATCH --output=/data/run/50%%.log
#SBATCH --open-mode=append
#SBATCH --partition=gpu
#SBATCH --account="a b"
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gres=gpu:h100:2
#SBATCH --mem=10240M
#SBATCH --time=1470
#SBATCH --signal=B:USR2@120
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --qos=high

set -e
module load gcc

# This starts one Ray cluster over the allocation with srun, and runs the campaign on it. On USR2 it saves and
# requeues the job. Its exit code is the campaign's.
exec '/opt/my python' 'it'"'"'s'
