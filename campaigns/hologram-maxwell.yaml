# Designs a small colour hologram with a library, in which each pillar stands among its like, and then solves the whole
# device by Maxwell's equations. The report sets the two pictures side by side.
#   Your own picture:  --set picture=photo.jpg
#   In two minutes:    --set preset=small
name: hologram-maxwell

variables:
  picture: generated
  size: [64, 48]
  depth: 38 um
  size_step: 5 nm

presets:
  small: {size: [12, 8], depth: 7 um, size_step: 20 nm}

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

  uncoupled:
    kind: design
    library: library
    channels: {wavelength: [633 nm, 532 nm, 480 nm], depth: depth, input: H}
    targets: pictures
    refine: 300

  uncoupled_maxwell: {kind: simulate, design: uncoupled}
