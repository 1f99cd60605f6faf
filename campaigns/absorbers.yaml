# The Neon study's comparison of its sponge with a PML: the five-point scheme on a slab whose transmittance is known.
name: absorbers

problems:
  slab:
    kind: helmholtz
    wavelength: 0.8
    period: 0.02
    order: 1
    resolution: 200
    absorber: {kind: "${absorber}", thickness: depth}
    shapes:
      - kind: rectangle
        y: [0, 0.3]
        material: {epsilon: 2.25}
    outputs:
      miss: abs(transmittance - 0.97520563)

stages:
  scan:
    kind: sweep
    problem: slab
    grid:
      absorber: [sponge, pml]
      depth: [0.2, 0.4, 0.8, 1.6]
