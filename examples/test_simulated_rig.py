"""A test of your own on simulated hardware. Run it with: pytest examples/test_simulated_rig.py"""

from pathlib import Path
from typing import Any

from optibiopsy.workflows import Plan, Run, scan


def test_my_plan_survives_an_overflow(simulated_rig: Any, tmp_path: Path) -> None:
    simulator = simulated_rig("multiphoton", seed=1, faults=["daq-overflow@1"])
    plan = Plan.model_validate(
        {
            "modality": "multiphoton",
            "region": {"rows": 1, "columns": 2},
            "settings": {"field_um": 128, "pixels": 128},
        }
    )
    assert scan(plan, simulator.rig, tmp_path / "run").status == "complete"
    assert not simulator.light_on
    with Run(tmp_path / "run") as run:
        assert [tile.record.attempts for tile in run.tiles()] == [1, 2]
