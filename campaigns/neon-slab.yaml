# Rebuilds the model of `Neon.from_pretrained()`.
#   Use it:  Neon.from_pretrained("runs/neon-slab.zarr")
name: neon-slab

problems:
  slab:
    kind: helmholtz
    wavelength: wavelength
    period: 0.2
    shapes:
      - {kind: rectangle, y: [0, thickness], material: {epsilon: epsilon_real}}

stages:
  labels:
    kind: sweep
    problem: slab
    sample: {count: 2048, ranges: &ranges {thickness: [0.1, 0.5], epsilon_real: [1.5, 6], wavelength: [0.7, 1.0]}}

  model:
    kind: surrogate
    data: labels
    outputs: [transmittance, reflectance, peak_intensity]
    model: field
    ranges: *ranges
    calibration: 0.3
    width: 96
    batch: 256
    steps: 12000
