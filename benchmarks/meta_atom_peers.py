"""The reference pillars by other people's solvers, each at its best. Every function gives Jxx and Jyy."""

from functools import cache

import numpy as np

PILLAR, GLASS, PERIOD, HEIGHT = 2.4, 1.46, 0.4, 0.6
PIXELS = 200  # of 2 nm, on whose edges every face of the reference pillars lies


def permittivity_map(length, width):
    """As [x, y]. Moving a pillar within its cell does not change the straight-through wave."""
    centres = (np.arange(PIXELS) + 0.5) * PERIOD / PIXELS
    return np.where((centres[:, None] < length) & (centres < width), PILLAR**2, 1.0)


@cache
def _compiled_fmmax(terms, formulation):
    import jax

    jax.config.update("jax_enable_x64", True)
    import fmmax
    import jax.numpy as jnp

    lattice = fmmax.LatticeVectors(u=PERIOD * fmmax.X, v=PERIOD * fmmax.Y)
    expansion = fmmax.generate_expansion(lattice, terms, fmmax.Truncation.CIRCULAR)

    def transmission(epsilon, wavelength):
        def modes(values):
            return fmmax.eigensolve_isotropic_media(
                wavelength,
                jnp.zeros(2),
                lattice,
                jnp.atleast_2d(values) + 0j,
                expansion,
                fmmax.Formulation[formulation],
            )

        matrix = fmmax.stack_s_matrix(
            [modes(GLASS**2), modes(epsilon), modes(1.0)], list(jnp.array([0, HEIGHT, 0]))
        ).s11
        magnetic_y = expansion.num_terms  # its amplitudes are those of Hx, then of Hy
        return np.sqrt(GLASS) * jnp.array([matrix[magnetic_y, magnetic_y], matrix[0, 0]])

    return jax.jit(transmission)


def by_fmmax(length, width, wavelength, terms, formulation):
    return np.asarray(_compiled_fmmax(terms, formulation)(permittivity_map(length, width), wavelength))


def by_meent(length, width, wavelength, highest):
    import meent

    geometry = {
        "period": [PERIOD] * 2,
        "thickness": [HEIGHT],
        "ucell": np.sqrt(permittivity_map(length, width)).T[None],
    }
    light = {"wavelength": wavelength, "theta": 0.0, "phi": 0.0, "pol": 0, "n_top": GLASS, "n_bot": 1.0}
    result = meent.call_mee(backend=0, fto=[highest] * 2, fourier_type=1, **geometry, **light).conv_solve()
    straight = np.array([result.res_tm_inc.T_p[highest, highest], result.res_te_inc.T_s[highest, highest]])
    return straight.conj() * [1j, 1] / np.sqrt(GLASS)  # it is exp(+iωt), and its p amplitude is that of H


def by_ngsolve_script(script):
    """From a file whose jxx(length, width, wavelength, *settings), in nm, gives (Jxx, unknowns)."""
    import runpy

    jxx = runpy.run_path(script)["jxx"]
    return lambda length, width, wavelength, *settings: [
        jxx(a * 1e3, b * 1e3, wavelength * 1e3, *settings)[0] for a, b in ((length, width), (width, length))
    ]
