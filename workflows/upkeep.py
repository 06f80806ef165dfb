"""Looking after a stored run: verify it, rebuild what is derived, compress it."""

from collections.abc import Iterator
from pathlib import Path

from ..acquire.cores import in_order
from ..acquire.errors import InputError, OptibiopsyError, StoreError
from ..acquire.plan import Plan
from ..acquire.runner import Emit
from ..acquire.store import Run, Segment
from ..acquire.store.compress import compress_segment
from ..acquire.tables import read_table
from ..analysis.interface import Progress
from .extra_tiles import write_extras
from .followers import Followers
from .report import write_run_report


def verify(path: Path | str, progress: Progress = lambda done, total: None) -> list[str]:
    """Checks each tile's checksum and the folder's consistency. Returns the problems found."""
    try:
        run = Run(path)
    except StoreError as error:
        return [str(error)]
    with run:
        slots = [(part, slot) for part in run.segments for slot in range(len(part.records))]
        problems = []
        for done, problem in enumerate(in_order(lambda pair: _damage(*pair), slots), 1):
            problems += [problem] if problem else []
            progress(done, len(slots))
        return [*problems, *_inconsistencies(run)]


def _damage(segment: Segment, slot: int) -> str | None:
    try:
        segment.read(slot)
    except StoreError as error:
        return f"tile {segment.records[slot].tile}: {error}"
    return None


def _inconsistencies(run: Run) -> Iterator[str]:
    manifest, stored = run.manifest, set(run.records())
    planned = {site.tile for site in manifest.sites}
    for part in run.segments:
        if not part.done_flags()[: len(part.records)].all():
            yield f"{part.path}: a slot before the last stored tile is not marked as done"
    if len(list(run.path.glob("parts/*.h5"))) != len(run.segments) - 1:
        yield f"parts/{len(run.segments)}.h5 is missing"
    if strays := stored - planned:
        yield f"tile {min(strays)} is stored, but run.json does not list it"
    if manifest.simulated != run.format.simulated:
        yield "run.json and tiles.h5 disagree on whether the run is simulated"
    if manifest.status != "complete":
        return  # derived files may lag behind; resuming brings them up to date
    if missing := planned - stored - set(manifest.skipped_tiles):
        yield f"the run says it is complete, but tile {min(missing)} is not stored"
    yield from (f"{problem}; run: optibiopsy rebuild" for problem in _stale_results(run, stored))


def _stale_results(run: Run, stored: set[int]) -> Iterator[str]:
    from ..acquire.images import open_image

    plan = Plan.model_validate(run.manifest.plan) if run.manifest.plan else None
    results = (
        [f"analysis/{r.module}/summary.json" for r in plan.all_analyses()]
        if plan and stored
        else []
    )
    for name in ("preview.png", "report.html", *results):
        if not (run.path / name).is_file():
            yield f"{name} is missing"
    try:
        open_image(run.mosaic_path).close()
        rows = read_table(run.path / "tiles.csv", ("tile", "status")).rows
        listed = {row.text("tile") for row in rows if row.text("status") == "acquired"}
        if listed != set(map(str, stored)):
            yield "tiles.csv does not list the stored tiles"
    except OptibiopsyError as error:
        yield str(error)


def rebuild(path: Path | str, on_event: Emit = lambda event: None) -> dict[str, str]:
    """Makes every derived file again from the tiles and run.json. Returns what failed, and why."""
    with Run(path) as run, run.exclusive():
        plan = Plan.model_validate(run.manifest.plan) if run.manifest.plan else None
        on_event({"event": "rebuilding", "tiles": len(run.records())})
        with Followers(plan, on_event) as followers:
            followers.check(run.format)
            followers.start(run.path)
            run.update(problems=followers.finish())
        write_extras(run)
        write_run_report(run, run.manifest)
        return run.manifest.problems


def compress(path: Path | str) -> tuple[int, int]:
    """Compresses a complete run's tiles without loss. Returns their bytes before and after."""
    with Run(path) as run:
        if run.files:
            raise InputError(f"{path} was stitched from image files, and stores no tiles")
        files = [segment.path for segment in run.segments]
    if run.manifest.status != "complete":
        raise InputError(f"{path} is not complete, and a compressed run cannot be resumed")
    before = sum(file.stat().st_size for file in files)
    with run.exclusive():
        for file in files:
            compress_segment(file)
    return before, sum(file.stat().st_size for file in files)
