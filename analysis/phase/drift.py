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
_CLEAR_OF_NOISE = 100.0
_ALIKE, _ALL_DIRECTIONS = 0.1, 0.5
# Sums of (before, after, in focus) that should vanish.
_EACH_ALONE = np.array([[1, 0, -1], [0, 1, -1]])
_TOGETHER = np.array([[1, 1, -2]])
_VANISHES_BELOW = 0.2
_TAPER_SHARE = 0.15
_REFINEMENTS, _SETTLED_BLOCKS = 6, 0.01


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
    spectra = np.asarray(fft.rfft2((trio - trio.mean(axis=(1, 2), keepdims=True)) * window))
    weight = _band_above_noise(np.abs(spectra[0] - spectra[1]) ** 2, fineness)
    spectra = spectra * weight
    cone = 2 * math.pi * spread * np.hypot(fy, fx) + 1e-9
    spectra[2] *= np.cos(math.pi * fineness**2) * 2 * special.j1(cone) / cone
    reach = min(math.ceil(reach), _MAX_SEARCH_BLOCKS, min(shape) // 5)
    alone, together = _search(spectra, shape, reach)
    band = weight > 0.05 * weight.max()
    spectra, frequencies = spectra[:, band], 2 * math.pi * np.stack([fy[band], fx[band]])
    alone = _refine(spectra, frequencies, alone, _EACH_ALONE)
    shifts, blur = _refine(spectra, frequencies, together, _TOGETHER), fineness[band] ** 2
    matched, moved = (_moved(spectra, frequencies, each) for each in (alone, shifts))
    # Where the planes look alike, their sum says too little about a steady drift.
    if max(_energy(plane - matched[2]) for plane in matched[:2]) < _ALIKE * _energy(
        matched[2]
    ) and (
        _is_no_relief(matched[2], frequencies)
        or _SOME_GAIN * _misfit(matched, blur) < _misfit(moved, blur)
    ):
        return alone * (np.abs(alone).max() > _SMALLEST_SHIFT * scale)
    if not _is_evident(spectra, moved, blur, np.hypot(*shifts.T).max() / scale):
        return np.zeros((2, 2))
    vanishes = _energy(spectra[2]) < _VANISHES_BELOW * _energy(spectra[0])
    return shifts - shifts.mean(axis=0) if vanishes else shifts


def _band_above_noise(power: np.ndarray, fineness: np.ndarray) -> np.ndarray:
    """Weights that pass neither shading nor fine detail, moved coarser for a smooth object."""
    noise = np.median(power[fineness > 0.7 * fineness.max()])
    weights = [fineness * np.exp(-8 * (fineness * coarser) ** 2) for coarser in (1, 2, 4)]
    clear = (w for w in weights if np.average(power, weights=w**2) > _CLEAR_OF_NOISE * noise)
    return next(clear, weights[-1])


def _is_no_relief(focus: np.ndarray, frequencies: np.ndarray) -> bool:
    """Whether it has detail in all directions, as DIC has not."""
    least, most = np.linalg.eigvalsh((frequencies * np.abs(focus) ** 2) @ frequencies.T)
    return bool(least > _ALL_DIRECTIONS * most)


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
    normal, projection = np.real(terms.conj() @ terms.T), np.real(terms.conj() @ target)
    weights = np.linalg.lstsq(normal, projection, rcond)[0]
    return weights, _energy(target - weights @ terms)


def _misfit(spectra: np.ndarray, blur: np.ndarray) -> float:
    """What is not linear in z, and is not the softening that defocus brings either."""
    before, after, focus = spectra
    return _fit(np.stack([blur * focus, blur**2 * focus]), before + after - 2 * focus)[1]


def _search(spectra: np.ndarray, shape: tuple[int, ...], reach: int) -> np.ndarray:
    """The best whole shifts for each plane alone, and of all pairs for their sum."""
    between, first, second = (
        np.asarray(fft.irfft2(spectra[a] * spectra[b].conj(), shape))
        for a, b in ((0, 1), (0, 2), (1, 2))
    )
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    cost = between[y[:, None] - y, x[:, None] - x] - 2 * (first[y, x][:, None] + second[y, x])
    # A phase object may vanish in focus. Then only the difference is known: take the least shifts.
    size = y**2 + x**2
    cost += 1e-4 * np.ptp(cost) * (size[:, None] + size)
    best = [(first[y, x].argmax(), second[y, x].argmax()), divmod(cost.argmin(), len(cost))]
    return np.stack([y, x], axis=1)[np.array(best)].astype(float)


def _refine(
    spectra: np.ndarray, frequencies: np.ndarray, shifts: np.ndarray, sums: np.ndarray
) -> np.ndarray:
    """Gauss-Newton steps."""
    for _ in range(_REFINEMENTS):
        moved = _moved(spectra, frequencies, shifts)
        slopes = 1j * sums.T[:2, None, :, None] * (moved[:2, None] * frequencies)[:, :, None]
        step = _fit(slopes.reshape(4, -1), -(sums @ moved).ravel(), rcond=0.02)[0]
        shifts = shifts + np.clip(step, -1, 1).reshape(2, 2)
        if np.abs(step).max() < _SETTLED_BLOCKS:
            break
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
