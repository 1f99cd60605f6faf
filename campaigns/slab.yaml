# The dielectric slab of the Neon study, in vacuum.
name: slab

problems:
  slab:
    kind: helmholtz
    wavelength: wavelength
    period: 0.2
    shapes:
      - kind: rectangle
        y: [0, thickness]
        material: {epsilon: epsilon}

stages:
  scan:
    kind: sweep
    problem: slab
    grid:
      thickness: {start: 0.1, stop: 0.5, count: 21}
      epsilon: [2.25, 2.56, 4, 12]
      wavelength: {start: 720 nm, stop: 920 nm, step: 40 nm}
