# The PEDS benchmark (Pestourie et al., 2023): a glass cell with ten air holes, learned from 1,280 labels.
#   neon-hpc run campaigns/peds.yaml --set data=DIR      DIR holds train.csv and valid.csv: w1 … w10, frequency, t_re, t_im
#   neon-hpc predict runs/peds.zarr corrected DIR/valid.csv -o predicted.csv
name: peds

variables:
  data: peds

problems:
  cell:                           # air below y = 0, and a line source inside the last hole
    kind: helmholtz
    wavelength: 1 / frequency
    period: 0.95
    above: {index: 1.45}
    shapes:
      - kind: rectangle
        repeat: {i: 10}
        x: ["-w[i] / 2", "w[i] / 2"]
        y: [0.35 + 1.075 * (i - 1), 1.1 + 1.075 * (i - 1)]
        material: air
    sources: [{kind: line, y: 10.6875}]
    probes: [{kind: line, name: monitor, y: -4.3125}]

stages:
  labels: &table
    kind: table
    file: ${data}/train.csv
    rows: 1280
    problem: cell
    parameters: {w1: w1, w2: w2, w3: w3, w4: w4, w5: w5, w6: w6, w7: w7, w8: w8, w9: w9, w10: w10, frequency: frequency}
    outputs: {t: {real: t_re, imag: t_im}}
    convention: exp(-iwt)

  held_out: {<<: *table, rows: [1281, 2304]}
  unseen: {<<: *table, file: "${data}/valid.csv", rows: null}

  corrected:
    kind: surrogate
    data: labels
    calibration: held_out
    test: unseen
    outputs: [t]
    model: corrected
    coarse:
      orders: 2
      outputs: {t: monitor / (-0.10161943423814 + 0.33187625392181j)}      # as the labels are normalised
