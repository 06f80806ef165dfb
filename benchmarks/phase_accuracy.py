"""Scattering coefficients of simulated beads and tissue, beside their true values."""

import argparse

import miepython
import numpy as np
from scipy import ndimage

from optibiopsy.acquire.tile import PixelFormat
from optibiopsy.analysis.phase.retrieval import Retriever
from optibiopsy.analysis.phase.scattering import Terms
from optibiopsy.analysis.phase.settings import PhaseSettings
from optibiopsy.simulators.optics import dic
from optibiopsy.simulators.specimens import Patch, make_specimen

SETTINGS = PhaseSettings(dz_um=1, thickness_um=10)


def show(name: str, phase: np.ndarray, pixel_um: float, mask: np.ndarray | None) -> None:
    level, k = phase.mean() if mask is None else 0, SETTINGS.wavenumber(SETTINGS.medium_index)
    values = Terms.of(phase, level, pixel_um, k, 10).average(mask).values()
    print(f"{name:58}", *(f"{value:10.4g}" for value in values))


def compare(
    name: str, true: np.ndarray, pixel_um: float, mask: np.ndarray | None, part: tuple = ()
) -> None:
    show(f"{name}, true phase", true[part], pixel_um, mask)
    format = PixelFormat(channels=("DIC",), planes=3, dtype="float32", pixel_um=pixel_um)
    for index, edges in ((1.0, "auto"), (1.0, "closed") if part else (1.33, "auto")):
        optics, photons = dic.DicOptics(defocus_index=index), 1e4 * (pixel_um / 0.082) ** 2
        stack = dic.planes(true, pixel_um, optics=optics, photons=photons)[:, None, *part]
        settings = SETTINGS.replace(defocus_index=index, edges=edges)
        phase = Retriever(settings, format).retrieve(stack).phase
        misfit = phase - true[part]
        error = misfit.std() / true[part].std()
        if mask is not None:
            error = np.linalg.norm(misfit[mask]) / np.linalg.norm(true[mask])
        show(f"  index {index}, edges {edges}: phase error {error:.0%}", phase, pixel_um, mask)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lungs", type=int, default=4, help="cases of each class")
    lungs = parser.parse_args().lungs
    _, efficiency, _, g = miepython.efficiencies(1.59, 10, 0.55, n_env=1.33)
    print(
        f"SIMULATED; µs, µs′, g. Mie: {efficiency / 10:.4f} {efficiency / 10 * (1 - g):.4f} {g:.4f}"
    )
    squared = (((np.indices((512, 512)) - 255.5) * 0.082) ** 2).sum(axis=0)
    path_um = 2 * np.sqrt(np.maximum(25 - squared, 0)).astype(np.float32)
    for name, step in (("polystyrene", 0.26), ("weak bead", 0.02)):
        compare(name, SETTINGS.wavenumber(step) * path_um, 0.082, squared < 25)
    for seed in range(4):
        noise = np.random.default_rng(seed).standard_normal((512, 512), np.float32)
        noise = ndimage.gaussian_filter(noise, 1 / 0.082, mode="wrap")
        compare("random phase", noise * (0.5 / noise.std()), 0.082, None)
    wide, inner = dic.surroundings(Patch(0, 0, 0.164, 861, 861))
    for seed in range(2 * lungs):
        name = "lung-cancer" if seed < lungs else "lung-normal"
        compare(name, dic.phase_rad(make_specimen(name, seed), wide), 0.164, None, inner)


if __name__ == "__main__":
    main()
