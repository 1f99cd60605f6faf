"""Tables for people. They read the store and nothing else."""
