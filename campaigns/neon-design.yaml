# Designs by screening, each confirmed by the solver: the Neon study's comparison of models on a slab, and a filter.
#   Read it:      neon-hpc compare runs/neon-design.zarr slabs      (or filters)
#   In a minute:  --set preset=small
name: neon-design

variables: {seeds: 10, steps: 1000, rounds: 24, candidates: 1000000}

presets:
  small: {seeds: 1, steps: 20, rounds: 1, candidates: 1000}

problems:
  slab:
    kind: helmholtz
    wavelength: wavelength
    period: 0.2
    shapes:
      - {kind: rectangle, y: [0, thickness], material: {epsilon: epsilon_real}}
    probes:
      - {kind: line, name: centre, x: 0, y: [-0.4, 0.85], samples: 40}

  filter:                         # a silicon ridge with a nitride cap, on a nitride film
    kind: helmholtz
    method: rcwa
    orders: 8
    wavelength: wavelength
    period: 0.7
    below: {index: 1.45}
    shapes:
      - {kind: rectangle, y: [0, film], material: {index: 2.0}}
      - {kind: rectangle, x: [-width / 2, width / 2], y: [film, film + height], material: {index: 3.48}}
      - kind: rectangle
        x: [-cap_width / 2, cap_width / 2]
        y: [film + height, film + height + cap_height]
        material: {index: 2.0}

stages:
  labels:
    kind: sweep
    problem: slab
    sample: {count: 100, ranges: &slabs {thickness: [0.2, 0.4], epsilon_real: [2, 4]}}
    grid: &wavelengths {wavelength: {start: 0.72, stop: 0.92, count: 6}}

  models:
    kind: surrogate
    data: labels
    outputs: [transmittance, reflectance, peak_intensity]
    model: [A, B, C]
    designs: 12
    test: 0.5
    seeds: seeds
    steps: steps

  slabs:                          # as in the study, a dense search and no refining
    kind: screen
    surrogate: models
    problem: slab
    ranges: *slabs
    grid: *wavelengths
    objective: {target: {transmittance: 0.75}}
    candidates: candidates / 100
    ranking: [plain, conservative]
    refine: 0
    top: 3

  study:                          # an edge filter: pass the first three wavelengths, and block the others
    <<: &filter
      problem: filter
      ranges: {film: [0.02, 0.4], width: [0.1, 0.6], height: [0.05, 0.4], cap_width: [0.1, 0.6], cap_height: [0.05, 0.4]}
      grid: {wavelength: [1.2, 1.25, 1.3, 1.5, 1.55, 1.6]}
      objective: {target: {transmittance: [1, 1, 1, 0, 0, 0]}}
    kind: active_learning
    outputs: [transmittance]
    surrogate: {steps: steps / 2, warm_start: true}
    initial: 48
    batch: 8
    rounds: rounds
    seeds: seeds

  filters:
    <<: *filter
    kind: screen
    surrogate: study
    using: {strategy: [objective, random]}
    candidates: candidates
    top: 4
