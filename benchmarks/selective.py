"""Tissue finding, the focus surface and second looks, against the simulator's ground truth.

Slides are scanned through the drivers: as a quick survey with all three options on, and again
with tissue finding alone.
Times are instrument time. To spare the processor, the tiles that stand for full-resolution ones
are exposed with few pixels, and charged what the paper's settings take.
"""

import argparse
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from optibiopsy.acquire.modalities import make_imager
from optibiopsy.acquire.plan import MultiphotonSettings
from optibiopsy.acquire.route.autofocus import depth_of_field_um
from optibiopsy.acquire.route.keeper import extra_slots
from optibiopsy.simulators.specimens import Patch, make_specimen
from optibiopsy.simulators.world import SLIDE_Z_UM
from optibiopsy.workflows import Plan, Run, Scan, SimulatorOptions, open_rig

TRUTH_PITCH_UM = 8.0
SLIDE = {"width_um": 6000, "height_um": 5000}


@dataclass
class Outcome:
    tissue_share: float
    area_acquired: float
    fragments_missed: int
    rectangle_s: float
    tissue_s: float
    focus_s: float
    survey_s: float
    focus_errors: np.ndarray
    """In half depths of field, for the tiles that hold tissue."""
    lesions: int
    lesions_found: int
    looks: int
    tiles: int
    ceiling: float
    """The gain if exactly the tiles that touch tissue were taken, and finding them were free."""


def covered(corners: list[tuple[float, float]], side_um: float, patch: Patch) -> np.ndarray:
    x = patch.x_um + np.arange(patch.width) * patch.pitch_um
    y = patch.y_um + np.arange(patch.height)[:, None] * patch.pitch_um
    mask = np.zeros((patch.height, patch.width), bool)
    for left, top in corners:
        mask |= (x >= left - 0.01) & (x < left + side_um) & (y >= top - 0.01) & (y < top + side_um)
    return mask


def measure(
    options: SimulatorOptions, region: dict, field_um: float, **sections: object
) -> Outcome:
    pixel_um = 2 if sections or field_um < 150 else 4
    pixels = round(field_um / pixel_um)
    settings = {"field_um": field_um, "pixels": pixels, "dwell_us": 2 * pixel_um, "power_mw": 30}
    plan = Plan(
        modality="multiphoton",
        region=region,
        settings=settings,
        coverage="tissue",
        survey=False,
        **sections,
    )
    with tempfile.TemporaryDirectory() as out, open_rig("sim:multiphoton", options) as microscope:

        def on_event(event: dict) -> None:
            if event["event"] == "acquired":  # the final mosaic and map are not measured here
                job.abandon_results()

        with Scan(microscope, plan, out, on_event=on_event) as job:
            manifest = job.run()
        full = make_imager(
            microscope, MultiphotonSettings(field_um=field_um, pixels=round(field_um / 0.499))
        )
        with Run(out) as run:
            records = list(run.records().values())
            looks = [(part.format, record) for part, _, record in extra_slots(run, "look")]

    specimen = make_specimen(options.specimen, options.seed, options.specimen_pixel_um)
    size = (math.ceil(region[side] / TRUTH_PITCH_UM) for side in ("height_um", "width_um"))
    patch = Patch(region.get("x_um", 0), region.get("y_um", 0), TRUTH_PITCH_UM, *size)
    truth = specimen.truth(patch)
    acquired = covered([(r.x_um, r.y_um) for r in records], field_um, patch)
    looked = covered([(r.x_um, r.y_um) for _, r in looks], field_um, patch)
    labels, count = ndimage.label(truth > 0)
    areas = np.bincount(labels.ravel())[1:] * TRUTH_PITCH_UM**2
    seen = ndimage.maximum(acquired, labels, range(1, count + 1))
    lesions = getattr(specimen, "lesions", [])
    cells = [
        ((each.y_um - patch.y_um) / TRUTH_PITCH_UM, (each.x_um - patch.x_um) / TRUTH_PITCH_UM)
        for each in lesions
    ]
    with_tissue = [
        r for r in records if (truth[covered([(r.x_um, r.y_um)], field_um, patch)] > 0).any()
    ]
    heights = [
        specimen.height_um(r.x_um + field_um / 2, r.y_um + field_um / 2) for r in with_tissue
    ]

    seconds = manifest.route["instrument_s"]
    step_s = full.seconds + microscope.rig.stage.move_seconds(field_um)
    exposures = sum(record.attempts for record in records)
    full_tiles_s = seconds["scan"] + exposures * (full.seconds - job.imager.seconds)
    return Outcome(
        tissue_share=(truth > 0).mean(),
        area_acquired=acquired[truth > 0].mean(),
        fragments_missed=int(((areas > math.pi * 50**2) & ~np.array(seen)).sum()),
        rectangle_s=len(manifest.sites) * step_s,
        tissue_s=seconds["overview"] + full_tiles_s,
        focus_s=seconds.get("focus", 0),
        survey_s=sum(seconds.values()) + len(looks) * full.seconds,
        focus_errors=np.abs(np.array([r.z_um for r in with_tissue]) - SLIDE_Z_UM - heights)
        / (depth_of_field_um(full) / 2),
        lesions=len(lesions),
        lesions_found=sum(looked[int(y), int(x)] for y, x in cells),
        looks=len(looks),
        tiles=len(records),
        ceiling=len(manifest.sites) / len(with_tissue),
    )


