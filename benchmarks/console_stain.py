"""The physical virtual H&E stain: time for each megapixel, and how well it finds nuclei."""

import argparse

import numpy as np
from common import best_seconds, describe_machine

from optibiopsy.acquire.tile import RGB, PixelFormat
from optibiopsy.analysis.stain.physical import PhysicalStain
from optibiopsy.simulators.optics.two_photon import emission
from optibiopsy.simulators.specimens import NUCLEI, Patch, make_specimen

MULTIPHOTON = PixelFormat(channels=("TPF", "SHG"), dtype="int16", pixel_um=0.5)
DUV = PixelFormat(channels=RGB, dtype="uint16", pixel_um=0.46, modality="duv")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    describe_machine()
    rng, patch = np.random.default_rng(0), Patch(0, 0, 0.5, 1024, 1024)
    for name in ("colon-healthy", "colon-adenoma", "colon-carcinoma"):
        specimen = make_specimen(name, seed=11)
        tile = (100 * rng.poisson(40 * emission(specimen, patch))).astype(np.int16)[None]
        rgb = PhysicalStain.fit([tile], MULTIPHOTON)(tile).astype(int)
        blue, nuclei = rgb[..., 2] > rgb[..., 0] + 10, specimen.render(patch)[NUCLEI] > 0.5
        dice = 2 * (blue & nuclei).sum() / (blue.sum() + nuclei.sum())
        print(f"simulated {name}: blue pixels against true nuclei, Dice {dice:.2f}")
    frame = rng.integers(0, 4096, (1, 3, 2048, 2592), np.uint16)
    for name, pixels, format in (("multiphoton", tile, MULTIPHOTON), ("deep-UV", frame, DUV)):
        stain = PhysicalStain.fit([pixels], format)
        seconds = best_seconds(lambda stain=stain, pixels=pixels: stain(pixels))
        print(f"{name}: {1e9 * seconds / pixels[0, 0].size:.1f} ms a megapixel (target 20)")


if __name__ == "__main__":
    main()
