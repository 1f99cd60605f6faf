# A glass cell with ten air holes, each with a width of its own: a Sobol sample of designs, at three wavelengths.
name: holes

variables:
  designs: 256

problems:
  cell:
    kind: helmholtz
    wavelength: wavelength
    period: 0.95
    below: {index: 1.45}
    shapes:
      - kind: rectangle
        repeat: {i: 10}           # i runs from 1 to 10, and w[i] is the parameter w1 … w10
        x: ["-w[i] / 2", "w[i] / 2"]
        y: [-1.1 - 1.075 * (i - 1), -0.35 - 1.075 * (i - 1)]
        material: air
    outputs:
      phase_degrees: degrees(phase(t))

stages:
  scan:
    kind: sweep
    problem: cell
    sample:
      count: designs
      ranges:
        w: {min: 0.15, max: 0.85, size: 10}
    grid:
      wavelength: [2, 4 / 3, 1]
