# The full run of PDSS-Net's colour holograms, with our designer beside the paper's network and its iterative baseline.
# It needs GPUs, and downloads DIV2K (4 GB) and VGG16 (553 MB).
#   Your own pictures:   --set train=DIR --set test=DIR
#   On a laptop, offline: --set preset=small
name: hologram-2k

variables:
  train: div2k_train
  test: div2k_valid
  train_count: 800
  test_count: 100
  size: [2040, 1536]
  depth: 1.2 mm
  size_step: 5 nm
  steps: 20000
  baseline_steps: 1000
  baseline_count: 4
  paper: {kind: paper, perceptual: vgg16}
  paper_network: {kind: pdss}
  batch: 2
  patches: 4                      # of each design, solved for its scores
  workers: 2
  gpus: 1

presets:
  small:
    {train: generated, test: generated, train_count: 4, test_count: 2, size: [64, 48], depth: 37.5, size_step: 40 nm,
     steps: 20, baseline_steps: 10, baseline_count: 1, paper: {kind: paper, perceptual: none, dnn_steps: 50},
     paper_network: {kind: pdss, filters: 8, levels: 3}, patches: 1, workers: 1, gpus: 0}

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

  train_pictures: {kind: pictures, source: train, count: train_count, size: size}
  test_pictures: {kind: pictures, source: test, count: test_count, size: size, seed: 1}
  few_test_pictures: {kind: pictures, source: test, count: baseline_count, size: size, seed: 1}

  designer: &designer
    kind: designer
    library: library
    channels: &channels {wavelength: [633 nm, 532 nm, 480 nm], depth: depth, input: H}
    targets: train_pictures
    validation: {kind: scenes, count: 4}
    size: size
    steps: steps
    batch: batch
    resources: {workers: workers, gpus: gpus}

  pdss_net:
    <<: *designer
    network: paper_network
    objective: paper

  designs: &designs {kind: design, designer: designer, targets: test_pictures, patches: patches, resources: {gpus: gpus}}
  pdss_designs: {<<: *designs, designer: pdss_net}

  baseline_designs:
    kind: design
    library: library
    channels: *channels
    targets: few_test_pictures
    objective: paper
    refine: baseline_steps
    patches: patches
    resources: {gpus: gpus}
