"""What every camera shares: blur by the lens, and a sensor that counts photons."""

import math
from collections.abc import Callable

import numpy as np

from ..specimens import Patch
from ..specimens.drawing import kernel

ELECTRONS_AT_FULL_SCALE = 10_000.0
READ_NOISE_ELECTRONS = 12.0
BLACK_LEVEL = 3 / 255
"""As a share of full scale."""
_NOISE = np.random.default_rng(0).standard_normal(1 << 17, np.float32)
_NOISE_RUN = 1 << 11
_STRIP_PIXELS = 1 << 19


def blurred(render: Callable[[Patch], np.ndarray], patch: Patch, sigma_um: float) -> np.ndarray:
    """A (plane, y, x) rendering seen through a Gaussian, with its surroundings taken in."""
    sigma_px = sigma_um / patch.pitch_um
    margin = math.ceil(2.5 * sigma_px)
    taps = np.exp(-0.5 * (np.arange(-margin, margin + 1) / sigma_px) ** 2)
    wider = patch.grown(margin)
    return _convolve(
        np.ascontiguousarray(render(wider), np.float32), (taps / taps.sum()).astype(np.float32)
    )


def in_strips(render: Callable[[Patch], np.ndarray], patch: Patch, planes: int) -> np.ndarray:
    """Renders a large patch a few rows at a time, which keeps the work in the cache."""
    out, rows = np.empty((planes, *patch[3:]), np.float32), max(_STRIP_PIXELS // patch.width, 1)
    for top in range(0, patch.height, rows):
        y_um, height = patch.y_um + top * patch.pitch_um, min(rows, patch.height - top)
        out[:, top : top + rows] = render(patch._replace(y_um=y_um, height=height))
    return out


def digitise(
    light: np.ndarray,
    random: np.random.Generator,
    exposure: float = 1.0,
    gain: float = 1.0,
    bits: int = 8,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Pixel values with shot noise, read noise and a black level, for an array of any shape.

    `light` times `exposure` is the share of the sensor's well that fills.
    """
    flat = np.ascontiguousarray(light, np.float32).reshape(-1)
    out = np.empty(light.shape, np.uint8 if bits <= 8 else np.uint16) if out is None else out
    starts = random.integers(len(_NOISE) - _NOISE_RUN, size=-(-len(flat) // _NOISE_RUN))
    top = 2**bits - 1
    electrons, per_electron = (
        exposure * ELECTRONS_AT_FULL_SCALE,
        top * gain / ELECTRONS_AT_FULL_SCALE,
    )
    levels = np.float32(electrons), np.float32(per_electron), np.float32(top)
    _count(flat, _NOISE, starts, *levels, out.reshape(-1))
    return out


@kernel
def _count(
    light: np.ndarray,
    noise: np.ndarray,
    starts: np.ndarray,
    electrons: np.float32,
    counts_per_electron: np.float32,
    top: np.float32,
    out: np.ndarray,
) -> None:
    """Draws the noise as runs from a table: fresh numbers would cost more than a frame time."""
    black, read = np.float32(BLACK_LEVEL * top + 0.5), np.float32(READ_NOISE_ELECTRONS**2)
    for run, start in enumerate(starts):
        source = light[run * _NOISE_RUN : (run + 1) * _NOISE_RUN]
        target, draws = out[run * _NOISE_RUN :], noise[start:]
        for n in range(len(source)):
            mean = max(source[n] * electrons, np.float32(0))
            value = black + (mean + np.sqrt(mean + read) * draws[n]) * counts_per_electron
            target[n] = np.int32(min(max(value, np.float32(0)), top))


@kernel
def _convolve(planes: np.ndarray, taps: np.ndarray) -> np.ndarray:
    count, height, width = planes.shape
    out = np.zeros((count, height - len(taps) + 1, width - len(taps) + 1), np.float32)
    column_sums = np.empty(width, np.float32)
    for plane in range(count):
        for row in range(out.shape[1]):
            column_sums[:] = 0
            for offset, tap in enumerate(taps):
                source = planes[plane, row + offset]
                for n in range(width):
                    column_sums[n] += tap * source[n]
            target = out[plane, row]
            for offset, tap in enumerate(taps):
                source = column_sums[offset:]
                for n in range(len(target)):
                    target[n] += tap * source[n]
    return out
