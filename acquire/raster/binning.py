"""Raw detector samples into pixels, line by line, without the GIL.

A pixel is the mean of the samples between its two edges, each weighted by the share of its
interval that lies inside. Edges are real numbers, so uneven bins and a lag of a fraction of a
sample cost nothing extra: both only change a table of weights that every line shares.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from .channel import Detector
from .waveform import LineTiming

_LANES = 16
_ONE = 1 << 14  # the weights of a pixel sum to this, so 32 bits hold the weighted sum


@intrinsic
def _dot(_: Any, samples: Any, start: Any, weights: Any, row: Any) -> Any:
    """samples[start:][:16] · weights[row:][:16] as one vector operation.

    LLVM does not vectorise so short a loop unaided; this form is four times as fast.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        short, wide = (ir.VectorType(ir.IntType(bits), _LANES) for bits in (16, 32))

        def load(which: int) -> Any:
            array = context.make_array(signature.args[which])(context, builder, args[which])
            pointer = builder.bitcast(
                builder.gep(array.data, [args[which + 1]]), short.as_pointer()
            )
            return builder.sext(builder.load(pointer, align=2), wide)

        name = f"llvm.vector.reduce.add.v{_LANES}i32"
        total = builder.module.globals.get(name) or ir.Function(
            builder.module, ir.FunctionType(ir.IntType(32), [wide]), name
        )
        return builder.call(total, [builder.mul(load(0), load(2))])

    return types.int32(samples, start, weights, row), build


@njit(nogil=True, cache=True)
def _bin_lines(
    samples: np.ndarray,
    origins: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    sign: int,
    offset: int,
    out: np.ndarray,
) -> None:
    """Fills out[line] from the samples that follow origins[line]."""
    pixels = len(starts)
    groups = len(weights) // (pixels * _LANES)
    sums = np.empty(pixels, np.int32)
    for line in range(len(origins)):
        origin = origins[line]
        for pixel in range(pixels):
            sums[pixel] = _dot(samples, origin + starts[pixel], weights, pixel * _LANES)  # pyright: ignore[reportCallIssue]
        for group in range(1, groups):
            origin += _LANES
            for pixel in range(pixels):
                row = (group * pixels + pixel) * _LANES
                sums[pixel] += _dot(samples, origin + starts[pixel], weights, row)  # pyright: ignore[reportCallIssue]
        target = out[line]
        for pixel in range(pixels):
            value = np.int32(np.int32(sign) * sums[pixel] + np.int32(offset)) >> 14
            target[pixel] = min(max(value, -32768), 32767)


@njit(nogil=True, cache=True)
def count_saturated(samples: np.ndarray, full_scale: int) -> int:
    """How many samples lie on either rail of the converter."""
    count = np.int32(0)
    high, low = np.int16(full_scale), np.int16(-full_scale)
    for index in range(len(samples)):
        count = np.int32(count + ((samples[index] >= high) | (samples[index] <= low)))
    return int(count)


def _weight_table(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's first sample, and weights as (group, pixel, lane). Sample i spans i ± ½."""
    low, high = edges[:-1, None] + 0.5, edges[1:, None] + 0.5
    starts = np.floor(low)
    groups = math.ceil((np.ceil(high) - starts).max() / _LANES)
    bounds = starts + np.arange(groups * _LANES + 1)
    covered = np.rint(np.clip((bounds - low) / (high - low), 0, 1) * _ONE)
    weights = np.diff(covered).astype(np.int16).reshape(len(starts), groups, _LANES)
    return starts[:, 0].astype(np.int64), weights.transpose(1, 0, 2)


class Binner:
    """Reconstructs the lines of a frame for one mirror lag."""

    def __init__(self, timing: LineTiming, detectors: Sequence[Detector], lag_s: float) -> None:
        self.timing, self._detectors = timing, detectors
        self._tables: list[list[tuple[np.ndarray, np.ndarray]]] = []
        self._reach = (0, 0)
        for detector in detectors:
            edges = timing.edges + (lag_s - detector.delay_s) * timing.rate_hz
            starts, weights = _weight_table(edges)
            forth = starts, weights.ravel()
            back = starts[::-1].copy(), weights[:, ::-1].ravel()
            self._tables.append([forth, back if timing.bidirectional else forth])
            end = int(starts[-1]) + len(weights) * _LANES
            self._reach = min(self._reach[0], int(starts[0])), max(self._reach[1], end)

    def padded_length(self, samples: int) -> int:
        """The buffer that a frame of `samples` needs: vectors read a little past its end."""
        return max(samples, self._origin(self.timing.lines - 1) + self._reach[1])

    def lines_within(self, samples: int) -> int:
        """How many lines the first `samples` samples of a frame complete."""
        lines = (samples - self._origin(0) - self._reach[1]) // self.timing.period + 1
        return min(max(lines, 0), self.timing.lines)

    def bin(self, samples: np.ndarray, out: np.ndarray, first: int, stop: int) -> None:
        """Fills out[channel, first:stop] from a frame's int16 samples[channel]."""
        if self._origin(0) + self._reach[0] < 0 or samples.shape[1] < self.padded_length(0):
            raise ValueError("the lag reaches outside the frame's samples")
        for channel, detector in enumerate(self._detectors):
            sign = -1 if detector.inverted else 1
            offset = round((0.5 - sign * detector.dark) * _ONE)
            for line in range(first, min(first + 2, stop)):
                origins = self._origin(0) + np.arange(line, stop, 2) * self.timing.period
                starts, weights = self._tables[channel][line % 2]
                target = out[channel, line:stop:2]
                _bin_lines(samples[channel], origins, starts, weights, sign, offset, target)

    def _origin(self, line: int) -> int:
        return self.timing.first_sample + line * self.timing.period


def compile_kernels() -> None:
    """Compiling takes seconds the first time, which must not happen under a light lease."""
    timing = LineTiming(1.0, 5, 0, 8, np.arange(5.0), True)
    samples, out = np.zeros((1, 64), np.int16), np.empty((1, 5, 4), np.int16)
    binner = Binner(timing, [Detector()], 0.0)
    binner.bin(samples, out, 0, 5)
    binner.bin(samples, out, 0, 1)  # a single line is a contiguous array: another signature
    count_saturated(samples[0], 1)
