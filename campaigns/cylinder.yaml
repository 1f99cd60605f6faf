# Scattering by a dielectric rod. With no period, a problem is open on all four sides.
name: cylinder

problems:
  rod:
    kind: helmholtz
    wavelength: 1.0
    polarization: polarization
    shapes:
      - kind: circle
        radius: radius
        material: {epsilon: 4}

stages:
  scan:
    kind: sweep
    problem: rod
    grid:
      polarization: [Ez, Hz]
      radius: [0.1, 0.3, 0.8]
