# Active learning on the ten-hole cell of the PEDS benchmark, labelled with the plane-wave t. A point is one design at
# one frequency.
#   Read it:      neon-hpc compare runs/holes-active.zarr study
#   In a minute:  --set preset=small
name: holes-active

variables: {seeds: 10, rounds: 8, initial: 256, batch: 128, test: 2048, steps: 2000}

presets:
  small: {seeds: 1, rounds: 1, initial: 16, batch: 4, test: 16, steps: 20}

problems:
  cell:
    kind: helmholtz
    method: rcwa
    orders: 8                     # t is within 0.002 of converged finite elements
    wavelength: 1 / frequency
    period: 0.95
    below: {index: 1.45}
    shapes:
      - kind: rectangle
        repeat: {i: 10}
        x: ["-w[i] / 2", "w[i] / 2"]
        y: [-1.1 - 1.075 * (i - 1), -0.35 - 1.075 * (i - 1)]
        material: air

stages:
  study:
    kind: active_learning
    problem: cell
    ranges: {w: {min: 0.15, max: 0.85, size: 10}}
    choices: {frequency: [0.5, 0.75, 1]}
    outputs: [t]
    surrogate: {model: A, steps: steps, coarse: {orders: 2}}
    strategies: [guided, diverse, spread]
    initial: initial
    batch: batch
    rounds: rounds
    seeds: seeds
    test: test
    out_of_distribution: {w: {min: 0.05, max: 0.15, size: 2}}     # the first two holes narrower than any in training
