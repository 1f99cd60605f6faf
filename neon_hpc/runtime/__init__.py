"""Ray actors, MPI gangs and Slurm. Nothing here knows any physics."""
