# Coloured pictures whose polarisation changes from place to place, on two planes: 24 channels.
#   Handwriting:  --set glyphs=emnist, or a folder of IDX files
#   In a minute:  --set preset=small
name: hologram-vectorial

variables:
  glyphs: fonts
  side: 600
  patch: 120
  near: 300 * side / 600
  far: 800 * side / 600
  colours: [633 nm, 532 nm, 480 nm]
  linear: [{theta: 22.5}, {theta: 67.5}, {theta: -22.5}, {theta: -67.5}]
  elliptical: [{theta: -45, delta: 45}, {theta: -45, delta: 135}, {theta: -45, delta: -135}, {theta: -45, delta: -45}]
  dials:
    - {depth: near, ring: linear, centre: linear}
    - {depth: far, ring: [H], centre: elliptical}
  size_step: 5 nm
  network: {kind: unrolled, stages: 6, width: 128}
  steps: 600
  refine: 130
  count: 2
  patches: 4                      # of each design, solved for its scores
  workers: 2
  gpus: 0

presets:
  small: {side: 96, patch: 48, size_step: 40 nm, network: {kind: unrolled, stages: 2}, steps: 20, refine: 60, count: 1,
          patches: 1, workers: 1}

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
      wavelength: colours
      length: {start: 60 nm, stop: 340 nm, step: size_step}
      width: {start: 60 nm, stop: 340 nm, step: size_step}

  designer:
    kind: designer
    library: library
    channels:
      - {wavelength: colours, depth: near, input: D, output: linear}
      - {wavelength: colours, depth: far, input: A, output: elliptical}
    targets: {kind: dials, source: glyphs, count: 1000, dials: dials}
    size: [side, side]
    patch: [patch, patch]
    network: network
    objective: {kind: correlation, darkness: 0.35}
    steps: steps
    resources: {workers: workers, gpus: gpus}

  designs:
    kind: design
    designer: designer
    targets: {kind: dials, source: glyphs, count: count, dials: dials}
    size: [side, side]
    refine: refine
    patches: patches
    resources: {gpus: gpus}
