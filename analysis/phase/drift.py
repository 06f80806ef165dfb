"""Sideways drift between the planes of a through-focus stack.

Planes cannot simply be matched to each other: phase contrast reverses through focus, and in DIC
defocus itself looks like a shift along the shear. But at coarse scales intensity is linear in z,
so two planes either side of focus average to the one in focus. The drift is what best restores
that.
"""

import math

import numpy as np
from scipy import fft, special

from ...acquire.images.image import block_mean
from .tie import middle

_BLOCKS_PER_FRESNEL_LENGTH = 2.5
_MAX_BLOCKS = 256
_MIN_BLOCKS = 24
_MAX_SEARCH_BLOCKS = 12
_SOME_GAIN, _CLEAR_GAIN = 1.2, 4.0
_SMALLEST_SHIFT = 0.05
_WEAK_MISFIT = 0.05
_MIMICS = 1.8
_VANISHES_BELOW = 0.2
_TAPER_SHARE = 0.15
_REFINEMENTS = 6


def find_drift(
    planes: np.ndarray, fresnel_px: float, spread_px: float, max_px: float
) -> np.ndarray:
    """Each plane's (y, x) shift from the middle in pixels, or 0 where none is evident.

    `fresnel_px` is √(λ·dz), the finest detail that still changes linearly from plane to plane.
    `spread_px` is the radius of the condenser's cone of light after dz.
    """
    count, focus = len(planes), middle(planes)
    drift = np.zeros((count, 2))
    for n in range((count - 1) // 2):
        away = (count - 1) / 2 - n
        lengths_px = np.array([fresnel_px * math.sqrt(away), spread_px * away, max_px])
        step = max(1, round(lengths_px[0] / _BLOCKS_PER_FRESNEL_LENGTH))
        if min(focus.shape) >= _MIN_BLOCKS * step:
            area = _busiest(planes[n], planes[-1 - n], _MAX_BLOCKS * step)
            trio = np.stack([block_mean(p[area], step) for p in (planes[n], planes[-1 - n], focus)])
            drift[[n, -1 - n]] = step * _pair_drift(trio, *lengths_px / step)
    return drift


def _busiest(one: np.ndarray, other: np.ndarray, side: int) -> tuple[slice, ...]:
    """The square in which the two planes differ most."""
    step = max(1, side // 64)
    change = (one[::step, ::step] - other[::step, ::step]) ** 2
    area = []
    for axis in (1, 0):
        profile = change.sum(axis=axis)
        start = step * int(np.convolve(profile, np.ones(side // step), "valid").argmax())
        area.append(slice(start, start + side) if len(profile) > side // step else slice(None))
    return tuple(area)


def _pair_drift(trio: np.ndarray, scale: float, spread: float, reach: float) -> np.ndarray:
    """For the first two of (before, after, in focus)."""
    shape = trio.shape[1:]
    window = np.outer(*(_taper(size) for size in shape))
    fy, fx = np.broadcast_arrays(fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1]))
    fineness = np.hypot(fy, fx) * scale
    weight = fineness * np.exp(-8 * fineness**2)  # neither shading nor fine detail
    spectra = weight * fft.rfft2((trio - trio.mean(axis=(1, 2), keepdims=True)) * window)
    cone = 2 * math.pi * spread * np.hypot(fy, fx) + 1e-9
    spectra[2] *= np.cos(math.pi * fineness**2) * 2 * special.j1(cone) / cone
    reach = min(math.ceil(reach), _MAX_SEARCH_BLOCKS, min(shape) // 5)
    start = _search(spectra, shape, reach)
    band = weight > 0.05 * weight.max()
    spectra, frequencies = spectra[:, band], 2 * math.pi * np.stack([fy[band], fx[band]])
    shifts = _refine(spectra, frequencies, start)
    moved = _moved(spectra, frequencies, shifts)
    if not _is_evident(spectra, moved, fineness[band] ** 2, np.hypot(*shifts.T).max() / scale):
        return np.zeros((2, 2))
    vanishes = _energy(spectra[2]) < _VANISHES_BELOW * _energy(spectra[0])
    return shifts - shifts.mean(axis=0) if vanishes else shifts


def _is_evident(still: np.ndarray, moved: np.ndarray, blur: np.ndarray, size: float) -> bool:
    """A strong object is not linear in z, and in DIC part of that passes for a shift.

    So a shift, of `size` Fresnel lengths, must either explain most of the misfit, or be larger than
    the misfit that remains could account for.
    """
    before, after, change = _misfit(still, blur), _misfit(moved, blur), _energy(moved[0] - moved[1])
    if before <= _SOME_GAIN * after or size < _SMALLEST_SHIFT:
        return False
    return before > _CLEAR_GAIN * after or after < change * min(_WEAK_MISFIT, (size / _MIMICS) ** 2)


def _taper(size: int) -> np.ndarray:
    inward = np.minimum(np.arange(size), np.arange(size)[::-1]) / (_TAPER_SHARE * size)
    return np.sin(math.pi / 2 * np.minimum(inward, 1)) ** 2


def _energy(spectrum: np.ndarray) -> float:
    return float(np.vdot(spectrum, spectrum).real)


def _moved(spectra: np.ndarray, frequencies: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    return np.vstack([spectra[:2] * np.exp(1j * (shifts @ frequencies)), spectra[2]])


def _fit(terms: np.ndarray, target: np.ndarray, rcond: float = 1e-10) -> tuple[np.ndarray, float]:
    """Real least-squares weights of complex terms, and the energy that they leave."""
    normal, projection = (terms.conj() @ terms.T).real, (terms.conj() @ target).real
    weights = np.linalg.lstsq(normal, projection, rcond)[0]
    return weights, _energy(target - weights @ terms)


def _misfit(spectra: np.ndarray, blur: np.ndarray) -> float:
    """What is not linear in z, and is not the softening that defocus brings either."""
    before, after, focus = spectra
    return _fit(np.stack([blur * focus, blur**2 * focus]), before + after - 2 * focus)[1]


def _search(spectra: np.ndarray, shape: tuple[int, ...], reach: int) -> np.ndarray:
    """The best of all pairs of whole shifts. The misfit is a sum of three correlations."""
    between, first, second = (
        np.asarray(fft.irfft2(spectra[a] * spectra[b].conj(), shape))
        for a, b in ((0, 1), (0, 2), (1, 2))
    )
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    cost = between[y[:, None] - y, x[:, None] - x] - 2 * (first[y, x][:, None] + second[y, x])
    # A phase object may vanish in focus. Then only the difference is known: take the least shifts.
    size = y**2 + x**2
    cost += 1e-4 * np.ptp(cost) * (size[:, None] + size)
    best = list(np.unravel_index(cost.argmin(), cost.shape))
    return np.stack([y[best], x[best]], axis=1).astype(float)


def _refine(spectra: np.ndarray, frequencies: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Gauss-Newton steps."""
    for _ in range(_REFINEMENTS):
        moved = _moved(spectra, frequencies, shifts)
        slopes = (1j * moved[:2, None] * frequencies).reshape(4, -1)
        step = _fit(slopes, 2 * moved[2] - moved[0] - moved[1], rcond=0.02)[0]
        shifts = shifts + np.clip(step, -1, 1).reshape(2, 2)
    return shifts


def undo_drift(planes: np.ndarray, drift: np.ndarray) -> None:
    """Moves the planes back, in place. Where one has no data, all show the middle plane."""
    if not drift.any():
        return
    for plane, shift in zip(planes, drift, strict=True):
        if shift.any():
            plane[:] = _shifted(_shifted(plane, shift[0], 0), shift[1], 1)
    focus = middle(planes).copy()
    top, left = np.ceil(np.maximum(-drift, 0).max(axis=0)).astype(int)
    bottom, right = focus.shape - np.ceil(np.maximum(drift, 0).max(axis=0)).astype(int)
    for margin in (np.s_[:top, :], np.s_[bottom:, :], np.s_[:, :left], np.s_[:, right:]):
        planes[:, *margin] = focus[margin]


def _shifted(plane: np.ndarray, shift: float, axis: int) -> np.ndarray:
    """Each pixel takes the value `shift` further on. Cubic, since blur would pass for defocus."""
    whole, t = int(shift // 1), shift % 1
    weights = [
        -t * (1 - t) ** 2,
        (3 * t - 5) * t * t + 2,
        ((4 - 3 * t) * t + 1) * t,
        (t - 1) * t * t,
    ]
    margins = [(abs(whole) + 2,) * 2 if each == axis else (0, 0) for each in (0, 1)]
    padded, out = np.pad(plane, margins, mode="edge").swapaxes(0, axis), np.zeros_like(plane)
    for start, weight in enumerate(weights, abs(whole) + whole + 1):
        out += padded[start : start + plane.shape[axis]].swapaxes(0, axis) * np.float32(weight / 2)
    return out
