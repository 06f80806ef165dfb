"""Refining a shift to a small part of a pixel, by maximum likelihood in the frequency domain."""

import functools

import numpy as np
from scipy import fft

_RINGS = 24
_TOP_FREQUENCY = 0.36
"""In cycles a pixel. Aliasing and earlier interpolation bend the phases above it."""
_LEAKAGE = 1e-4
"""The share of the strongest ring that the window spreads into the others."""
_MODEL_ERROR = 0.01
"""The share of the signal's power that differs between the views even without noise."""


def taper(length: int, offset: float = 0.0) -> np.ndarray:
    """A window that is flat but for its ends, moved by `offset` pixels."""
    at = np.arange(length, dtype=np.float32) + np.float32(0.5 - offset)
    inside = np.minimum(at, length - at) / min(12.0, length / 5)
    return np.sin(np.float32(np.pi / 2) * np.clip(inside, 0, 1)) ** 2


def fast_shape(height: int, width: int) -> tuple[int, int]:
    """The smallest size of quick FFT that holds this one."""
    return fft.next_fast_len(height, True) or height, fft.next_fast_len(width, True) or width


def centred(views: np.ndarray) -> np.ndarray:
    """Without the mean of each row and column, where shading and a sensor's stripes lie."""
    views = views - views.mean(axis=-2, keepdims=True)
    views -= (np.einsum("...x->...", views) / views.shape[-1])[..., None]
    return views


def refine(views: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The shift between two (channel, y, x) views that is near `guess`, and its standard errors."""
    height, width = views.shape[2:]
    level = centred(views * _balance(views))
    for view, (dy, dx) in zip(level, (guess / 2, -guess / 2), strict=True):
        # A window that stayed in place would pull the result towards a whole number of pixels.
        view *= taper(height, dy)[:, None] * taper(width, dx)
    shape = fast_shape(height, width)
    ky, kx, rings, counts = _frequencies(shape)
    spectra = np.asarray(fft.rfft(level, shape[1]))[..., : len(kx)]
    first, second = np.asarray(fft.fft(spectra, shape[0], axis=2))
    first *= _ramp(ky, guess[0])[:, None] * _ramp(kx, guess[1])
    cross, apart = first * second.conj(), np.abs(first - second) ** 2

    def ring_means(values: np.ndarray) -> np.ndarray:
        return np.bincount(rings[::3].ravel(), values[::3].ravel(), _RINGS + 1) / counts

    total = np.zeros(cross.shape[1:], np.complex64)
    for channel, difference in zip(cross, apart, strict=True):
        weights = _weights(ring_means(channel.real), ring_means(difference) / 2, counts)
        total += channel * weights.take(rings)
    total[:, 0] /= 2  # the only column whose mirror image is in the array too
    climbed = _climb(total, ky, kx)
    return None if climbed is None else (guess + climbed[0], climbed[1])


def _balance(views: np.ndarray) -> np.ndarray:
    """Gains that undo the views' opposite vignetting across the overlap, which biases the shift."""
    axis = 2 if views.shape[2] > views.shape[3] else 3
    profiles = views.mean(axis=axis) + np.float32(1e-3)
    at = np.linspace(-1, 1, profiles.shape[-1], dtype=np.float32)
    ratio = np.log(profiles[0] / profiles[1])
    half = (ratio.mean(axis=1, keepdims=True) + (ratio @ at / (at @ at))[:, None] * at) / 2
    return np.expand_dims(np.exp(np.stack([-half, half])), axis)


@functools.lru_cache(64)
def _frequencies(shape: tuple[int, int]) -> tuple[np.ndarray, ...]:
    fy, fx = fft.fftfreq(shape[0]), fft.rfftfreq(shape[1])
    fx = fx[fx <= _TOP_FREQUENCY]
    rings = np.minimum(np.hypot(fy[:, None], fx) * (_RINGS / _TOP_FREQUENCY), _RINGS).astype(int)
    counts = np.maximum(np.bincount(rings[::3].ravel(), minlength=_RINGS + 1), 1)
    return 2 * np.pi * fy, 2 * np.pi * fx, rings, counts


def _ramp(k: np.ndarray, shift: float) -> np.ndarray:
    return np.exp(1j * k * shift).astype(np.complex64)


def _weights(signal: np.ndarray, noise: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Hannan and Thomson's weights. A ring counts only for the signal that chance cannot give."""
    signal = np.maximum(signal - 1.5 * noise / np.sqrt(counts), 0)
    noise = noise + _MODEL_ERROR * signal + _LEAKAGE * signal.max() + 1e-12
    weights = signal / (noise * (noise + 2 * signal))
    weights[-5:] *= np.linspace(0.8, 0, 5)
    return weights.astype(np.float32)


def _climb(cross: np.ndarray, ky: np.ndarray, kx: np.ndarray) -> tuple[np.ndarray, ...] | None:
    """Newton's method on the correlation, whose curvature at the top gives the errors."""
    shift, orders = np.zeros(2), np.arange(3)[:, None]
    down, across = (((1j * k) ** orders).astype(np.complex64) for k in (ky, kx))
    for _ in range(6):
        d = ((down * _ramp(ky, shift[0])) @ cross @ (across * _ramp(kx, shift[1])).T).real
        bend = -np.array([[d[2, 0], d[1, 1]], [d[1, 1], d[0, 2]]], float)
        if bend[0, 0] <= 0 or np.linalg.det(bend) <= 1e-12:
            return None
        inverse = np.linalg.inv(bend)
        step = inverse @ (d[1, 0], d[0, 1])
        shift += np.clip(step, -0.5, 0.5)
        if np.abs(step).max() < 0.02:
            return shift, np.sqrt(inverse.diagonal() / 2)
    return None
