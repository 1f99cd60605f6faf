# Rebuilds the designer that `neon-hpc design` uses and its model of the coupling, offline, from generated pictures.
# A designer is first trained with the bare library: two minutes on an H100 (--set gpus=1), and hours on two cores.
# The coupling is learned from patches of its masks, and the training then goes on with that: an hour on two cores.
#   Use it:       neon-hpc design PHOTO -o mask.oas --model runs/hologram-colour.zarr
#   In minutes:   --set preset=small
name: hologram-colour

variables:
  size_step: 5 nm
  patch: [512, 384]
  steps: 4000
  first: uncoupled
  rounds: 2
  designs: 12
  patches: 12
  coupled_patch: [192, 144]
  coupled_steps: 1200
  workers: 1
  gpus: 0

presets:
  small: {size_step: 40 nm, patch: [64, 48], steps: 100, rounds: 1, designs: 2, patches: 2,
          coupled_patch: [64, 48], coupled_steps: 20}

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

  uncoupled: &training
    kind: designer
    library: library
    channels: {wavelength: [633 nm, 532 nm, 480 nm], depth: 1.2 mm, input: H}
    targets: {kind: scenes, count: 2000}
    size: [2040, 1536]
    patch: patch
    other_sizes: [0.5, 2, 0.25, 0.7, 0.12]
    objective: {kind: fidelity, brightness: 0.15}
    steps: steps
    resources: {workers: workers, gpus: gpus}

  coupling:
    kind: coupling
    designer: first
    targets: {kind: scenes, count: 2000}
    size: [2040, 1536]
    scaled_to: coupled_patch
    refine: 20
    rounds: rounds
    designs: designs
    patches: patches
    resources: {gpus: gpus}

  designer:
    <<: *training
    start: first
    coupling: coupling
    patch: coupled_patch
    steps: coupled_steps
    rate: 0.002
