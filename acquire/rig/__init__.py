"""The rig file: which instruments there are, how they are wired, and what they may do."""

from .instruments import Daq, Focus, GainOutput, Laser, Pmt, Scanner, Shutter, Stage, Waveplate
from .model import Limits, Rig, Simulation
from .objective import Objective, PowerCurve

__all__ = [
    "Daq",
    "Focus",
    "GainOutput",
    "Laser",
    "Limits",
    "Objective",
    "Pmt",
    "PowerCurve",
    "Rig",
    "Scanner",
    "Shutter",
    "Simulation",
    "Stage",
    "Waveplate",
]
