# Designs a small colour hologram twice: with a learned model of the coupling between neighbours, and with the bare
# library, in which each pillar stands among its like. Then it solves both devices whole by Maxwell's equations.
#   Your own picture:  --set picture=photo.jpg
#   In minutes:        --set preset=small
name: hologram-maxwell

variables:
  picture: generated
  size: [64, 48]
  depth: 38 um
  size_step: 5 nm
  rounds: 3
  designs: 6
  patches: 12

presets:
  small: {size: [12, 8], depth: 7 um, size_step: 20 nm, rounds: 1, designs: 2, patches: 2}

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

  pictures: {kind: pictures, source: "${picture}", count: 1, size: size}

  coupling:
    kind: coupling
    library: library
    channels: &channels {wavelength: [633 nm, 532 nm, 480 nm], depth: depth, input: H}
    targets: {kind: scenes, count: 100}
    size: size
    refine: 300
    rounds: rounds
    designs: designs
    patches: patches

  uncoupled: &design
    kind: design
    library: library
    channels: *channels
    targets: pictures
    refine: 300

  designs:
    <<: *design
    coupling: coupling

  maxwell: {kind: simulate, design: designs}
  uncoupled_maxwell: {kind: simulate, design: uncoupled}
