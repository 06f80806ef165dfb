"""Stitches a table of tiles with a peer, from files to a finished pyramid.

benchmarks/mosaic.py runs this in the peers' own environment. Like `optibiopsy stitch`, it leaves
the positions that were found in OUT/tiles.csv.
"""

import argparse
import csv
import warnings
from pathlib import Path

import numpy as np
import tifffile


def ashlar(files: list[Path], stage_um: np.ndarray, pixel_um: float, out: Path) -> np.ndarray:
    """What the `ashlar` command does with --filter-sigma 1, given a reader for our table."""
    from ashlar import reg

    first = tifffile.imread(files[0])

    class Metadata(reg.Metadata):
        _num_images, num_channels = len(files), len(first)
        pixel_size, pixel_dtype = pixel_um, first.dtype

        def tile_position(self, i: int) -> np.ndarray:
            return stage_um[i] / pixel_um

        def tile_size(self, i: int) -> np.ndarray:
            return np.array(first.shape[1:])

    class Reader(reg.Reader):
        metadata = Metadata()

        def read(self, series: int, c: int) -> np.ndarray:
            return tifffile.imread(files[series], key=c)

    aligner = reg.EdgeAligner(Reader(), filter_sigma=1, do_make_thumbnail=False)
    aligner.run()
    aligner.reader = aligner.reader.reader
    reg.PyramidWriter(
        [reg.Mosaic(aligner, aligner.mosaic_shape)], str(out / "mosaic.ome.tif")
    ).run()
    return aligner.positions


def multiview(files: list[Path], stage_um: np.ndarray, pixel_um: float, out: Path) -> np.ndarray:
    from multiview_stitcher import fusion, msi_utils, param_utils, registration
    from multiview_stitcher import spatial_image_utils as images

    tiles = [
        images.get_sim_from_array(
            tifffile.imread(file),
            dims=["c", "y", "x"],
            scale={"y": pixel_um, "x": pixel_um},
            translation={"y": y_um, "x": x_um},
            transform_key="stage",
        )
        for file, (y_um, x_um) in zip(files, stage_um, strict=True)
    ]
    views = [msi_utils.get_msim_from_sim(tile, scale_factors=[]) for tile in tiles]
    found = registration.register(
        views,
        transform_key="stage",
        new_transform_key="registered",
        reg_channel_index=0,
        pre_registration_pruning_method="keep_axis_aligned",
        post_registration_do_quality_filter=True,
    )
    fusion.fuse(
        [msi_utils.get_sim_from_msim(view) for view in views],
        transform_key="registered",
        output_zarr_url=str(out / "mosaic.ome.zarr"),
        zarr_options={"ome_zarr": True},
    )
    moves = [param_utils.translation_from_affine(np.squeeze(each.values)) for each in found]
    return (stage_um + np.array(moves)) / pixel_um


def main() -> None:
    peers = {"ashlar": ashlar, "multiview-stitcher": multiview}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("table", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("pixel_um", type=float)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with options.table.open(newline="") as file:
        rows = list(csv.DictReader(file))
    files = [options.table.parent / row["file"] for row in rows]
    stage_um = np.array([(float(row["y_um"]), float(row["x_um"])) for row in rows])
    options.out.mkdir()
    found = peers[options.peer](files, stage_um, options.pixel_um, options.out)
    np.savetxt(options.out / "tiles.csv", found, delimiter=",", header="y_px,x_px", comments="")


if __name__ == "__main__":
    main()
