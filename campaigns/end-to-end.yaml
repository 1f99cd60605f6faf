# From a sweep of pillars to a trained designer, a colour hologram's mask and a report, in minutes on a laptop.
#   Your own picture:  --set picture=PHOTO
#   The mask lands in runs/end-to-end.zarr/designs/_files/, and the report in runs/end-to-end.html.
name: end-to-end
report: true

variables: {picture: generated, size: [256, 192], size_step: 10 nm, steps: 180, patches: 4}

presets:
  small: {size: [32, 24], size_step: 70 nm, steps: 4, patches: 1}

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

  designer:
    kind: designer
    library: library
    channels: {wavelength: [633 nm, 532 nm, 480 nm], depth: 150, input: H}
    targets: {kind: scenes, count: 400}
    size: size
    steps: steps

  pictures: {kind: pictures, source: picture, count: 1, size: size, seed: 13}
  designs: {kind: design, designer: designer, targets: pictures, refine: steps, patches: patches, mask: oas}
