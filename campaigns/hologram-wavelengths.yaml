# Quality against the number of wavelengths: a glyph for each of one to ten, designed by descent.
#   Handwriting:  --set glyphs=emnist, or a folder of IDX files
#   In a minute:  --set preset=small
name: hologram-wavelengths

variables:
  glyphs: fonts
  # In this order, so that the first few lie far apart.
  wavelengths: [680 nm, 455 nm, 555 nm, 605 nm, 505 nm, 655 nm, 480 nm, 580 nm, 530 nm, 630 nm]
  used: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
  side: 600
  size_step: 5 nm
  count: 2
  steps: 200
  patches: 4                      # of each design, solved for its scores
  gpus: 0

presets:
  small: {wavelengths: [680 nm, 455 nm], used: [1, 2], side: 48, size_step: 40 nm, count: 1, steps: 20, patches: 1}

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
      wavelength: wavelengths
      length: {start: 60 nm, stop: 340 nm, step: size_step}
      width: {start: 60 nm, stop: 340 nm, step: size_step}

  designs:
    kind: design
    library: library
    channels: {wavelength: wavelengths, depth: 800 * side / 600, input: H}
    channels_used: used
    targets: {kind: glyphs, source: glyphs, count: count}
    size: [side, side]
    objective: {kind: correlation}
    gather: 1
    refine: steps
    patches: patches
    tolerance: false
    resources: {gpus: gpus}
