# Surrogates of a silicon grating, where the coarse solver is not exact. Tall ridges are out of distribution.
#   Read it:  neon-hpc compare runs/grating-surrogate.zarr models
name: grating-surrogate

variables:
  seeds: 10

problems:
  ridge:
    kind: helmholtz
    wavelength: wavelength
    angle: 10
    period: 0.9
    below: {index: 1.45}
    shapes:
      - {kind: rectangle, x: [-width / 2, width / 2], y: [0, height], material: {epsilon: 12}}

stages:
  labels:
    kind: sweep
    problem: ridge
    sample: {count: 512, ranges: {width: [0.2, 0.6], height: [0.2, 0.4]}}
    grid: {wavelength: {start: 1.2, stop: 1.6, count: 5}}

  models:
    kind: surrogate
    data: labels
    outputs: [transmittance, reflectance, t]
    out_of_distribution: {height: [0.35, 0.4]}
    test: 0.3
    calibration: 0.35
    model: [corrected, A]
    seeds: seeds
