"""Maxwell's equations on an array of unlike pillars, as an integral equation for their polarisation.

The background is the substrate under a uniform medium. A pillar adds the contrast χ to its permittivity, and so the
polarisation P = χE. With the background's Green operator Γ, the field in the pillars obeys

    P / χ − Γ P = the field of the bare background.

In each pillar, P is a polynomial across the footprint (`footprints`) and along z (`background`). A smooth window splits
Γ by the wavenumber along the surface. The fine part reaches no neighbour, and is one small matrix for each pillar
(`self_fields`). The smooth part passes between all pillars, by FFTs on a coarse grid (`grid`). Of all polynomials, only
the combinations that neighbours can excite are kept (`reduction`), and a Krylov method finds their amounts (`system`).

Inside this package, lengths are in units of λ / 2π, so that the wavenumber of vacuum is 1.
"""
