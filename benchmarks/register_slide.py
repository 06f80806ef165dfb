"""Times `optibiopsy register` on a simulated whole slide, and measures its memory and error.

The H&E is a JPEG-tiled TIFF. The moving image has two noisy 16-bit channels, and is turned,
mirrored and deformed. Neither has a pyramid. At the default size it needs 30 GB of disk.
"""

import argparse
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import register_pairs as made
import tifffile
from common import COMMAND, describe_machine, run_command

from optibiopsy.workflows import Registration

TILE_PX = 512


def tiles(small: np.ndarray, zoom: int, size: tuple[int, int], noise: np.ndarray) -> Iterator:
    """Of (y, x, ...) pixels, enlarged."""
    side = TILE_PX // zoom
    for y, x in itertools.product(*(range(0, length // zoom, side) for length in size)):
        tile = small[y : y + side, x : x + side].repeat(zoom, axis=1).repeat(zoom, axis=0)
        yield tile + noise[: tile.shape[0], : tile.shape[1]]


def write_pair(folder: Path, width: int, height: int) -> tuple[made.Case, int]:
    random = np.random.default_rng(0)
    zoom = 2 ** max(0, int(np.log2(width / 1500)))
    size = height // zoom * zoom, width // zoom * zoom
    pair = made.simulated("colon", "multiphoton", random, max(size) // zoom, 4.0)
    pair = (each[:, : size[0] // zoom, : size[1] // zoom] for each in pair)
    case = made.moved(*pair, random, shift=0.03, bend_px=5, mirror=True)
    layout = {"tile": (TILE_PX, TILE_PX), "bigtiff": True}
    noise = random.integers(0, 5, (TILE_PX, TILE_PX, 3), np.uint8)
    stained = tiles(np.minimum(np.moveaxis(case.fixed, 0, -1), 250), zoom, size, noise)
    tifffile.imwrite(
        folder / "he.tif", stained, shape=(*size, 3), dtype="u1", compression="jpeg", **layout
    )
    noise = random.poisson(60, (TILE_PX, TILE_PX)).astype(np.uint16)
    planes = (tiles(plane * np.uint16(16), zoom, size, noise) for plane in case.moving)
    tifffile.imwrite(
        folder / "multiphoton.ome.tif",
        itertools.chain.from_iterable(planes),
        shape=(2, *size),
        dtype="u2",
        metadata={"axes": "CYX", "Channel": {"Name": ["TPF", "SHG"]}},
        **layout,
    )
    return case, zoom


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=2, default=(50_016, 40_000), metavar=("W", "H"))
    parser.add_argument("--scratch", type=Path, help="where the files go")
    options = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        folder = Path(scratch)
        case, zoom = write_pair(folder, *options.size)
        files = folder / "he.tif", folder / "multiphoton.ome.tif"
        cost = run_command([*COMMAND, "register", *files, "--out", folder / "out"])
        transform = Registration.open(folder / "out").transform
        errors = zoom * case.errors(lambda points: transform.to_fixed(zoom * points) / zoom)
        print(
            f"{' × '.join(f'{side:,}' for side in transform.fixed_size_px)} px: "
            f"{cost.seconds:.1f} s, {cost.peak_mb:.0f} MB, median error {np.median(errors):.1f} px "
            f"(the tissue was drawn in pixels {zoom} times as large)"
        )


if __name__ == "__main__":
    main()
