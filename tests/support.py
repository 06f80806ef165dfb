"""What the tests share."""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from optibiopsy.acquire.plan import Plan
from optibiopsy.acquire.store import Manifest, Run
from optibiopsy.acquire.tile import Tile, TileFormat, TileRecord

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-P", "-m", "optibiopsy.cli.main"]


def shared_data(name):
    """A file or folder of the public data. Without it a test skips, except in CI."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{path} is missing")
    return path


def optibiopsy(*arguments, status=0, **options):
    """Runs the command in a process of its own, as users do."""
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        stdin=subprocess.DEVNULL,
        env={**os.environ, "PYTHONUTF8": "1"},
        **options,
    )
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def wait_for(condition, seconds=120):
    """The limit only keeps a failing test from hanging."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def small_plan(rows=1, columns=3, region=None, settings=None, **fields):
    """A quick multiphoton plan, with no analysis unless asked."""
    return Plan.model_validate(
        {
            "modality": "multiphoton",
            "region": {"rows": rows, "columns": columns, **(region or {})},
            "settings": {"field_um": 128, "pixels": 128, "dwell_us": 4, **(settings or {})},
            "survey": False,
            **fields,
        }
    )


def make_run(path, tiles, columns=None, overlap=0.0, stored=None, **format):
    """A run made straight from a (tile, z, channel, y, x) array, with no derived files."""
    tiles = np.asarray(tiles)
    count, planes, _, height, width = tiles.shape
    defaults = {"channels": ("TPF", "SHG"), "pixel_um": 1.0, "modality": "multiphoton"}
    format = TileFormat(
        **{**defaults, "simulated": True, **format},
        dtype=tiles.dtype.name,
        planes=planes,
        height=height,
        width=width,
    )
    columns = columns or count
    region = small_plan(count // columns, columns, {"overlap": overlap}).region
    sites = tuple(region.sites(format))
    run = Run.create(path, Manifest(simulated=format.simulated, sites=sites), format)
    for site in sites[:stored]:
        record = TileRecord(site.tile, site.x_um, site.y_um, 0.0, 1.0)
        run.segments[0].append(Tile(record, format, tiles[site.tile]))
    run.refresh()
    run.update(status="complete" if stored is None else "stopped")
    return run


def install_plugin(folder, monkeypatch, source, entry_points):
    """Makes `source` the installed package my_package, here and in child processes."""
    (info := folder / "my_package-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: my-package\nVersion: 1\n")
    (info / "entry_points.txt").write_text(entry_points)
    (folder / "my_package.py").write_text(source, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setitem(sys.modules, "my_package", None)  # so that it is forgotten afterwards
    del sys.modules["my_package"]
