"""How the light that Maxwell's equations give differs from a library's, and what that means where none was solved."""

import numpy as np
import scipy.fft

from neon_hpc.arrays import Array

_CORRELATION_PILLARS = 3  # over which spectra are estimated; a few tiles cannot tell finer detail
_FAINT = 1e-3  # of the library's mean spectral power


def error_share(solved: Array, library: Array) -> float:
    """Give the power of the difference over that of the library's light. A phase that all pillars share is no error."""
    overlap = float(abs(np.vdot(library, solved)))
    solved_power, library_power = (float(np.vdot(light, light).real) for light in (solved, library))
    return max(solved_power + library_power - 2 * overlap, 0) / library_power


def extended(solved: Array, library: Array, is_solved: Array, random: np.random.Generator) -> Array:
    """Give the light of all pillars: that which is solved, and elsewhere a draw of light that errs in the same way.

    For each direction, the solved light is taken to be the library's times a gain, plus Gaussian noise. The gain and
    the noise's power are Wiener's estimates from the solved pillars. All arrays hold one value for each pillar.
    """
    if is_solved.all():
        return solved
    means = [light[is_solved].mean() for light in (solved, library)]
    of_solved, of_library = (
        scipy.fft.fft2((light - mean) * is_solved) for light, mean in zip((solved, library), means, strict=True)
    )
    lags = [scipy.fft.fftfreq(count, 1 / count) for count in is_solved.shape]
    window = np.outer(*(np.exp(-((lag / _CORRELATION_PILLARS) ** 2) / 2) for lag in lags))

    def smoothed(spectrum: Array) -> Array:
        return np.asarray(scipy.fft.fft2(scipy.fft.ifft2(spectrum) * window) / is_solved.sum())

    library_power = smoothed(abs(of_library) ** 2).real.clip(min=0)
    # In a direction that the solved pillars hardly light, the gain falls back to that of all directions together.
    tiny = np.finfo(np.float32).tiny
    usual_gain = np.vdot(library[is_solved], solved[is_solved]) / (np.linalg.norm(library[is_solved]) ** 2 + tiny)
    faint_power = _FAINT * library_power.mean() + tiny
    gain = (smoothed(of_solved * of_library.conj()) + faint_power * usual_gain) / (library_power + faint_power)
    noise_power = smoothed(abs(of_solved - gain * of_library) ** 2).real.clip(min=0)
    white = random.standard_normal((*is_solved.shape, 2)) @ [1, 1j] * np.sqrt(is_solved.size / 2)
    drawn = means[0] + scipy.fft.ifft2(gain * scipy.fft.fft2(library - means[1]) + np.sqrt(noise_power) * white)
    return np.where(is_solved, solved, drawn)
