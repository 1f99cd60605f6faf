# The library of TiO2 pillars behind PDSS-Net. It reaches 40 nm past the design range of 100 to 300 nm, where
# fabrication noise lands.
name: pillars

variables:
  verify: 8                       # cases that finite elements solve again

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
    verify: verify
    # resources: {gpus: 1}        # solves in batches on each GPU
    grid:
      wavelength: [480 nm, 532 nm, 633 nm, 680 nm]
      length: {start: 60 nm, stop: 340 nm, step: 5 nm}
      width: {start: 60 nm, stop: 340 nm, step: 5 nm}
