# Metalenses of NA 0.3, for one wavelength and for three. Only the targets and the objective differ from a hologram's.
#   In a minute:  --set preset=small
name: metalens

variables:
  side: 250                       # pillars; the lens is square
  na: 0.3                         # at the middle of an edge
  focal_length: side * 400 nm / 2 * sqrt(1 - na**2) / na
  size_step: 5 nm
  steps: 200
  patches: 4                      # of each design, solved for its scores

presets:
  small: {side: 40, size_step: 40 nm, steps: 30, patches: 1}

problems:
  pillar:
    kind: meta_atom
    wavelength: wavelength
    period: 400 nm
    height: 600 nm
    below: SiO2
    shape: {kind: rectangle, length: length, width: width}
    material: TiO2

stages:
  library:
    kind: sweep
    problem: pillar
    grid:
      wavelength: [480 nm, 532 nm, 633 nm]
      length: {start: 60 nm, stop: 340 nm, step: size_step}
      width: {start: 60 nm, stop: 340 nm, step: size_step}

  green: &lens
    kind: design
    library: library
    channels: {wavelength: 532 nm, depth: focal_length, input: H}
    fabrication: {noise: 0}
    targets: {kind: foci, foci: [{x: 0, y: 0}]}
    size: [side, side]
    objective: {kind: focus}
    refine: steps
    patches: patches
    mask: oas

  three_colours:
    <<: *lens
    channels: {wavelength: [633 nm, 532 nm, 480 nm], depth: focal_length, input: H}
