"""Pairs of images with a known transform, for the registration benchmarks and tests.

They are moved with SciPy, so they share no code with the product's own resampling.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.metrics import normalized_mutual_information

from optibiopsy.acquire.images import Image
from optibiopsy.acquire.tile import RGB, PixelFormat
from optibiopsy.simulators.optics import deep_uv, two_photon
from optibiopsy.simulators.optics.transmitted import Brightfield
from optibiopsy.simulators.specimens import Patch, make_specimen

Random = np.random.Generator
Mapping = Callable[[np.ndarray], np.ndarray]
Pair = tuple[np.ndarray, np.ndarray]
Maker = Callable[[Random], Pair]


@dataclass(frozen=True)
class Case:
    fixed: np.ndarray
    moving: np.ndarray
    """Both (channel, y, x)."""
    to_fixed: Mapping
    """The truth, for (..., x or y) points of the moving image."""

    def images(self) -> tuple[Image, Image]:
        return as_image(self.fixed), as_image(self.moving)

    def points(self) -> tuple[np.ndarray, np.ndarray]:
        """Matching points of the fixed and the moving image, wherever both have pixels."""
        height, width = self.moving.shape[1:]
        axes = np.linspace(0, width, 40), np.linspace(0, height, 40)
        moving = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
        fixed = self.to_fixed(moving)
        inside = ((fixed >= 0) & (fixed <= self.fixed.shape[:0:-1])).all(axis=1)
        return fixed[inside], moving[inside]

    def errors(self, to_fixed: Mapping) -> np.ndarray:
        fixed, moving = self.points()
        return np.hypot(*(to_fixed(moving) - fixed).T)


def as_image(pixels: np.ndarray) -> Image:
    channels = {1: ("C0",), 2: ("TPF", "SHG"), 3: RGB}[len(pixels)]
    return Image.from_array(pixels[None], PixelFormat(channels=channels, dtype=pixels.dtype.name))


def smooth_noise(random: Random, shape: tuple[int, ...], sigma_px: float) -> np.ndarray:
    noise = ndimage.gaussian_filter(random.normal(size=shape), sigma_px, mode="wrap")
    return (noise - noise.mean()) / noise.std()


def moved(
    fixed: np.ndarray,
    other: np.ndarray,
    random: Random,
    *,
    scales: tuple[float, float] = (1, 1),
    shift: float = 0.12,
    bend_px: float = 0,
    mirror: bool = False,
    whole: bool = False,
    fill: int = 0,
) -> Case:
    """Turns `other` by any angle on a padded canvas: of its own size, or its `whole` size scaled.

    `shift` is a share of the side, and `bend_px` the RMS length of a smooth deformation.
    """
    size = np.array(other.shape[:0:-1], float)
    scale, angle = np.exp(random.uniform(*np.log(scales))), random.uniform(0, 2 * np.pi)
    canvas = np.round(size * scale if whole else size)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) / scale
    turn = turn * [-1 if mirror else 1, 1]
    centre = size / 2 + random.uniform(-shift, shift, 2) * size
    waves = random.normal(size=(12, 2)) * 1.5 * np.pi / size.max()
    phases, amounts = random.uniform(0, 7, 12), random.normal(size=(12, 2))
    amounts *= bend_px / np.sqrt((amounts**2).sum() / 2)

    def to_fixed(points: np.ndarray) -> np.ndarray:
        rigid = (points - canvas / 2) @ turn.T + centre
        return rigid + np.sin(rigid @ waves.T + phases) @ amounts if bend_px else rigid

    points = np.stack(np.meshgrid(*(np.arange(n) + 0.5 for n in canvas)), axis=-1)
    where = np.moveaxis(to_fixed(points) - 0.5, -1, 0)[::-1]
    blur = 0.5 * np.sqrt(max(1 / scale**2 - 1, 0))
    planes = [ndimage.gaussian_filter(plane.astype(np.float32), blur) for plane in other]
    planes = [ndimage.map_coordinates(plane, where, order=1, cval=fill) for plane in planes]
    return Case(fixed, np.rint(planes).astype(other.dtype), to_fixed)


@functools.cache
def real_pair(data: Path, number: int) -> Pair:
    """H&E and SHG. The files are about 10 px apart, so the SHG is shifted into place."""
    stem = f"{data}/shg/2B_D9_ROI{number}"
    stained = tifffile.imread(f"{stem}_HE.tif").transpose(2, 0, 1)
    shg = tifffile.imread(f"{stem}.tif")
    return stained, ndimage.shift(shg, -offset_px(stained, shg), order=0)[None]


def offset_px(stained: np.ndarray, shg: np.ndarray) -> np.ndarray:
    """The (y, x) shift of greatest mutual information by scikit-image, to 2 px and then to 1."""
    redness = (stained[0] / np.maximum(stained[1], 1))[20:-20:3, 20:-20:3]
    signal = np.sqrt(shg)

    def information(shift: np.ndarray) -> float:
        y, x = shift
        return normalized_mutual_information(
            redness, signal[20 + y : y - 20 : 3, 20 + x : x - 20 : 3], bins=16
        )

    best = np.zeros(2, int)
    for steps in (range(-16, 17, 4), range(-2, 3)):
        best = max(best + np.array(list(itertools.product(steps, steps))), key=information)
    return best


def patchwork(data: Path, random: Random) -> Pair:
    """Real pairs at a quarter of their size, turned and joined: as detailed as a whole core."""
    layers = np.zeros((4, 512, 512), np.uint8)
    centres = (np.mgrid[:6, :6].reshape(2, -1).T + random.uniform(0.3, 0.7, (36, 2))) * 512 / 6
    points = np.moveaxis(np.mgrid[:512, :512], 0, -1)
    owners = KDTree(centres).query(points)[1]
    for number, centre in enumerate(centres):
        small = _quarter(data, 1 + number % 2)
        turn = random.uniform(0.8, 1.1) * np.exp(1j * random.uniform(0, 7))
        where = (points[owners == number] - centre) @ [1, random.choice([1j, -1j])] * turn
        where = 64 + np.stack([where.real, where.imag])
        for layer, source in zip(layers, small, strict=True):
            layer[owners == number] = ndimage.map_coordinates(source, where, order=1, mode="mirror")
    return layers[:3], layers[3:]


@functools.cache
def _quarter(data: Path, number: int) -> np.ndarray:
    return np.concatenate(real_pair(data, number)).reshape(4, 128, 4, 128, 4).mean(axis=(2, 4))


def thinned(shg: np.ndarray, random: Random, share: float) -> np.ndarray:
    """Keeps the signal in patches that cover `share` of the area, over noise."""
    field = smooth_noise(random, shg.shape[1:], shg.shape[1] / 40)
    gate = np.clip(4 * (field - np.quantile(field, 1 - share)) + 0.5, 0, 1)
    return np.minimum(8 * random.poisson(shg * gate / 8 + 0.1), 255).astype(np.uint8)


def simulated(
    specimen: str, modality: str, random: Random, side_px: int = 512, pixel_um: float = 2.0
) -> Pair:
    """H&E, and `tpf`, `shg`, `multiphoton` or `duv`. A path is a real H&E image, taken as such."""
    tissue = make_specimen(specimen, int(random.integers(1000)))
    if Path(specimen).exists():
        x_um, y_um = random.uniform(0, 1, 2) * np.maximum(
            [1100, 1480] - np.array(side_px * pixel_um), 0
        )
    else:
        x_um, y_um = random.uniform(0, 400, 2)
    patch = Patch(x_um, y_um, pixel_um, side_px, side_px)
    stained = 235 * Brightfield(tissue).transmittance(patch)
    stained = np.clip(random.normal(stained, 2), 0, 255).astype(np.uint8)
    if modality == "duv":
        return stained, deep_uv.frame(tissue, patch)
    light = np.maximum(two_photon.emission(tissue, patch), 0)
    # Real brightness does not follow the stain as closely as the simulator's does.
    for sigma_px in (1.0, 12.0):
        light *= np.exp([0.35 * smooth_noise(random, light.shape[1:], sigma_px) for _ in light])
    counts = np.minimum(5 * random.poisson(20 * light), 255).astype(np.uint8)
    return stained, counts[{"tpf": [0], "shg": [1], "multiphoton": [0, 1]}[modality]]


def as_core(stained: np.ndarray, other: np.ndarray) -> Pair:
    """Cuts a disc, as of a tissue microarray, whose outline fits at every angle."""
    side = stained.shape[1]
    y, x = np.mgrid[:side, :side] - side / 2
    disc = np.hypot(x, y) < 0.45 * side
    glass = np.percentile(stained, 99.5, axis=(1, 2), keepdims=True).astype(np.uint8)
    return np.where(disc, stained, glass), other * disc
