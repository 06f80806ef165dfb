"""Time a 1722 × 1722 stack of simulated lung to all its maps. The target is 0.3 s.

The peer is the textbook solver, with two-dimensional cosine transforms and SciPy's filters. It does
not look for drift.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from common import COMMAND, best_seconds, describe_machine, run_command
from scipy import fft, ndimage

from optibiopsy.acquire.tile import PixelFormat
from optibiopsy.analysis.phase.retrieval import Retriever
from optibiopsy.analysis.phase.settings import PhaseSettings
from optibiopsy.simulators.optics import dic
from optibiopsy.simulators.specimens import Patch, make_specimen

PIXEL_UM, K = 0.082, 2 * np.pi / 0.55


def textbook(stack: np.ndarray) -> np.ndarray:
    planes = stack[:, 0] / stack.mean(axis=(1, 2, 3), dtype=np.float32)[:, None, None]
    fy, fx = (np.pi * np.arange(n, dtype=np.float32) / (n * PIXEL_UM) for n in planes.shape[1:])
    laplacian = -(fy[:, None] ** 2 + fx**2)
    laplacian[0, 0] = np.inf

    def invert(source: np.ndarray) -> np.ndarray:
        return fft.idctn(fft.dctn(source, workers=-1) / laplacian, workers=-1)

    flows = np.gradient(invert(-K * (planes[2] - planes[0]) / 2), PIXEL_UM)
    light = np.maximum(planes[1], 0.1)
    phase = invert(sum(np.gradient(flows[n] / light, PIXEL_UM, axis=n) for n in (0, 1)))
    mu_s = ndimage.uniform_filter(2 * (1 - np.cos(phase - phase.mean())) / 4, 13)
    squares = sum(each**2 for each in np.gradient(phase, PIXEL_UM))
    return 1 - ndimage.uniform_filter(squares / (2 * (1.33 * K) ** 2 * 4), 13) / mu_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=1722)
    side = parser.parse_args().side
    describe_machine()
    wide, inner = dic.surroundings(Patch(0, 0, PIXEL_UM, side, side))
    planes = dic.planes(dic.phase_rad(make_specimen("lung-cancer"), wide), photons=1e4)
    drifting = [ndimage.shift(p, s, order=1) for p, s in zip(planes, (-3.4, 0, 4.2), strict=True)]
    still, moved = (
        (1500 * np.array(each)[:, None, *inner]).astype(np.uint16, order="C")
        for each in (planes, drifting)
    )
    format = PixelFormat(channels=("DIC",), planes=3, dtype="uint16", pixel_um=PIXEL_UM)
    retriever = Retriever(PhaseSettings(dz_um=1), format)
    ours, peer = (
        best_seconds(lambda: retriever.retrieve(still)),
        best_seconds(lambda: textbook(still)),
    )
    print(f"stack to all maps: {ours:.3f} s; textbook: {peer:.3f} s ({peer / ours:.1f} times)")
    steady = Retriever(PhaseSettings(dz_um=1, max_drift_um=0), format)
    print(f"without the search for drift: {best_seconds(lambda: steady.retrieve(still)):.3f} s")
    print(f"with drift to undo: {best_seconds(lambda: retriever.retrieve(moved)):.3f} s")
    with tempfile.TemporaryDirectory() as folder:
        tifffile.imwrite(source := Path(folder, "stack.tif"), still[:, 0], photometric="minisblack")
        options = ["--out", Path(folder, "out"), "--pixel-um", PIXEL_UM, "--set", "dz_um=1"]
        cost = run_command([*COMMAND, "analyze", "phase", source, *options])
    print(f"the whole command, with files and report: {cost.seconds:.1f} s, {cost.peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
