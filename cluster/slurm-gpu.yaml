# Two Slurm partitions. A stage goes to the pool with the fewest GPUs that holds it, or to the one that its
# resources name. Each pool's stages are a job of their own, so no GPU idles through a sweep.
kind: slurm
# account: my-project    # what stands here holds for every pool that does not set it
walltime: 4 h
setup: []

pools:
  cpu:
    partition: compute
    nodes: 4
    cpus: 32
    memory: 120 GB
  gpu:
    partition: gpu
    nodes: 1
    cpus: 16
    gpus: 4              # on each node
    # gpu_type: h100
    memory: 200 GB
