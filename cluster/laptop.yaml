# This machine, in the background: neon-hpc submit FILE --site laptop
kind: local
# cpus: 4          # all of them when left out
# gpus: 0
# memory: 12 GB
