# The Neon study's pilot of active learning on a dielectric slab, with ten seeds and ten rounds.
#   Read it:      neon-hpc compare runs/neon-active.zarr study
#   In a minute:  --set preset=small
name: neon-active

variables: {seeds: 10, rounds: 10, steps: 1000, test: 64}

presets:
  small: {seeds: 2, rounds: 1, steps: 20, test: 4}

problems:
  slab:
    kind: helmholtz
    wavelength: wavelength
    period: 0.2
    shapes:
      - {kind: rectangle, y: [0, thickness], material: {epsilon: epsilon_real}}
    probes:
      - {kind: line, name: centre, x: 0, y: [-0.4, 0.85], samples: 40}

stages:
  study:
    kind: active_learning
    problem: slab
    ranges: {thickness: [0.2, 0.4], epsilon_real: [2, 4]}
    grid: {wavelength: {start: 0.72, stop: 0.92, count: 6}}
    outputs: [transmittance, reflectance, peak_intensity]
    surrogate: {model: [A, B, C], members: 3, steps: steps}
    strategies: [spread, diverse]
    initial: 4
    batch: 2
    rounds: rounds
    seeds: seeds
    test: test
    out_of_distribution: {thickness: [0.4, 0.5], epsilon_real: [4, 5]}
