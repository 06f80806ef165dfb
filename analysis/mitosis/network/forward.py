"""The trained network in NumPy. Importing torch would take longer than searching a field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .shape import MEAN, SPREAD

_BATCH_NORM_EPSILON = 1e-5
_STRIP_VALUES = 150_000
"""Of the unrolled windows that go into one matrix product. So many stay in the cache."""


@dataclass(frozen=True)
class _Convolution:
    """Without padding, on (sample, y, x, channel), with its batch statistics folded in."""

    weights: np.ndarray
    """(y, x, input, output)"""
    bias: np.ndarray
    stride: int

    @classmethod
    def of(
        cls, stored: Mapping[str, np.ndarray], name: str, norm: str = "", stride: int = 1
    ) -> Self:
        weights = stored[f"{name}.weight"].astype(np.float32).transpose(2, 3, 1, 0)
        if not norm:
            return cls(weights.copy(), stored[f"{name}.bias"], stride)
        gain = stored[f"{norm}.weight"] / np.sqrt(
            stored[f"{norm}.running_var"] + _BATCH_NORM_EPSILON
        )
        bias = stored[f"{norm}.bias"] - stored[f"{norm}.running_mean"] * gain
        return cls(np.ascontiguousarray(weights * gain), bias, stride)

    def __call__(
        self, x: np.ndarray, skip: np.ndarray | None = None, rectify: bool = True
    ) -> np.ndarray:
        side, outputs = len(self.weights), len(self.bias)
        windows = sliding_window_view(x, (side, side), (1, 2))[:, :: self.stride, :: self.stride]
        windows, matrix = windows.transpose(0, 1, 2, 4, 5, 3), self.weights.reshape(-1, outputs)
        count, height, width = windows.shape[:3]
        out = np.empty((count, height, width, outputs), np.float32)
        rows = max(1, _STRIP_VALUES // (width * len(matrix)))
        samples, bias = max(1, rows // height), np.tile(self.bias, (width, 1))
        for first in range(0, count, samples):
            for top in range(0, height, rows):
                part = slice(first, first + samples), slice(top, top + rows)
                strip = out[part]
                np.matmul(
                    windows[part].reshape(-1, len(matrix)), matrix, strip.reshape(-1, outputs)
                )
                strip += bias
                if skip is not None:
                    strip += skip[part]
                if rectify:
                    np.maximum(strip, 0, out=strip)
        return out


class Forward:
    """Takes uint8 (sample, y, x, RGB), and gives (sample, y, x) logits."""

    _POOLED_ROWS = 8

    def __init__(self, stored: Mapping[str, np.ndarray], widths: Sequence[int]) -> None:
        self._first, self._blocks = _Convolution.of(stored, "conv1", "bn1", 2), []
        for number, (before, after) in enumerate(pairwise([widths[0], *widths])):
            at, stride = f"blocks.{number}.", 1 if before == after else 2
            one = _Convolution.of(stored, f"{at}conv1", f"{at}bn1", stride)
            two = _Convolution.of(stored, f"{at}conv2", f"{at}bn2")
            names = f"{at}downsample.0", f"{at}downsample.1"
            self._blocks.append((one, two, _Convolution.of(stored, *names) if stride > 1 else None))
        self._hidden, self._head = (_Convolution.of(stored, name) for name in ("hidden", "head"))

    def __call__(self, images: np.ndarray) -> np.ndarray:
        x = self._stem(images)
        for one, two, projection in self._blocks:
            y, edge = one(x), 1 + one.stride
            skip = x[:, edge :: one.stride, edge :: one.stride][
                :, : y.shape[1] - 2, : y.shape[2] - 2
            ]
            x = two(y, projection(skip, rectify=False) if projection else skip)
        return self._head(self._hidden(x), rectify=False)[..., 0]

    def _stem(self, images: np.ndarray) -> np.ndarray:
        """The first convolution and the pooling, a few rows at a time to stay in the cache."""
        height, width = ((size - 7) // 4 for size in images.shape[1:3])
        out = np.empty((len(images), height, width, len(self._first.bias)), np.float32)
        for top in range(0, height, self._POOLED_ROWS):
            rows = images[:, 4 * top : 4 * (top + self._POOLED_ROWS) + 7]
            x = rows * np.float32(1 / 255 / SPREAD) - np.float32(MEAN / SPREAD)
            x = self._first(x, rectify=False)
            x = np.maximum(np.maximum(x[:, :-2:2], x[:, 1:-1:2]), x[:, 2::2])
            x = np.maximum(np.maximum(x[:, :, :-2:2], x[:, :, 1:-1:2]), x[:, :, 2::2])
            np.maximum(x, 0, out=out[:, top : top + self._POOLED_ROWS])
        return out