def report_coverage(name: str, outcomes: list[Outcome]) -> None:
    gains = [each.rectangle_s / each.tissue_s for each in outcomes]
    print(
        f"{name}: tissue on {np.mean([each.tissue_share for each in outcomes]):.0%} of the region; "
        f"{np.mean(gains):.2f} × as fast as the rectangle (worst {min(gains):.2f}, "
        f"ceiling {np.mean([each.ceiling for each in outcomes]):.2f}); "
        f"at least {min(each.area_acquired for each in outcomes):.2%} of the tissue acquired; "
        f"{sum(each.fragments_missed for each in outcomes)} fragments over 100 µm missed",
        flush=True,
    )


def simulated_slides(seeds: range) -> None:
    rule = {"module": "map", "column": "suspicion", "above": 0.9, "settings": {"dwell_us": 5}}
    sections = {
        "focus": {"mode": "surface"},
        "analyses": [{"module": "map", "model": "colon-multiphoton-sim"}],
        "analysis_timeout_s": 300,
        "second_look": rule,
    }
    outcomes = []
    for seed in seeds:
        options = SimulatorOptions(specimen="biopsy-wavy", seed=seed, fast=True)
        outcomes.append(each := measure(options, SLIDE, 511, **sections))
        print(f"  seed {seed}: {each.lesions_found} of {each.lesions} lesions, {each.looks} looks")
        if len(outcomes) % 5 == 0 or seed == seeds[-1]:
            report_survey(outcomes)


def report_survey(outcomes: list[Outcome]) -> None:
    def total(field: str) -> float:
        return sum(getattr(each, field) for each in outcomes)

    report_coverage(f"{len(outcomes)} simulated slides, 511 µm tiles", outcomes)
    errors = np.concatenate([each.focus_errors for each in outcomes])
    print(
        f"focus: {(errors <= 1).mean():.1%} of {len(errors)} tiles within the depth of field, "
        f"for {total('focus_s') / total('tissue_s'):.1%} more time"
    )
    survey_s = total("survey_s")
    print(
        f"survey and second look: {total('lesions_found')} of {total('lesions')} lesions, "
        f"in looks at {total('looks') / total('tiles'):.0%} of the tissue tiles; "
        f"{total('rectangle_s') / survey_s:.1f} × as fast as everything at full resolution, "
        f"{(total('tissue_s') + total('focus_s')) / survey_s:.1f} × as fast as the tissue alone"
    )


def smaller_tiles(seeds: range) -> None:
    """Fewer tiles straddle the edge of the tissue, as they would on a slide four times as large."""
    slides = (SimulatorOptions(specimen="biopsy", seed=seed, fast=True) for seed in seeds)
    outcomes = [measure(options, SLIDE, 256) for options in slides]
    report_coverage(f"{len(outcomes)} simulated slides, 256 µm tiles", outcomes)


def real_specimens(folder: Path) -> None:
    """Each image lies on glass, in a region about three times as large as its tissue."""
    for name, pixel_um in (("cmu_small_region.svs", None), ("tile02_PSR.jpg", 1.0124)):
        options = SimulatorOptions(
            specimen=str(folder / name), specimen_pixel_um=pixel_um, fast=True
        )
        truth = make_specimen(options.specimen, 0, pixel_um).truth(Patch(0, 0, 16.0, 400, 400))
        rows, columns = np.nonzero(truth)
        extent = (np.array([columns.max(), rows.max()]) + 1) * 16.0
        size = extent * max(1.0, math.sqrt(3 * len(rows) * 16**2 / extent.prod()))
        x, y = ((extent - size) / 2).tolist()
        region = {"x_um": x, "y_um": y, "width_um": float(size[0]), "height_um": float(size[1])}
        field_um = 128 if size.max() < 3000 else 200
        report_coverage(f"{name}, {field_um} µm tiles", [measure(options, region, field_um)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slides", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--specimens", type=Path, help="the folder of the two real specimens")
    parser.add_argument("--only", choices=("survey", "coverage"))
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.slides)
    if options.only != "coverage":
        simulated_slides(seeds)
    if options.only != "survey" and options.specimens:
        real_specimens(options.specimens)
    if options.only != "survey":
        smaller_tiles(seeds)


if __name__ == "__main__":
    main()
