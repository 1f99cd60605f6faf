# Crossed gratings of Li (1997), and a turned fin.
# Light "along x" is p-polarised and light "along y" s-polarised; at normal incidence and azimuth 0 they are the axes.
name: crossed

problems:
  posts:
    kind: unit_cell
    wavelength: wavelength
    lattice: [[1, sqrt(3)], [2, 0]]     # a rectangular one is period: 2, or period: [2, 1]
    angle: 30                           # from +z, in the medium below
    azimuth: 30                         # from +x towards +y
    above: {epsilon: 2.56}
    layers:
      - thickness: 1
        fill: air                       # between the shapes; the default is vacuum
        shapes: [{kind: circle, center: [0, 0], radius: 0.5, material: {epsilon: 2.56}}]
    outputs:
      straight: transmitted_orders_x[0, 0]
      turned: transmitted_orders_x[1, 1]

  chequerboard:
    kind: unit_cell
    wavelength: wavelength
    lattice: [[1.25, 1.25], [-1.25, 1.25]]
    below: {epsilon: 2.25}
    layers:
      - thickness: 1
        shapes: [{kind: rectangle, x: [-0.625, 0.625], y: [-0.625, 0.625], rotation: 0, material: {epsilon: 2.25}}]
    outputs:
      straight: transmitted_orders_x[0, 0]
      turned: transmitted_orders_x[0, 1]

  fin:
    kind: meta_atom                     # the short way to write a cell of one pillar
    wavelength: 532 nm
    period: 325 nm
    height: 600 nm
    below: {index: 1.46}
    shape: {kind: rectangle, length: 250 nm, width: 95 nm, rotation: rotation}
    material: {index: 2.43}
    outputs:
      conversion: abs(jxx - jyy + 1j * (jxy + jyx))**2 / 4      # from L to R; jxy is x out for y in

stages:
  posts: {kind: sweep, problem: posts, grid: {wavelength: [1]}}
  chequerboard: {kind: sweep, problem: chequerboard, grid: {wavelength: [1]}}
  fin: {kind: sweep, problem: fin, grid: {rotation: {start: 0, stop: 90, step: 15}}}
