# A silicon grating on glass, lit from the glass at 10°. Each solve is shared by two MPI ranks.
name: grating

variables:
  ranks: 2                        # without PETSc: --set ranks=1

problems:
  ridge:
    kind: helmholtz
    wavelength: wavelength
    polarization: polarization
    angle: 10
    period: 0.9
    below: {index: 1.45}
    shapes:
      - kind: rectangle
        x: [-width / 2, width / 2]
        y: [0, 300 nm]
        material: {epsilon: 12}

stages:
  scan:
    kind: sweep
    problem: ridge
    resources: {ranks: ranks}
    keep: [field]
    grid:
      polarization: [Ez, Hz]
      width: [0.2, 0.4, 0.6]
      wavelength: {start: 1.2, stop: 1.6, count: 5}
