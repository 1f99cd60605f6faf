# A Slurm partition of CPU nodes. Copy this file, fill in your own, and try it: neon-hpc doctor --site FILE
kind: slurm
# partition: compute     # the cluster's default when left out
# account: my-project
nodes: 2
cpus: 32                 # on each node
memory: 120 GB           # on each node
walltime: 4 h            # a longer campaign requeues itself, and short jobs start sooner
options: []              # more for sbatch, such as --qos=high or --exclusive
setup: []                # shell lines to run first, such as "module load gcc"
# python: python         # by default, the Python that submits
