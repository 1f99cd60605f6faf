# Sixteen pictures from one metasurface: four wavelengths, two polarisations and two depths.
#   Handwriting:      --set glyphs=emnist, or a folder of IDX files
#   With PDSS-Net:    --set "network={kind: pdss}" --set "objective={kind: paper, perceptual: vgg16}" --set patch=600
#   Without noise:    --set noise=0
#   In minutes:       --set preset=small
name: hologram-16

variables:
  glyphs: fonts
  side: 600
  patch: 120                      # training sees the pictures at this size
  size_step: 5 nm
  noise: 12 nm
  network: {kind: unrolled, stages: 6, width: 256}
  objective: {kind: correlation}
  steps: 800
  refine: 300
  count: 4
  patches: 4                      # of each design, solved for its scores
  workers: 2
  gpus: 0

presets:
  small: {side: 48, patch: 48, size_step: 40 nm, network: {kind: unrolled, stages: 2}, steps: 20, refine: 25, count: 1,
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
      wavelength: [480 nm, 532 nm, 633 nm, 680 nm]
      length: {start: 60 nm, stop: 340 nm, step: size_step}
      width: {start: 60 nm, stop: 340 nm, step: size_step}

  designer:
    kind: designer
    library: library
    channels:
      wavelength: [480 nm, 532 nm, 633 nm, 680 nm]
      input: [H, V]
      depth: [300 * side / 600, 800 * side / 600]
    fabrication: {noise: noise}
    targets: {kind: glyphs, source: glyphs, count: 800}
    size: [side, side]
    patch: [patch, patch]
    network: network
    objective: objective
    steps: steps
    resources: {workers: workers, gpus: gpus}

  one_pass: &designs
    kind: design
    designer: designer
    targets: {kind: glyphs, source: glyphs, count: count}
    size: [side, side]
    patches: patches
    resources: {gpus: gpus}

  designs:
    <<: *designs
    refine: refine
