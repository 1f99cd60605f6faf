"""Running cases: in this process, or on Ray actors and their MPI gangs, here or under Slurm. It knows no physics.

docs/development.md defines the words used here: case, task, work, worker, gang, rank and job.
"""
