# The Neon study of surrogates for a dielectric slab, over ten seeds.
#   Read it:      neon-hpc compare runs/neon-study.zarr ladder      (or ablation, or few_designs)
#   In a minute:  --set preset=small
name: neon-study

variables:
  seeds: 10
  steps: 1000
  sizes: [2, 4, 6, 8, 10]

presets:
  small: {seeds: 2, steps: 40, sizes: [2]}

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
  inside:
    kind: sweep
    problem: slab
    sample: {count: 200, ranges: {thickness: [0.2, 0.4], epsilon_real: [2, 4]}}
    grid: &wavelengths {wavelength: {start: 0.72, stop: 0.92, count: 6}}

  outside:
    kind: sweep
    problem: slab
    sample: {count: 32, ranges: {thickness: [0.4, 0.5], epsilon_real: [4, 5]}}
    grid: *wavelengths

  ladder: &study
    kind: surrogate
    data: [inside, outside]
    outputs: [transmittance, reflectance, peak_intensity]
    out_of_distribution: {thickness: [0.4, 0.5], epsilon_real: [4, 5]}
    test: 0.4
    calibration: 0.5
    ranges: {thickness: [0.2, 0.5], epsilon_real: [2, 5]}     # where `field` holds its residual, with no labels
    model: [A, B, C, field]
    designs: 12
    seeds: seeds
    steps: steps

  # These two compare single networks, as the study does.
  ablation:
    <<: *study
    model: C
    without: [nothing, source, boundary, residual]
    members: 1

  few_designs:
    <<: *study
    model: [A, B, C]
    designs: sizes
    members: 1
