"""How much a deep-UV mosaic of full frames adds to the instruments' own time.

Runs `optibiopsy scan` on the simulator in real time, with the store and the live mosaic at work.
The times come from the simulator's log, from the first exposure to the last.
"""

import argparse
import json
import math
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

from common import COMMAND, describe_machine

from optibiopsy.workflows import Plan, SimulatorOptions, simulator


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=6, help="rows and columns (default 6)")
    side = parser.parse_args().side
    describe_machine()
    plan = Plan.parse(
        {"modality": "duv", "region": {"rows": side, "columns": side, "overlap": 0.1}}, "plan"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with simulator("duv", SimulatorOptions(log=folder / "log")) as rig:
            (folder / "rig.yaml").write_text(rig.to_yaml(), encoding="utf-8")
            (folder / "plan.yaml").write_text(plan.to_yaml(), encoding="utf-8")
            arguments = ["scan", "plan.yaml", "--rig", "rig.yaml", "--out", "run"]
            subprocess.run([*COMMAND, *arguments], cwd=folder, check=True, stdin=subprocess.DEVNULL)
        events = map(json.loads, (folder / "log").read_text(encoding="utf-8").splitlines())
        shots = [event for event in events if event["event"] == "exposure"]
    assert rig.camera
    count, taken_s = len(shots) - 1, shots[-1]["time"] - shots[0]["time"]
    steps_um = (math.dist(*((e["x_um"], e["y_um"]) for e in pair)) for pair in pairwise(shots))
    stage_s = sum(map(rig.stage.move_seconds, steps_um))
    exposure_s, readout_s = count * shots[0]["ms"] / 1000, count * rig.camera.readout_ms / 1000
    print(f"{len(shots)} frames of 2592 × 2048, for {side * side} tiles; for each, in ms:")
    for label, seconds in (
        ("taken", taken_s),
        ("stage", stage_s),
        ("exposure", exposure_s),
        ("readout", readout_s),
    ):
        print(f"  {label:<10}{1000 * seconds / count:7.1f}")
    print(
        f"over stage, exposure and readout: {taken_s / (stage_s + exposure_s + readout_s) - 1:.1%}"
    )
    print(f"over stage and exposure alone:    {taken_s / (stage_s + exposure_s) - 1:.1%}")


if __name__ == "__main__":
    main()
