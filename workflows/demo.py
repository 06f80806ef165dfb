"""The demonstration: a small scan of simulated colon, in real time."""

from itertools import count
from pathlib import Path

from ..acquire.plan import Plan
from .simulation import SimulatorOptions

RIG = "sim:multiphoton"
SIMULATOR = SimulatorOptions(seed=0)
PLAN = Plan.model_validate(
    {
        "modality": "multiphoton",
        "sample": {"id": "demo colon"},
        "region": {"x_um": 100, "y_um": 200, "rows": 3, "columns": 4, "overlap": 0.1},
        "settings": {"pixels": 512, "dwell_us": 2, "power_mw": 30},
        "analyses": [{"module": "classify", "model": "colon-multiphoton-sim"}],
    }
)


def unused_folder() -> Path:
    names = (Path("demo-run" if n == 1 else f"demo-run-{n}") for n in count(1))
    return next(name for name in names if not name.exists())
