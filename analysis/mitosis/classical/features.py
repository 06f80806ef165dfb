"""A candidate's shape, and its intensity and texture in each channel: 5 + 23 for each channel."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numba import njit

from ...texture import cooccurrence, run_length
from ...texture.cooccurrence import patch_features
from ...texture.run_length import run_length_features
from .candidates import Candidates
from .channels import channel
from .recipe import Recipe

SHAPE = ("area", "perimeter", "roundness", "elongation", "circle_perimeter")
INTENSITY = ("mean", "median", "variance", "skewness", "kurtosis")
_COOCCURRENCE = tuple(name if name != "mean" else "" for name in cooccurrence.FEATURES)
_FAMILIES = (INTENSITY, _COOCCURRENCE, run_length.FEATURES)
_PLACES = {
    name: (family, column)
    for family, names in enumerate(_FAMILIES)
    for column, name in enumerate(names)
    if name
}
_WIDEST = max(map(len, _FAMILIES))


def feature_names(channels: Sequence[str]) -> tuple[str, ...]:
    return (*SHAPE, *(f"{each}:{name}" for each in channels for name in _PLACES))


def measure(
    pixels: np.ndarray, names: Sequence[str], found: Candidates, recipe: Recipe, pixel_um: float
) -> np.ndarray:
    """The (candidate, feature) values of `recipe.features`. Only those families are computed."""
    wanted: dict[str, list[str]] = defaultdict(list)
    for feature in recipe.features:
        source, _, name = feature.rpartition(":")
        wanted[source].append(name)
    shapes = _shapes(found.masks, pixel_um)
    values = {name: shapes[:, SHAPE.index(name)] for name in wanted.pop("", [])}
    for source, own in wanted.items():
        plane = np.ascontiguousarray(channel(source, pixels, names))
        families = np.isin(np.arange(len(_FAMILIES)), [_PLACES[name][0] for name in own])
        how = families, recipe.levels, recipe.texture == "patch"
        table = _describe(plane, found.corners, found.masks, *how)
        values |= {f"{source}:{name}": table[:, *_PLACES[name]] for name in own}
    return np.stack([values[name] for name in recipe.features], axis=1)


@njit(nogil=True, cache=True)
def _describe(
    plane: np.ndarray,
    corners: np.ndarray,
    masks: np.ndarray,
    families: np.ndarray,
    levels: int,
    whole_patch: bool,
) -> np.ndarray:
    """(candidate, family, feature). Intensity is always of the region."""
    out, side = np.zeros((len(masks), len(families), _WIDEST)), masks.shape[1]
    scratch, everywhere = np.zeros(1 << 16, np.uint16), np.ones((side, side), np.bool_)
    for n in range(len(masks)):
        left, top = corners[n, 0], corners[n, 1]
        grey = plane[top : top + side, left : left + side].copy()
        if families[0]:
            out[n, 0, : len(INTENSITY)] = _intensity(grey, masks[n])
        if levels < 256:
            grey = (grey * levels // 256).astype(np.uint8)
        mask = everywhere if whole_patch else masks[n]
        if families[1]:
            out[n, 1, : len(_COOCCURRENCE)] = patch_features(grey, mask, levels, scratch)
        if families[2]:
            out[n, 2] = run_length_features(grey, mask, levels)
    return out


@njit(nogil=True, cache=True)
def _intensity(grey: np.ndarray, mask: np.ndarray) -> np.ndarray:
    counts, values, inside = np.zeros(256), grey.ravel(), mask.ravel()
    for n in range(len(values)):
        if inside[n]:
            counts[values[n]] += 1
    shares, levels = counts / max(counts.sum(), 1), np.arange(256.0)
    mean = (shares * levels).sum()
    median = np.searchsorted(counts.cumsum(), counts.sum() / 2)
    variance = (shares * (levels - mean) ** 2).sum()
    scores = (levels - mean) / max(math.sqrt(variance), 1e-6)
    return np.array(
        [mean, median, variance, (shares * scores**3).sum(), (shares * scores**4).sum()]
    )


@njit(nogil=True, cache=True)
def _shapes(masks: np.ndarray, pixel_um: float) -> np.ndarray:
    """The perimeter is by Crofton's formula, from the crossings of lines in four directions."""
    out = np.zeros((len(masks), len(SHAPE)))
    for n, mask in enumerate(masks):
        area = straight = slanted = sx = sy = sxx = syy = sxy = 0.0
        for y in range(1, len(mask) - 1):
            for x in range(1, len(mask) - 1):
                if mask[y, x]:
                    area, sx, sy = area + 1, sx + x, sy + y
                    sxx, syy, sxy = sxx + x * x, syy + y * y, sxy + x * y
                    straight += (not mask[y, x + 1]) + (not mask[y + 1, x])
                    slanted += (not mask[y + 1, x + 1]) + (not mask[y + 1, x - 1])
        area = max(area, 1.0)
        xx, yy = sxx / area - (sx / area) ** 2 + 1 / 12, syy / area - (sy / area) ** 2 + 1 / 12
        middle, gap = (xx + yy) / 2, math.hypot((xx - yy) / 2, sxy / area - sx * sy / area**2)
        perimeter = max(math.pi / 4 * (straight + slanted / math.sqrt(2)), 1.0) * pixel_um
        circle = 2 * math.sqrt(math.pi * area) * pixel_um
        elongation = math.sqrt((middle + gap) / (middle - gap))
        out[n] = np.array([area * pixel_um**2, perimeter, circle / perimeter, elongation, circle])
    return out
